"""Stored copies of the PDF reports, exactly as they were issued."""

import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from sqlite3 import Row

from octdr_desktop.library.analyses import AnalysisRepository
from octdr_desktop.library.audit import AuditAction, get_utc_time
from octdr_desktop.library.errors import DamagedLibraryError, LibraryError, UnwritableLibraryError
from octdr_desktop.library.file_store import FileTransaction
from octdr_desktop.library.records import ReportRecord
from octdr_desktop.library.scans import ScanRepository
from octdr_desktop.library.store import LibraryStore, Repository
from octdr_desktop.util.files import require_replaceable, write_bytes_atomically

_log = logging.getLogger(__name__)


class ReportRepository(Repository):
    def __init__(self, store: LibraryStore, scans: ScanRepository, analyses: AnalysisRepository) -> None:
        super().__init__(store)
        self._scans, self._analyses = scans, analyses

    def add_report(
        self, scan_id: int, pdf: bytes, other_scan_ids: Iterable[int] = (), analysis_id: int | None = None
    ) -> int:
        """Store a report, and return its id.

        `other_scan_ids` are the other scans that it includes. Deleting or moving one deletes the report.
        """
        with self._files.begin_transaction() as file_transaction:
            file = file_transaction.write_file(".pdf", pdf)
            with self._db.transaction():
                self._require_current_eye(scan_id, analysis_id)
                report_id = self._db.insert(
                    "reports",
                    scan_id=scan_id,
                    analysis_id=self._analyses.get_result_row(scan_id, analysis_id)["analysis_id"],
                    file=file_transaction.register_file(file),
                    created=get_utc_time(),
                    author=self._audit.user,
                )
                for row in map(self._scans.get_scan_row, {scan_id, *other_scan_ids}):
                    self._db.insert("report_scans", scan_id=row.scan_id, report_id=report_id)
                self._audit.record_action(AuditAction.MAKE_REPORT, f"report {report_id}", scan_id=scan_id)
        return report_id

    def list_reports(self, scan_id: int) -> list[ReportRecord]:
        """Return the scan's reports, newest first."""
        rows = self._db.fetch_rows(
            "SELECT report_id, analysis_id, created, author FROM reports WHERE scan_id = ? ORDER BY 1 DESC",
            [scan_id],
        )
        return [
            ReportRecord(report_id, scan_id, analysis_id, datetime.fromisoformat(created), author)
            for report_id, analysis_id, created, author in rows
        ]

    def store_issued_report(
        self, scan_id: int, pdf: bytes, other_scan_ids: Iterable[int] = (), analysis_id: int | None = None
    ) -> int | None:
        """Call `add_report`, unless `pdf` is the scan's latest report. None on a read-only or full disk."""
        for latest in self.list_reports(scan_id)[:1]:
            with suppress(DamagedLibraryError):
                if self.read_report_pdf(latest.report_id) == pdf:
                    return latest.report_id
        try:
            return self.add_report(scan_id, pdf, other_scan_ids, analysis_id)
        except UnwritableLibraryError:
            _log.warning("The library is read-only or its disk is full: it keeps no copy of the report.")
            return None

    def read_report_pdf(self, report_id: int) -> bytes:
        return bytes(self._files.read_verified(self._get_report_row(report_id)["file"]))

    def has_comparison_patient(self, report_id: int) -> bool:
        """Return whether the report includes a scan of a second patient."""
        sql = "SELECT DISTINCT patient_key FROM report_scans JOIN scans USING (scan_id) WHERE report_id = ?"
        return len(self._db.fetch_column(sql, [report_id])) > 1

    def save_report(
        self,
        scan_id: int,
        pdf: bytes,
        destination: Path | str,
        other_scan_ids: Iterable[int] = (),
        analysis_id: int | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write a new report as `export_report` does, and store a copy as `store_issued_report` does."""
        destination = self._check_destination(destination, overwrite)
        report_id = self.store_issued_report(scan_id, pdf, other_scan_ids, analysis_id)
        write_bytes_atomically(destination, pdf)
        detail = f"report {report_id or 'not stored'} to {destination}"
        self._audit.record_action(AuditAction.EXPORT_REPORT, detail, scan_id=scan_id, path=str(destination))

    def export_report(self, report_id: int, destination: Path | str, overwrite: bool = False) -> None:
        """Write a stored report. Without `overwrite`, it replaces only an unmodified PDF of octdr's."""
        destination = self._check_destination(destination, overwrite)
        write_bytes_atomically(destination, self.read_report_pdf(report_id))
        scan_id, detail = self._get_report_row(report_id)["scan_id"], f"report {report_id} to {destination}"
        self._audit.record_action(AuditAction.EXPORT_REPORT, detail, scan_id=scan_id, path=str(destination))

    def delete_scan_reports(self, file_transaction: FileTransaction, scan_id: int) -> None:
        """Delete every report that includes the scan. Call it inside a transaction."""
        sql = "SELECT reports.* FROM reports JOIN report_scans s USING (report_id) WHERE s.scan_id = ?"
        for report in self._db.fetch_rows(sql, [scan_id]):
            self._db.execute("DELETE FROM reports WHERE report_id = ?", [report["report_id"]])
            file_transaction.schedule_deletion(report["file"])
            self._audit.record_action(
                AuditAction.WITHDRAW_REPORT, f"report {report['report_id']}", scan_id=report["scan_id"]
            )

    def _require_current_eye(self, scan_id: int, analysis_id: int | None) -> None:
        """Reject a report that may have been rendered before a relabelling, and so names the wrong eye."""
        row = self._scans.get_scan_row(scan_id)
        is_superseded = analysis_id not in (None, row.analysis_id)
        if is_superseded and self._audit.has_action(
            scan_id, AuditAction.RELABEL_EYE, patient_key=row.patient_key
        ):
            raise LibraryError(
                f"Scan {scan_id} changed after this report was made", "Create the report again"
            )

    def _check_destination(self, destination: Path | str, overwrite: bool) -> Path:
        path = Path(destination)
        self._files.require_external_path(path)
        if not overwrite:
            require_replaceable(path, _is_unmodified_report)
        return path

    def _get_report_row(self, report_id: int) -> Row:
        return self._db.fetch_record("report", report_id, "SELECT * FROM reports WHERE report_id = ?")


def _is_unmodified_report(path: Path) -> bool:
    """Annotating or signing a PDF appends an incremental update, or changes its producer."""
    content = path.read_bytes()
    has_creator = re.search(rb"/Creator \(octdr [^)]*\)", content) and b"/Producer (ReportLab" in content
    return bool(has_creator) and content.count(b"\nstartxref") == 1
