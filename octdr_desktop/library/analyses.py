"""A scan's stored analyses: automatic results, corrections, and results of other models."""

import io
import json
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import replace
from datetime import datetime
from sqlite3 import Row
from typing import TYPE_CHECKING, Any

import numpy as np

from octdr_desktop import __version__
from octdr_desktop.domain import Eye, Geometry, Layer, Motion, Scan, Sector, Segmentation
from octdr_desktop.domain.arrays import Floats, Mask
from octdr_desktop.domain.errors import ModelError
from octdr_desktop.dr_score import DrScore
from octdr_desktop.library import result_file
from octdr_desktop.library.audit import AuditAction, get_utc_time
from octdr_desktop.library.encoding import PARSE_ERRORS, ExportFingerprint, decode_settings, encode_json
from octdr_desktop.library.errors import LibraryError, translate_decoding_errors
from octdr_desktop.library.file_store import FileTransaction, StoredFile
from octdr_desktop.library.records import AnalysisRecord, StoredCorrection
from octdr_desktop.library.scans import ScanRepository
from octdr_desktop.library.store import LibraryStore, Repository
from octdr_desktop.measurement import TOTAL, Measurements, Summary, build_metric_vector, measure, place_bscans
from octdr_desktop.measurement.comparison import has_same_thickness
from octdr_desktop.util.serialization import serialize_dataclass

if TYPE_CHECKING:
    from octdr_desktop.dr_score.model import DrModel
    from octdr_desktop.measurement.sector_summarizer import SectorSummarizer
    from octdr_desktop.pipeline import Analysis

type _ResultContent = tuple[Segmentation, Motion, SectorSummarizer | None, DrModel | None]

OUTDATED_RESULT_WARNING = (
    "An older octdr stored other values for this scan; lists and tables keep them until it is analysed again."
)
_SELECT_RESULTS = "SELECT * FROM analyses JOIN results USING (analysis_id)"
_UNCONVERTED_COLUMNS = (
    "analysis_id",
    "automatic_id",
    "model",
    "dr_model",
    "central_um",
    "device",
    "program",
    "author",
)


