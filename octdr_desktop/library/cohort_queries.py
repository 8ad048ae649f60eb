"""The bulk queries behind sector tables, treatment tables and statistics."""

import json
from collections.abc import Generator, Sequence
from contextlib import closing
from sqlite3 import Row

from octdr_desktop.domain.arrays import Floats
from octdr_desktop.library.migrations import get_table_source
from octdr_desktop.library.records import SCAN_ROW_COLUMNS
from octdr_desktop.library.search import ScanQuery
from octdr_desktop.library.store import Repository

# A single statement reads one snapshot. Its order follows an index, so rows stream without a sort.
_TABLE_ROWS_SQL = f"""
SELECT {SCAN_ROW_COLUMNS},
    CAST(julianday(date(acquired))
        - (SELECT julianday(min(day)) FROM visits WHERE patient_key = r.patient_key) AS INTEGER),
    (SELECT diabetes_onset_estimated FROM patients WHERE patient_key = r.patient_key),
    treatments, notes, acuity_text, dme, dril, erm, vmt, lens, plan, signer, signed_at,
    CASE WHEN dr_score IS NULL
        THEN (SELECT json_extract(dr, '$.maculopathy') FROM results WHERE analysis_id = r.analysis_id) END,
    (SELECT json_extract(header, '$.geometry.shape') FROM scan_pixels WHERE scan_id = r.scan_id),
    (SELECT figures FROM figures WHERE analysis_id = r.analysis_id)
FROM scan_rows r
LEFT JOIN (SELECT visit_id AS findings_visit_id, eye AS findings_eye,
        treatments, notes, acuity_text, dme, dril, erm, vmt, lens, plan FROM {{visit_eyes}})
    ON findings_visit_id = r.visit_id AND findings_eye = r.eye
LEFT JOIN {{sign_offs}} USING (scan_id)
WHERE {{condition}} ORDER BY patient_key, acquired, scan_id
"""
_TREATMENT_ROWS_SQL = """
SELECT patient_key, patient_id, study_id, eye, day, treatments,
    CAST(julianday(day)
        - (SELECT julianday(min(day)) FROM visits WHERE patient_key = v.patient_key) AS INTEGER)
FROM visit_eyes JOIN visits v USING (visit_id) JOIN patients USING (patient_key)
WHERE treatments != '[]' ORDER BY patient_key, day, eye
"""
_AUTOMATIC_RESULTS_SQL = """
SELECT s.scan_id, automatic.analysis_id, automatic.model, automatic.method, automatic.dr_score, figures
FROM scans s JOIN analyses active USING (analysis_id)
JOIN analyses automatic ON automatic.analysis_id = CASE WHEN :model IS NULL
    THEN coalesce(active.automatic_id, active.analysis_id)
    ELSE (SELECT max(analysis_id) FROM analyses
        WHERE scan_id = s.scan_id AND model = :model AND automatic_id IS NULL) END
JOIN figures ON figures.analysis_id = automatic.analysis_id
WHERE active.corrected OR s.reviewed
"""

_MODEL_RESULTS_SQL = """
SELECT scan_id, analysis_id, model, method, quality, dr_score, figures
FROM analyses JOIN figures USING (analysis_id)
WHERE analysis_id IN (SELECT max(analysis_id) FROM analyses
    WHERE automatic_id IS NULL AND scan_id IN (SELECT value FROM json_each(?))
    GROUP BY scan_id, model, method)
ORDER BY scan_id, analysis_id
"""


class CohortQueries(Repository):
    def iter_table_rows(self, query: ScanQuery) -> Generator[Row]:
        """Stream the matching scans, by patient and time.

        A row has the `ScanRow` columns, the days since the first visit, whether the diabetes onset is
        estimated, the eye's treatments (JSON) and other findings, the sign-off, the maculopathy for which
        the DR score is withheld, the scan's shape (JSON), and the packed metrics.
        """
        condition, parameters = query.build_where_clause()
        sql = _TABLE_ROWS_SQL.format(
            condition=condition,
            visit_eyes=get_table_source(self._db, "visit_eyes"),
            sign_offs=get_table_source(self._db, "sign_offs"),
        )
        with self._db.borrow_connection() as connection, closing(connection.execute(sql, parameters)) as rows:
            yield from rows

    def read_metric_vectors(self, analysis_ids: Sequence[int]) -> dict[int, Floats]:
        """Return the metric vectors by analysis id, omitting deleted analyses."""
        sql = "SELECT analysis_id, figures FROM figures WHERE analysis_id IN (SELECT value FROM json_each(?))"
        rows = self._db.fetch_rows(sql, [json.dumps(analysis_ids)])
        return {analysis_id: self._store.metric_codec.decode(blob) for analysis_id, blob in rows}

    def list_treatment_rows(self) -> list[Row]:
        """Return a row per treated eye and visit. The last column is the days since the first visit."""
        return self._db.fetch_rows(_TREATMENT_ROWS_SQL)

    def list_model_result_rows(self, scan_ids: Sequence[int]) -> list[Row]:
        """Return each scan's latest automatic result for every model and thickness method."""
        return self._db.fetch_rows(_MODEL_RESULTS_SQL, [json.dumps(scan_ids)])

    def list_automatic_result_rows(self, model: str | None) -> list[Row]:
        """Return an automatic result of each corrected or reviewed scan.

        It is the latest result of `model` or, for None, the result that the user revised or accepted.
        """
        return self._db.fetch_rows(_AUTOMATIC_RESULTS_SQL, {"model": model})
