"""Build the DICOM objects of a stored scan, for sending or for saving as files."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from pydicom import Dataset

from octdr_desktop.domain import Layer, Pattern
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.domain.parameters import format_parameters_as_flags
from octdr_desktop.library import AuditAction, Library, LibraryError, ScanRow
from octdr_desktop.measurement import EyeCheck, QualityVerdict
from octdr_desktop.reports.dicom.common import DicomResult, finalize_dataset
from octdr_desktop.reports.dicom.encapsulated_pdf import build_encapsulated_pdf, make_pdf_reproducible
from octdr_desktop.reports.dicom.grid_report import GRID_LAYER, build_grid_report
from octdr_desktop.reports.dicom.height_map import build_height_map, find_height_map_obstacle
from octdr_desktop.reports.dicom.kinds import ALL_KINDS, DicomObjectKind
from octdr_desktop.reports.dicom.study_context import resolve_study_context
from octdr_desktop.reports.dicom.thickness_map import build_thickness_map
from octdr_desktop.reports.pages import ReportPage
from octdr_desktop.reports.paper import Paper
from octdr_desktop.util.files import make_private_directory, write_bytes_atomically

_BUILDERS = {
    DicomObjectKind.GRID: build_grid_report,
    DicomObjectKind.MAP: build_thickness_map,
    DicomObjectKind.SURFACES: build_height_map,
}


@dataclass(frozen=True, eq=False)
class DicomObject:
    kind: DicomObjectKind
    dataset: Dataset
    content: bytes
    """The encoded DICOM file."""


@dataclass(frozen=True, eq=False)
class DicomObjectSet:
    """The DICOM objects of one analysis of `scan`."""

    scan: ScanRow
    items: tuple[DicomObject, ...]
    omissions: tuple[str, ...]
    """A message with the reason for each requested object that could not be built."""
    new_study_reason: str | None
    """None if the objects are in the scan's source study."""
    related_scan_ids: tuple[int, ...] = ()
    """The other scans that the PDF report shows."""

    @property
    def warnings(self) -> tuple[str, ...]:
        new_study_warnings = (
            [f"{self.new_study_reason}, so the objects are in a new study."] if self.new_study_reason else []
        )
        return (*new_study_warnings, *self.omissions)

    def record_export(self, library: Library, action: AuditAction, destination: str, **data: str) -> None:
        """Store the PDF report as it was issued, and write an audit entry with `data`."""
        scan_id = self.scan.scan_id
        for report in (item.dataset for item in self.items if item.kind is DicomObjectKind.REPORT):
            pdf = report.EncapsulatedDocument[: report.EncapsulatedDocumentLength]
            library.reports.store_issued_report(scan_id, pdf, self.related_scan_ids, self.scan.analysis_id)
        detail = f"{', '.join(item.kind for item in self.items)} to {destination}"
        library.audit.record_action(action, detail, patient_key=None, scan_id=scan_id, **data)


def build_dicom_objects(
    library: Library,
    scan_id: int,
    kinds: Collection[DicomObjectKind] = ALL_KINDS,
    paper: Paper = Paper.A4,
    pages: Collection[ReportPage] = (),
) -> DicomObjectSet:
    """Build the objects of the scan's active analysis. This is read-only and thread-safe."""
    row = library.scans.get_scan_row(scan_id)
    instance_number, record = next(
        (instance_number, record)
        for instance_number, record in enumerate(library.analyses.list_analyses(scan_id), 1)
        if record.analysis_id == row.analysis_id
    )
    analysis = library.load_analysis(scan_id, row.analysis_id)
    created_at = record.created.astimezone()
    result = DicomResult(
        analysis,
        resolve_study_context(library, row),
        row.acquired,
        created_at,
        instance_number,
        row.corrected,
    )
    dicom_objects, omissions, related_scan_ids = [], [], tuple[int, ...]()
    for kind in (kind for kind in DicomObjectKind if kind in kinds):
        if reason := _find_omission_reason(kind, result):
            omissions.append(f"{kind.label}: left out. {reason}")
            continue
        if kind is DicomObjectKind.REPORT:
            pdf, related_scan_ids = _render_report(library, row, result, paper, pages)
            dataset = build_encapsulated_pdf(result, pdf)
        else:
            dataset = _BUILDERS[kind](result)
        dicom_objects.append(DicomObject(kind, dataset, finalize_dataset(dataset)))
    # Otherwise the DICOM attributes and the PDF pages could belong to different patients.
    if library.scans.get_scan_row(scan_id)._replace(reviewed=row.reviewed) != row:
        raise LibraryError(f"Scan {scan_id} changed while its DICOM objects were being built", "Try again")
    if not dicom_objects:
        raise OctdrError(
            f"No DICOM object can be built for scan {scan_id}. {' '.join(omissions)}", "Select the PDF report"
        )
    return DicomObjectSet(
        row, tuple(dicom_objects), tuple(omissions), result.study_context.new_study_reason, related_scan_ids
    )


def save_dicom_objects(library: Library, objects: DicomObjectSet, directory: Path) -> list[Path]:
    """Write the objects into `directory`, and return their paths.

    Each file name ends in a part of the UID, so a file is only ever replaced by identical content.
    """
    library.files.require_external_path(directory)
    make_private_directory(directory)
    scan, paths = objects.scan, []
    for dicom_object in objects.items:
        uid_suffix = dicom_object.dataset.SOPInstanceUID[-10:]
        paths.append(directory / f"scan{scan.scan_id}_{scan.eye}_{dicom_object.kind}_{uid_suffix}.dcm")
        write_bytes_atomically(paths[-1], dicom_object.content)
    objects.record_export(library, AuditAction.EXPORT_DICOM, str(directory), path=str(directory))
    return paths


def _render_report(
    library: Library, row: ScanRow, result: DicomResult, paper: Paper, pages: Collection[ReportPage]
) -> tuple[bytes, tuple[int, ...]]:
    """Render the PDF without the matched comparison, which would put another patient's data in this study."""
    from octdr_desktop.reports.gather import NO_MATCH, gather
    from octdr_desktop.reports.pdf import render_pdf

    loaded_content = gather(library, row.scan_id, NO_MATCH, pages)
    pdf = render_pdf(replace(loaded_content.content, made=result.created_at), paper)
    return make_pdf_reproducible(pdf, result.created_at), loaded_content.other_scan_ids


def _find_omission_reason(kind: DicomObjectKind, result: DicomResult) -> str | None:
    if kind is DicomObjectKind.REPORT:
        return None
    summary = result.summary
    quality_reasons = map(format_parameters_as_flags, summary.quality.reasons)
    if summary.quality.verdict is QualityVerdict.UNUSABLE:
        return " ".join(("The scan failed its quality check.", *quality_reasons))
    if kind is DicomObjectKind.SURFACES:
        return find_height_map_obstacle(result)
    if all(map(math.isnan, summary.thickness_um[Layer.RETINA].values())):
        return " ".join(("No sector was measured.", *quality_reasons))
    if kind is DicomObjectKind.GRID and all(map(math.isnan, summary.thickness_um[GRID_LAYER].values())):
        return f"This result has no {GRID_LAYER.value} thickness; analyse the scan again."
    if kind is DicomObjectKind.MAP and summary.pattern is not Pattern.CUBE:
        return "A line raster has no map."
    if kind is DicomObjectKind.MAP and summary.quality.eye_check is EyeCheck.CONTRADICTS:
        return "The scan may be of the other eye, or mirrored."
    return None
