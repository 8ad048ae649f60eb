"""Sign-offs: who accepted a scan's active analysis, and when. A signed scan has the `reviewed` flag."""

from dataclasses import dataclass
from datetime import datetime

from octdr_desktop.library.audit import AuditAction, get_utc_time
from octdr_desktop.library.errors import LibraryError
from octdr_desktop.library.migrations import get_table_source
from octdr_desktop.library.store import Repository


@dataclass(frozen=True)
class SignOff:
    signer: str
    signed_at: datetime
    """In UTC."""


class SignOffRepository(Repository):
    default_signer = ""
    """The name under which this process signs; empty for the login name."""

    def get_sign_off(self, scan_id: int, analysis_id: int | None = None) -> SignOff | None:
        """Return None if the scan is not signed off, or if `analysis_id` is not its active analysis.

        It is also None for a scan that octdr 0.1.0 marked as reviewed before a change to its result.
        """
        rows = self._db.fetch_rows(
            f"SELECT signer, signed_at FROM {get_table_source(self._db, 'sign_offs')} "
            "JOIN scans USING (scan_id) WHERE scan_id = ? AND analysis_id = coalesce(?, analysis_id)",
            [scan_id, analysis_id],
        )
        return SignOff(rows[0]["signer"], datetime.fromisoformat(rows[0]["signed_at"])) if rows else None

    def sign_off_scan(self, scan_id: int, analysis_id: int | None = None, signer: str = "") -> SignOff:
        """Sign off the active analysis and return the sign-off. An existing sign-off is retained.

        `analysis_id` is the analysis that the signer saw: `LibraryError` is raised if it is no longer active.
        `signer` defaults to `default_signer`. The audit log records the login name in either case.
        """
        with self._db.transaction():
            scan = self._db.fetch_record("scan", scan_id, "SELECT analysis_id FROM scans WHERE scan_id = ?")
            if analysis_id not in (None, scan["analysis_id"]):
                raise LibraryError(
                    f"The result of scan {scan_id} changed after it was opened",
                    "Open the scan again, and review its current result",
                )
            if existing := self.get_sign_off(scan_id):
                return existing
            sign_off = SignOff(
                " ".join(signer.split() or self.default_signer.split()) or self._audit.user, get_utc_time()
            )
            self._db.insert("sign_offs", scan_id=scan_id, **vars(sign_off))
            self._db.update("scans", scan_id, reviewed=True)
            detail = f"analysis {scan['analysis_id']}, signed off by {sign_off.signer}"
            self._audit.record_action(AuditAction.MARK_REVIEWED, detail, scan_id=scan_id)
            return sign_off

    def withdraw_sign_off(self, scan_id: int) -> None:
        """Clear the sign-off at a user's request."""
        self._clear_sign_off(scan_id, AuditAction.MARK_NOT_REVIEWED)

    def void_sign_off(self, scan_id: int) -> None:
        """Clear the sign-off. Call it in the transaction that changes the scan's result, findings or
        patient.
        """
        self._clear_sign_off(scan_id, AuditAction.VOID_SIGN_OFF)

    def _clear_sign_off(self, scan_id: int, action: AuditAction) -> None:
        with self._db.transaction():
            scan = self._db.fetch_record("scan", scan_id, "SELECT reviewed FROM scans WHERE scan_id = ?")
            if scan["reviewed"]:
                self._db.execute("DELETE FROM sign_offs WHERE scan_id = ?", [scan_id])
                self._db.update("scans", scan_id, reviewed=False)
                self._audit.record_action(action, scan_id=scan_id)