class AnalysisRepository(Repository):
    """Where `analysis_id` is optional, it defaults to the scan's active analysis.

    A `result` is a row of `analyses` joined with `results`.
    """

    def __init__(self, store: LibraryStore, scans: ScanRepository) -> None:
        super().__init__(store)
        self._scans = scans

    def get_summary(self, scan_id: int, analysis_id: int | None = None) -> Summary:
        """Return the stored measurements, without reading any file."""
        with translate_decoding_errors(self._directory):
            return Summary.from_json(json.loads(self.get_result_row(scan_id, analysis_id)["summary"]))

    def get_dr_score(self, scan_id: int, analysis_id: int | None = None) -> DrScore:
        with translate_decoding_errors(self._directory):
            return DrScore.from_json(json.loads(self.get_result_row(scan_id, analysis_id)["dr"]))

    def load_analysis(self, scan_id: int, analysis_id: int | None = None) -> Analysis:
        """The result file is decoded on another thread while the pixels are read and verified."""
        result, geometry = (
            self.get_result_row(scan_id, analysis_id),
            self._scans.get_scan_header(scan_id).geometry,
        )
        with ThreadPoolExecutor(1, "result") as pool:
            pending_content = pool.submit(_decode_result_file, self._open_result_file(result), geometry)
            scan = self._scans.load_scan(scan_id)
        self._require_measured_eye(result, scan.eye)
        if scan.geometry != geometry:  # Another process has replaced the scan.
            return self.read_analysis(result, scan)
        return self._build_analysis(result, scan, pending_content.result())

    def list_analyses(self, scan_id: int) -> list[AnalysisRecord]:
        """Return the scan's analyses, oldest first."""
        active_id = self._scans.get_scan_row(scan_id).analysis_id
        return [
            AnalysisRecord(
                corrected=bool(result["corrected"]),
                is_active=result["analysis_id"] == active_id,
                settings=decode_settings(result["settings"]),
                created=datetime.fromisoformat(result["created"]),
                **{name: result[name] for name in _UNCONVERTED_COLUMNS},
            )
            for result in self.list_result_rows(scan_id)
        ]

    def has_revision(self, scan_id: int) -> bool:
        """Return whether the scan has a correction or a moved grid, active or not."""
        return any(result["automatic_id"] for result in self.list_result_rows(scan_id))

    def load_correction(self, scan_id: int, analysis_id: int | None = None) -> StoredCorrection:
        result = self.get_result_row(scan_id, analysis_id)
        automatic = self._get_automatic_row(result)
        geometry = self._scans.get_scan_header(scan_id).geometry
        return StoredCorrection(
            self._read_segmentation(automatic, geometry),
            self._read_segmentation(result, geometry),
            self.read_manual_bscans(result),
        )

    def save_revision(
        self,
        scan_id: int,
        analysis: Analysis,
        base_analysis_id: int | None = None,
        manual_bscans: Collection[int] | None = None,
    ) -> int:
        """Store a correction or a moved grid as the new active analysis, and return its id.

        `analysis` is `load_analysis(scan_id, base_analysis_id).revise(...)`; the base analysis is retained.
        `manual_bscans` are those that the user corrected or accepted, as opposed to interpolated ones. It
        defaults to all B-scans that changed.
        """
        base = self.get_result_row(scan_id, base_analysis_id)
        self.require_same_scan(scan_id, analysis.scan)
        if analysis.model != base["model"]:
            raise LibraryError(
                "The scan was analysed again while it was being corrected",
                "Show the earlier result, then save",
            )
        automatic = self._get_automatic_row(base)
        changed_bscans = self._find_changed_bscans(base, analysis)
        is_corrected = (
            bool(self._find_changed_bscans(automatic, analysis)) if changed_bscans else base["corrected"]
        )
        base_manual_bscans = self.read_manual_bscans(base)
        manual_bscans = (base_manual_bscans - changed_bscans).union(
            changed_bscans if manual_bscans is None else manual_bscans
        )
        can_reuse_file = (
            not changed_bscans
            and manual_bscans == base_manual_bscans
            and analysis.measurements.summary.method == base["method"]
            and base["program"] == __version__
        )
        with self._files.begin_transaction() as file_transaction:
            file = None if can_reuse_file else write_result_file(file_transaction, analysis, manual_bscans)
            with self._db.transaction():
                self._scans.get_scan_row(scan_id)  # Raises if the scan was deleted meanwhile.
                file_name = file_transaction.register_file(file) if file else base["file"]
                analysis_id = self.insert_analysis(
                    scan_id, analysis, file_name, automatic["analysis_id"], is_corrected, base["program"]
                )
                self._scans.activate_analysis(scan_id, analysis_id)
                action = AuditAction.CORRECT if changed_bscans else AuditAction.CHANGE_GRID
                self._audit.record_action(action, f"analysis {analysis_id}", scan_id=scan_id)
        return analysis_id

    def set_active_analysis(self, scan_id: int, analysis_id: int) -> None:
        """Select the analysis that lists, reports and tables use. A change voids the sign-off."""
        with self._db.transaction():
            result, row = self.get_result_row(scan_id, analysis_id), self._scans.get_scan_row(scan_id)
            if result["analysis_id"] != row.analysis_id:
                self._require_measured_eye(result, row.eye)
                self._files.read_verified(result["file"])
                self._scans.activate_analysis(scan_id, analysis_id)
                self._audit.record_action(
                    AuditAction.SET_ACTIVE_ANALYSIS, f"analysis {analysis_id}", scan_id=scan_id
                )

    def restore_automatic_analysis(self, scan_id: int) -> None:
        """Activate the automatic analysis that the active one revises. The revisions are retained."""
        with self._db.transaction():
            if automatic_id := self.get_result_row(scan_id)["automatic_id"]:
                self.set_active_analysis(scan_id, automatic_id)

    # The remaining public methods are building blocks for import, reanalysis and relabelling.

    def insert_analysis(
        self,
        scan_id: int,
        analysis: Analysis,
        file_name: str,
        automatic_id: int | None = None,
        is_corrected: bool = False,
        program_version: str = __version__,
    ) -> int:
        """Insert the rows of an analysis, without activating it. Call it inside a transaction.

        `program_version` is the version of octdr that segmented the scan and estimated its motion.
        """
        scan, header = analysis.scan, self._scans.get_scan_header(scan_id)
        if (scan.eye, scan.eye_confirmed) != (self._scans.get_scan_row(scan_id).eye, header.eye_confirmed):
            raise LibraryError(
                f"The eye of scan {scan_id} was confirmed or relabelled meanwhile", "Open it again"
            )
        analysis_id = self._db.insert(
            "analyses",
            scan_id=scan_id,
            automatic_id=automatic_id,
            corrected=is_corrected,
            **_build_analysis_columns(analysis),
        )
        metrics = self._store.metric_codec.encode(build_metric_vector(analysis.measurements.summary))
        self._db.insert("figures", analysis_id=analysis_id, figures=metrics)
        self._db.insert(
            "results",
            analysis_id=analysis_id,
            created=get_utc_time(),
            author=self._audit.user,
            **_build_result_columns(analysis, file_name, program_version),
        )
        return analysis_id

    def update_analysis(
        self,
        file_transaction: FileTransaction,
        result: Row,
        analysis: Analysis,
        file: StoredFile,
        program_version: str,
    ) -> None:
        """Replace the values and the file of `result`, which keeps its id, author and time."""
        analysis_id = result["analysis_id"]
        old_file_name = self.get_result_row(result["scan_id"], analysis_id)["file"]
        self._db.update("analyses", analysis_id, **_build_analysis_columns(analysis))
        self._db.update(
            "figures",
            analysis_id,
            figures=self._store.metric_codec.encode(build_metric_vector(analysis.measurements.summary)),
        )
        file_name = file_transaction.register_file(file)
        self._db.update("results", analysis_id, **_build_result_columns(analysis, file_name, program_version))
        if not self._db.fetch_value("SELECT 1 FROM results WHERE file = ?", [old_file_name]):
            file_transaction.schedule_deletion(old_file_name)

    def get_result_row(self, scan_id: int, analysis_id: int | None = None) -> Row:
        analysis_id = analysis_id or self._scans.get_scan_row(scan_id).analysis_id
        result = self._db.fetch_record("analysis", analysis_id, f"{_SELECT_RESULTS} WHERE analysis_id = ?")
        if result["scan_id"] != scan_id:
            raise LibraryError(
                f"Analysis {analysis_id} does not belong to scan {scan_id}",
                "Choose one of the scan's results",
            )
        return result

    def list_result_rows(self, scan_id: int) -> list[Row]:
        return self._db.fetch_rows(f"{_SELECT_RESULTS} WHERE scan_id = ? ORDER BY analysis_id", [scan_id])

    def list_damaged_result_rows(self, scan_id: int) -> list[Row]:
        return [result for result in self.list_result_rows(scan_id) if self._files.is_damaged(result["file"])]

    def require_same_scan(self, scan_id: int, scan: Scan) -> None:
        """Raise `LibraryError` unless `scan` has the pixels and the eye of the stored scan."""
        stored_sha256 = self._scans.get_pixel_file(scan_id).sha256
        has_same_pixels = ExportFingerprint.from_scan(scan).pixels_sha256 == stored_sha256
        if not has_same_pixels or scan.eye != self._scans.get_scan_row(scan_id).eye:
            raise LibraryError(f"This result does not belong to scan {scan_id}", "Open the scan again")

    def read_analysis(self, result: Row, scan: Scan) -> Analysis:
        """Rebuild the `Analysis` of `result`, remeasuring it if its cached maps are of another version."""
        return self._build_analysis(
            result, scan, _decode_result_file(self._open_result_file(result), scan.geometry)
        )

    def _build_analysis(self, result: Row, scan: Scan, content: _ResultContent) -> Analysis:
        from octdr_desktop.pipeline import Analysis

        segmentation, motion, summarizer, dr_model = content
        with translate_decoding_errors(self._directory):
            settings = decode_settings(result["settings"])
            stored_values = json.loads(result["summary"])
            summary = Summary.from_json(stored_values)
            dr = DrScore.from_json(json.loads(result["dr"]))
            is_valid = True
            if summarizer is None:  # Another version stored it, possibly without the current checks.
                motion = place_bscans(scan, segmentation, motion)
                current = measure(scan, segmentation, motion, settings, previous=summary)
                # A lesion that the stored summary lacks has no values, so it must have no map either.
                summarizer = current.summarizer.withhold_lesions(
                    summary.lesions.keys() - stored_values.keys()
                )
                is_valid = has_same_thickness(summary, current.summary)
        measurements, model, device = Measurements(summary, summarizer), result["model"], result["device"]
        analysis = Analysis(scan, motion, segmentation, settings, measurements, model, device, dr, dr_model)
        return analysis if is_valid else _mark_outdated(remeasure_analysis(analysis))

    def read_manual_bscans(self, result: Row) -> frozenset[int]:
        with self._open_result_file(result) as arrays:
            return result_file.read_manual_bscans(arrays)

    def _get_automatic_row(self, result: Row) -> Row:
        return self.get_result_row(result["scan_id"], result["automatic_id"] or result["analysis_id"])

    def _require_measured_eye(self, result: Row, eye: Eye | None) -> None:
        with translate_decoding_errors(self._directory):
            measured_eye = json.loads(result["summary"])["eye"]
        if measured_eye != eye:
            raise LibraryError(
                f"Analysis {result['analysis_id']} was measured before the scan was relabelled {eye}",
                "Open the scan again, with its current result",
            )

    def _read_segmentation(self, result: Row, geometry: Geometry) -> Segmentation:
        with self._open_result_file(result) as arrays:
            return result_file.read_segmentation(arrays, geometry)[0]

    def _find_changed_bscans(self, result: Row, analysis: Analysis) -> set[int]:
        stored_segmentation = self._read_segmentation(result, analysis.scan.geometry)
        return find_differing_bscans(stored_segmentation, analysis.segmentation)

    def _open_result_file(self, result: Row) -> AbstractContextManager[result_file.ResultArrays]:
        """Read the file now. The returned context uses no database connection, so any thread may enter it."""
        return self._open_arrays(result["file"], self._files.read_verified(result["file"]))

    @contextmanager
    def _open_arrays(self, file_name: str, content: memoryview) -> Iterator[result_file.ResultArrays]:
        try:
            with np.load(io.BytesIO(content)) as arrays:
                yield arrays
        except ModelError:
            raise
        except PARSE_ERRORS as error:
            raise self._files.make_damage_error(file_name) from error


