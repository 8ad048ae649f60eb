-- Indexes only: no query may depend on this file, because a read-only library is not migrated.
-- Never run ANALYZE: `sqlite_stat4` would keep samples of names and ids after their patient is deleted.
CREATE INDEX audit_by_scan ON audit (scan_id);

-- Without these, each deleted row would scan the tables that refer to it.
CREATE INDEX reports_by_file ON reports (file);
CREATE INDEX report_scans_by_report ON report_scans (report_id);
CREATE INDEX aliases_by_patient ON aliases (patient_key);

-- For the first page of a sorted list.
CREATE INDEX scans_by_analysis ON scans (analysis_id);
CREATE INDEX analyses_by_central_um ON analyses (central_um);
CREATE INDEX analyses_by_fluid_nl ON analyses (fluid_nl);
CREATE INDEX analyses_by_dr_score ON analyses (dr_score);

-- Finds outdated results without reading their summaries.
CREATE INDEX results_by_program ON results (program);
