"""The files of one scan in a bundle: writing them, and rebuilding the analysis from them."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from octdr_desktop.library import Library, result_file
from octdr_desktop.library.encoding import decode_settings, encode_json
from octdr_desktop.measurement import Summary, measure
from octdr_desktop.readers import ReadOptions, read_scan
from octdr_desktop.readers.source import translate_read_errors
from octdr_desktop.study.map_arrays import write_maps
from octdr_desktop.study.nifti import list_nifti_paths, write_volumes
from octdr_desktop.study.sharing.burned_in_text import is_annotated
from octdr_desktop.study.sharing.pseudonyms import pseudonymise_model, pseudonymise_models
from octdr_desktop.study.sharing.tables import SharedScan
from octdr_desktop.util.files import write_new_file
from octdr_desktop.util.npz import write_npz
from octdr_desktop.util.serialization import serialize_dataclass

if TYPE_CHECKING:
    from octdr_desktop.pipeline import Analysis


class _ScanPaths(NamedTuple):
    image: Path
    masks: list[Path]
    segmentation: Path
    summary: Path


def _get_scan_paths(directory: Path, scan_id: int) -> _ScanPaths:
    stem = f"scan-{scan_id}"
    return _ScanPaths(
        list_nifti_paths(directory / "scans", stem)[0],
        list_nifti_paths(directory / "masks", stem, include_optional=True)[1:],
        directory / "results" / f"{stem}_segmentation.npz",
        directory / "results" / f"{stem}.json",
    )


def describe_analysis(library: Library, scan: SharedScan) -> dict[str, Any]:
    """Return the scan's entry in the bundle's record: how its stored result was computed."""
    [record] = (
        item for item in library.analyses.list_analyses(scan.scan_id) if item.analysis_id == scan.analysis_id
    )
    return {
        "scan_id": scan.pseudonym.scan_id,
        "octdr": record.program,
        "model": pseudonymise_model(record.model),
        "dr_model": record.dr_model and pseudonymise_model(record.dr_model),
        "device": record.device,
        "settings": serialize_dataclass(record.settings),
        "corrected": record.corrected,
    }


def write_scan_files(library: Library, scan: SharedScan, directory: Path, is_image_checked: bool) -> bool:
    """Return whether the image was written: if it seems to contain text, only if `is_image_checked`."""
    analysis = library.load_analysis(scan.scan_id, scan.analysis_id)
    includes_image = is_image_checked or not is_annotated(analysis.scan)
    analysis = pseudonymise_models(replace(analysis, scan=scan.pseudonym.apply(analysis.scan)))
    paths = _get_scan_paths(directory, scan.pseudonym.scan_id)
    write_volumes(analysis, paths.image if includes_image else None, paths.masks, embeds_metadata=True)
    write_maps(analysis, paths.summary.parent, scan.pseudonym.stem)
    manual_bscans = library.analyses.read_manual_bscans(
        library.analyses.get_result_row(scan.scan_id, scan.analysis_id)
    )
    with write_new_file(paths.segmentation) as stream:
        write_npz(stream, result_file.encode_segmentation(analysis, manual_bscans))
    # A stored reason may quote the instrument's name or a path. Measuring the scan again gives the reasons.
    summary = analysis.measurements.summary
    summary = replace(summary, quality=replace(summary.quality, reasons=(), notes=()))
    record = {
        "model": analysis.model,
        "settings": serialize_dataclass(analysis.settings),
        **summary.to_json(),
    }
    with write_new_file(paths.summary) as stream:
        stream.write(encode_json(record).encode())
    return includes_image


def measure_shared_scan(directory: Path | str, scan_id: int, dr_model: Path | str | None = None) -> Analysis:
    """Measure and score a bundle's scan from its shared segmentation, which includes any corrections.

    `scan_id` is that of the bundle's table. `dr_model` is a model directory, by default the shipped one.
    """
    from octdr_desktop.dr_score.model import DrModel
    from octdr_desktop.dr_score.scoring import score_scan
    from octdr_desktop.pipeline import Analysis

    paths = _get_scan_paths(Path(directory), scan_id)
    scan = read_scan(paths.image, ReadOptions(allow_unknown_order=True))
    with translate_read_errors(paths.segmentation), np.load(paths.segmentation) as arrays:
        segmentation, motion = result_file.read_segmentation(arrays, scan.geometry)
    with translate_read_errors(paths.summary):
        record = json.loads(paths.summary.read_bytes())
        settings, previous = decode_settings(json.dumps(record["settings"])), Summary.from_json(record)
        model = record["model"]
    measurements = measure(scan, segmentation, motion, settings, previous=previous)
    scorer = (DrModel.load(dr_model) if dr_model else DrModel.load()).with_segmentation_model(model)
    dr = score_scan(scan, segmentation, motion, measurements.summary, scorer)
    return Analysis(scan, motion, segmentation, settings, measurements, model, "CPU", dr, scorer)