def _decode_result_file(
    file: AbstractContextManager[result_file.ResultArrays], geometry: Geometry
) -> _ResultContent:
    with file as arrays:
        segmentation, motion = result_file.read_segmentation(arrays, geometry)
        return segmentation, motion, result_file.read_summarizer(arrays), result_file.read_dr_model(arrays)


def write_result_file(
    file_transaction: FileTransaction, analysis: Analysis, manual_bscans: Collection[int] = ()
) -> StoredFile:
    content = result_file.encode_result(analysis, file_transaction.directory, manual_bscans)
    return file_transaction.write_file(".npz", content)


def remeasure_analysis(analysis: Analysis, **changes: Any) -> Analysis:
    """Measure and score the same segmentation again, with `changes` to the other fields of `analysis`."""
    return replace(analysis, **changes).revise(copy(analysis.segmentation))


def find_differing_bscans(first: Segmentation, second: Segmentation) -> set[int]:
    """Return the indices of the B-scans whose surfaces, confidence, EZ presence or lesions differ."""
    columns = _compare_values(first.surfaces_px, second.surfaces_px).any(axis=0)
    columns |= _compare_values(first.confidence, second.confidence)
    if first.ez_present is not None and second.ez_present is not None:
        columns |= _compare_values(first.ez_present, second.ez_present)
    bscan_indices = set(np.flatnonzero(columns.any(axis=1)).tolist())
    _, depth, ascan_count = first.fluid.shape
    for first_mask, second_mask in zip(
        first.lesion_masks.values(), second.lesion_masks.values(), strict=False
    ):
        voxels = np.setxor1d(first_mask.indices, second_mask.indices, assume_unique=True)
        bscan_indices.update(np.unique(voxels // (depth * ascan_count)).tolist())
    return bscan_indices


def _compare_values(first: Floats, second: Floats) -> Mask:
    """Return where the arrays differ, with NaN equal to NaN."""
    return np.asarray((first != second) & ~(np.isnan(first) & np.isnan(second)))


def _mark_outdated(analysis: Analysis) -> Analysis:
    summary = analysis.measurements.summary
    quality = summary.quality.with_warnings(OUTDATED_RESULT_WARNING)
    return replace(
        analysis, measurements=replace(analysis.measurements, summary=replace(summary, quality=quality))
    )


def _build_analysis_columns(analysis: Analysis) -> dict[str, Any]:
    """Return the values for the table `analyses`. SQLite stores NaN as null."""
    summary = analysis.measurements.summary
    return {
        "model": analysis.model,
        "method": summary.method,
        "placement": summary.grid and summary.grid.placement,
        "quality": summary.quality.verdict,
        "central_um": float(summary.thickness_um[Layer.RETINA][Sector.CS]),
        "fluid_nl": float(summary.fluid_nl[TOTAL]),
        "dr_score": float(analysis.dr.value),
        "dr_model": analysis.dr.model,
    }


def _build_result_columns(analysis: Analysis, file_name: str, program_version: str) -> dict[str, Any]:
    return {
        "file": file_name,
        "program": program_version,
        "device": analysis.device,
        "settings": encode_json(serialize_dataclass(analysis.settings)),
        "summary": encode_json(analysis.measurements.summary.to_json()),
        "dr": encode_json(analysis.dr.to_json()),
    }
