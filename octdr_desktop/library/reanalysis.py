"""New analyses of stored scans: by another model, by a newer version, or to replace a damaged file."""

import json
import re
from sqlite3 import Row
from typing import TYPE_CHECKING

from octdr_desktop import __version__
from octdr_desktop.library.analyses import AnalysisRepository, remeasure_analysis, write_result_file
from octdr_desktop.library.audit import AuditAction
from octdr_desktop.library.encoding import decode_settings
from octdr_desktop.library.file_store import FileTransaction, StoredFile
from octdr_desktop.library.scans import ScanRepository
from octdr_desktop.library.store import LibraryStore, Repository

if TYPE_CHECKING:
    from octdr_desktop.pipeline import Analysis

_VERSION_SAMPLE_SIZE = 50
"""More than one, since a repair rewrites a result under its old id; reading all would slow every command."""


class Reanalyser(Repository):
    def __init__(self, store: LibraryStore, scans: ScanRepository, analyses: AnalysisRepository) -> None:
        super().__init__(store)
        self._scans, self._analyses = scans, analyses

    def list_outdated_scan_ids(self, model: str) -> list[int]:
        """Return the scans that lack an analysis by `model`, or whose active one is of an older version."""
        versions = self._db.fetch_column("SELECT DISTINCT program FROM results")
        return self._db.fetch_column(
            "SELECT scan_id FROM scans WHERE scan_id NOT IN (SELECT scan_id FROM analyses WHERE model = ?) "
            "OR +analysis_id IN (SELECT analysis_id FROM results WHERE program IN (SELECT value FROM "
            "json_each(?))) "
            "ORDER BY scan_id",
            [model, json.dumps(list(filter(_is_older_version, versions)))],
        )

    def has_outdated_results(self) -> bool:
        """Return whether an older version wrote any active analysis. Only the oldest ones are checked."""
        oldest_ids = f"SELECT analysis_id FROM scans ORDER BY analysis_id LIMIT {_VERSION_SAMPLE_SIZE}"
        versions = self._db.fetch_column(f"SELECT program FROM results WHERE analysis_id IN ({oldest_ids})")
        return any(map(_is_older_version, versions))

    def add_reanalysis(self, scan_id: int, analysis: Analysis) -> int:
        """Store a new automatic analysis, and return its id.

        It becomes active and voids the sign-off, unless an undamaged correction is active. An active
        correction of an older version is remeasured, and damaged uncorrected results are rebuilt.
        """
        analyses = self._analyses
        analyses.require_same_scan(scan_id, analysis.scan)
        damaged_results = analyses.list_damaged_result_rows(scan_id)
        damaged_ids = {result["analysis_id"] for result in damaged_results}
        with self._files.begin_transaction() as file_transaction:
            file = write_result_file(file_transaction, analysis)
            replacements = []
            for result in (result for result in damaged_results if not result["corrected"]):
                replacement = analysis.revise(settings=decode_settings(result["settings"]))
                replacements.append((result, replacement, write_result_file(file_transaction, replacement)))
            with self._db.transaction():
                for result, replacement, new_file in replacements:
                    analyses.update_analysis(file_transaction, result, replacement, new_file, __version__)
                row = self._scans.get_scan_row(scan_id)
                analysis_id = analyses.insert_analysis(
                    scan_id, analysis, file_transaction.register_file(file)
                )
                if not row.corrected or row.analysis_id in damaged_ids:
                    self._scans.activate_analysis(scan_id, analysis_id)
                self._audit.record_action(
                    AuditAction.REANALYSE, f"analysis {analysis_id}, model {analysis.model}", scan_id=scan_id
                )
            active = analyses.get_result_row(scan_id)
            if active["corrected"] and _is_older_version(active["program"]):
                self._remeasure_correction(file_transaction, active, analysis)
        return analysis_id

    def _remeasure_correction(
        self, file_transaction: FileTransaction, correction: Row, current: Analysis
    ) -> None:
        """Store `correction` and its automatic result again, with the motion and the fovea of `current`."""
        scan_id, analyses = correction["scan_id"], self._analyses

        def remeasure_result(result: Row) -> tuple[Analysis, StoredFile]:
            analysis = remeasure_analysis(
                analyses.read_analysis(result, current.scan),
                motion=current.motion,
                measurements=current.measurements,
            )
            return analysis, write_result_file(
                file_transaction, analysis, analyses.read_manual_bscans(result)
            )

        automatic, automatic_file = remeasure_result(
            analyses.get_result_row(scan_id, correction["automatic_id"])
        )
        corrected, corrected_file = remeasure_result(correction)
        with self._db.transaction():
            if self._scans.get_scan_row(scan_id).analysis_id != correction["analysis_id"]:
                return
            automatic_id = analyses.insert_analysis(
                scan_id, automatic, file_transaction.register_file(automatic_file)
            )
            analysis_id = analyses.insert_analysis(
                scan_id,
                corrected,
                file_transaction.register_file(corrected_file),
                automatic_id,
                is_corrected=True,
            )
            self._db.update("results", analysis_id, author=correction["author"])
            self._scans.activate_analysis(scan_id, analysis_id)
            self._audit.record_action(
                AuditAction.REMEASURE_CORRECTION, f"analysis {analysis_id}", scan_id=scan_id
            )


def _is_older_version(version: str) -> bool:
    stored, running = ([int(part) for part in re.findall(r"\d+", text)] for text in (version, __version__))
    return stored < running
