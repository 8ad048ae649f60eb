"""Stored scans: their rows, headers and pixels, and the fingerprints of the exports that they came from."""

from collections.abc import Sequence
from dataclasses import astuple
from datetime import date, datetime, timedelta
from pathlib import Path
from sqlite3 import Row

import numpy as np

from octdr_desktop.domain import AcquisitionTime, Eye, Identity, Scan
from octdr_desktop.domain.arrays import Pixels
from octdr_desktop.library.encoding import (
    ExportFingerprint,
    ScanHeader,
    ScanLabel,
    SeriesScan,
    filter_series_rows,
    read_pixels,
)
from octdr_desktop.library.errors import translate_decoding_errors
from octdr_desktop.library.file_store import StoredFile
from octdr_desktop.library.records import SCAN_ROW_COLUMNS, ScanRow
from octdr_desktop.library.scan_extras import attach_extras
from octdr_desktop.library.search import ALL_SCANS, ScanQuery
from octdr_desktop.library.sign_offs import SignOffRepository
from octdr_desktop.library.sorting import search_sorted_ids
from octdr_desktop.library.store import LibraryStore, Repository

_SERIES_TIME_MARGIN = timedelta(days=1)


class ScanRepository(Repository):
    def __init__(self, store: LibraryStore) -> None:
        super().__init__(store)
        self.sign_offs = SignOffRepository(store)

    def get_scan_row(self, scan_id: int) -> ScanRow:
        sql = f"SELECT {SCAN_ROW_COLUMNS} FROM scan_rows WHERE scan_id = ?"
        return ScanRow.from_stored(self._db.fetch_record("scan", scan_id, sql))

    def list_scan_rows(self, scan_ids: Sequence[int]) -> list[ScanRow]:
        """Return the rows in the order of `scan_ids`, omitting deleted scans."""
        condition, parameters = ScanQuery(scan_ids=scan_ids).build_where_clause()
        rows = self._db.fetch_rows(f"SELECT {SCAN_ROW_COLUMNS} FROM scan_rows WHERE {condition}", parameters)
        rows_by_id = {row["scan_id"]: ScanRow.from_stored(row) for row in rows}
        return [rows_by_id[scan_id] for scan_id in scan_ids if scan_id in rows_by_id]

    def search_ids(self, query: ScanQuery = ALL_SCANS, limit: int = -1, offset: int = 0) -> list[int]:
        """Return the ids of the matching scans. A long list then calls `list_scan_rows` for visible rows."""
        return search_sorted_ids(self._db, query, limit, offset)

    def count_scans(self, query: ScanQuery = ALL_SCANS) -> int:
        condition, parameters = query.build_where_clause()
        # SQLite keeps unused joins in an aggregate query; LIMIT stops it from flattening the subquery.
        sql = f"SELECT count(*) FROM (SELECT 1 FROM scan_rows WHERE {condition} LIMIT -1)"
        return int(self._db.fetch_value(sql, parameters))

    def list_patient_scan_ids(self, patient_key: int) -> list[int]:
        return self._db.fetch_column("SELECT scan_id FROM scans WHERE patient_key = ?", [patient_key])

    def list_scan_days(self, patient_key: int) -> list[tuple[date, Eye]]:
        """Return the day and the eye of each of the patient's scans, oldest first."""
        sql = "SELECT date(acquired), eye FROM scans WHERE patient_key = ? ORDER BY acquired"
        return [(date.fromisoformat(day), Eye(eye)) for day, eye in self._db.fetch_rows(sql, [patient_key])]

    def list_concurrent_scan_ids(self, timestamp: datetime, patient_key: int | None) -> list[int]:
        """Return the patient's scans of the day of `timestamp`, and any patient's scans of that second."""
        # Midnight stands for a date without a time, which all scans of that day may share.
        exact_time = timestamp.isoformat() if timestamp.hour or timestamp.minute else None
        return self._db.fetch_column(
            "SELECT scan_id FROM scans WHERE acquired = ? "
            "UNION SELECT scan_id FROM scans WHERE patient_key = ? AND substr(acquired, 1, 10) = ?",
            [exact_time, patient_key, f"{timestamp:%Y-%m-%d}"],
        )

    def list_series_scans(self, series_uid: str | None, acquired: AcquisitionTime) -> list[SeriesScan]:
        """Return the scans of a DICOM series; if `acquired` is known, only those within a day of it."""
        if not series_uid:
            return []
        sql = (
            "SELECT scan_id, header, source FROM scans JOIN scan_pixels USING (scan_id) "
            "WHERE instr(header, ?)"
        )
        parameters = [series_uid]
        if (timestamp := acquired.timestamp) and timestamp.year < datetime.max.year:
            sql += " AND acquired BETWEEN ? AND ?"  # The index on `acquired` avoids a table scan.
            parameters += [(timestamp + sign * _SERIES_TIME_MARGIN).isoformat() for sign in (-1, 1)]
        return filter_series_rows(self._db.fetch_rows(sql, parameters), series_uid)

    def mark_reviewed(self, scan_id: int, reviewed: bool = True) -> None:
        """Sign off the active analysis under the login name, or withdraw the sign-off."""
        if reviewed:
            self.sign_offs.sign_off_scan(scan_id)
        else:
            self.sign_offs.withdraw_sign_off(scan_id)

    def activate_analysis(self, scan_id: int, analysis_id: int) -> None:
        """Replace the active analysis, which voids the sign-off. Call it inside a transaction."""
        self._db.update("scans", scan_id, analysis_id=analysis_id)
        self.sign_offs.void_sign_off(scan_id)

    def get_scan_header(self, scan_id: int) -> ScanHeader:
        """Return the geometry and other metadata, without reading any file."""
        with translate_decoding_errors(self._directory):
            return ScanHeader.decode(self._get_pixel_row(scan_id)["header"])

    def update_scan_header(self, scan_id: int, header: ScanHeader) -> None:
        self._db.update("scan_pixels", scan_id, header=header.encode())

    def get_source_path(self, scan_id: int) -> str | None:
        """Return the path of the export that the scan was imported from, if it is still recorded."""
        path: str | None = self._db.fetch_value("SELECT source FROM scan_pixels WHERE scan_id = ?", [scan_id])
        return path

    def list_scan_ids_by_source(self, text: str) -> list[int]:
        """Return the scans whose source path contains `text`."""
        return self._db.fetch_column("SELECT scan_id FROM scan_pixels WHERE instr(source, ?)", [text])

    def get_pixel_file(self, scan_id: int) -> StoredFile:
        return self._files.get_record(self._get_pixel_row(scan_id)["file"])

    def list_file_names(self, scan_id: int) -> set[str]:
        """Return the names of the scan's pixel file and result files."""
        sql = "SELECT file FROM analyses JOIN results USING (analysis_id) WHERE scan_id = ?"
        return {self._get_pixel_row(scan_id)["file"], *self._db.fetch_column(sql, [scan_id])}

    def load_scan(self, scan_id: int) -> Scan:
        """Load the pixels as imported, verify their checksum, and attach the patient's current identity."""
        row, pixel_row = self.get_scan_row(scan_id), self._get_pixel_row(scan_id)
        with translate_decoding_errors(self._directory):
            header = ScanHeader.decode(pixel_row["header"])
        identity = Identity(row.patient_id, row.name, row.birth_date, row.sex)
        scan = header.to_scan(
            read_pixels(self._files, pixel_row["file"], header.geometry),
            Path(pixel_row["source"] or f"scan {scan_id}"),
            ScanLabel(identity, row.eye, AcquisitionTime.from_datetime(row.acquired)),
        )
        return attach_extras(self._files, pixel_row["file"], scan)

    def read_unverified_pixels(self, scan_id: int) -> Pixels | None:
        """Read possibly damaged pixels for duplicate detection; None if the file is missing or truncated."""
        path = self._files.get_path(self._get_pixel_row(scan_id)["file"])
        shape = self.get_scan_header(scan_id).geometry.shape
        try:
            return np.fromfile(path, np.uint8).reshape(shape)
        except OSError, ValueError:
            return None

    def add_fingerprint(self, fingerprint: ExportFingerprint, scan_id: int, is_exact: bool = True) -> None:
        """Map an export to a scan. `is_exact` is false for an export discarded in favour of that scan."""
        sql = "INSERT OR IGNORE INTO origins VALUES (?, ?, ?, ?)"
        self._db.execute(sql, [*astuple(fingerprint), scan_id, is_exact])

    def find_scan_id(self, fingerprint: ExportFingerprint, is_exact: bool | None = None) -> int | None:
        """Return the scan that an export is mapped to, optionally only if the mapping has this `is_exact`."""
        sql = (
            "SELECT scan_id FROM origins "
            "WHERE pixels_sha256 = ? AND header_sha256 = ? AND exact = coalesce(?, exact)"
        )
        scan_id: int | None = self._db.fetch_value(sql, [*astuple(fingerprint), is_exact])
        return scan_id

    def list_scan_ids_by_pixels(self, pixels_sha256: str) -> list[int]:
        sql = "SELECT scan_id FROM origins WHERE pixels_sha256 = ? AND exact"
        return self._db.fetch_column(sql, [pixels_sha256])

    def has_label_checksum(self, scan_id: int, header_sha256: str) -> bool:
        """Return whether an export with this `ScanLabel` checksum is mapped to the scan."""
        sql = "SELECT 1 FROM origins WHERE scan_id = ? AND header_sha256 = ?"
        return bool(self._db.fetch_value(sql, [scan_id, header_sha256]))

    def list_pixel_checksums(self, patient_key: int) -> list[str]:
        """Return the SHA-256 of the pixels of every export that is mapped to one of the patient's scans."""
        sql = "SELECT pixels_sha256 FROM origins JOIN scans USING (scan_id) WHERE patient_key = ?"
        return self._db.fetch_column(sql, [patient_key])

    def _get_pixel_row(self, scan_id: int) -> Row:
        return self._db.fetch_record("scan", scan_id, "SELECT * FROM scan_pixels WHERE scan_id = ?")
