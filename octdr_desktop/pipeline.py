"""The pipeline from `Scan` to `Analysis`, shared by the window, the importer and the command line."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from octdr_desktop.domain import Motion, Scan, Segmentation
from octdr_desktop.domain.errors import MissingMetadataError
from octdr_desktop.domain.parameters import Parameter, format_parameters_as_flags
from octdr_desktop.dr_score import DrScore
from octdr_desktop.dr_score.model import DrModel
from octdr_desktop.dr_score.scoring import score_scan
from octdr_desktop.measurement import Measurements, MeasurementSettings, assess_oedema, measure, place_bscans
from octdr_desktop.measurement.instrument_agreement import InstrumentAgreement, compare_with_instrument
from octdr_desktop.preprocessing import estimate_motion
from octdr_desktop.segmentation import ModelBundle, Segmenter
from octdr_desktop.segmentation.interslice_filter import median_filter_surfaces
from octdr_desktop.segmentation.segmenter import PreviewCallback
from octdr_desktop.segmentation.vessels import remove_vessel_hrf


class AnalysisStage(StrEnum):
    SEGMENTING = "Segmenting"
    MEASURING = "Measuring"


StageProgress = Callable[[AnalysisStage, float], None]
"""Called on the analysing thread with the fraction of the stage done; it may raise `CancelledError`."""

DEFAULT_SETTINGS = MeasurementSettings()


@dataclass(frozen=True, eq=False)
class Analysis:
    """All results for one scan."""

    scan: Scan
    motion: Motion
    segmentation: Segmentation
    settings: MeasurementSettings
    measurements: Measurements
    model: str
    """The version of the segmentation model."""
    device: str
    dr: DrScore
    dr_model: DrModel | None = field(default=None, repr=False)
    """The model that scores a corrected segmentation; None means the shipped model."""

    def revise(
        self, segmentation: Segmentation | None = None, settings: MeasurementSettings | None = None
    ) -> Analysis:
        """Return the analysis recomputed for a corrected segmentation or different settings.

        The fovea is not located again, so only `settings` can move the grid.
        """
        segmentation, settings = segmentation or self.segmentation, settings or self.settings
        motion = place_bscans(self.scan, self.segmentation, self.motion)
        measurements = measure(self.scan, segmentation, motion, settings, previous=self.measurements.summary)
        dr = self.dr
        if segmentation is not self.segmentation:
            dr_model = (self.dr_model or DrModel.load()).with_segmentation_model(self.model)
            dr = score_scan(self.scan, segmentation, motion, measurements.summary, dr_model)
        return replace(
            self,
            motion=motion,
            segmentation=segmentation,
            settings=settings,
            measurements=measurements,
            dr=dr,
        )

    def compare_with_instrument(self) -> InstrumentAgreement | None:
        """Return the difference from the instrument's ILM and BM; None without them or an axial scale."""
        return (
            None
            if self.measurements.scale_contradicted
            else compare_with_instrument(self.scan, self.segmentation)
        )

    def to_json(self) -> dict[str, Any]:
        """Return the results, without anything that identifies the patient."""
        summary, dr = self.measurements.summary.to_json(), self.dr.to_json()
        summary["quality"]["reasons"] = list(map(format_parameters_as_flags, summary["quality"]["reasons"]))
        dr["withheld"] = dr["withheld"] and format_parameters_as_flags(dr["withheld"])
        agreement = self.compare_with_instrument()
        return {
            **summary,
            "oedema": assess_oedema(self.measurements.summary, self.scan.identity.sex).to_json(),
            "instrument_difference": agreement and agreement.to_json(),
            "dr_score": dr["value"],
            "dr": dr,
            "model": self.model,
            "device": self.device,
        }


class Analyser:
    """Owns the loaded models. Any thread may call `analyse`, which itself uses several cores."""

    def __init__(
        self, bundle: ModelBundle | None = None, dr_model: DrModel | None = None, threads: int | None = None
    ) -> None:
        self.segmenter = Segmenter(bundle, threads=threads)
        self.model = self.segmenter.bundle.version
        self.dr_model = (dr_model or DrModel.load()).with_segmentation_model(self.model)
        self.device = self.segmenter.network.device

    def analyse(
        self,
        scan: Scan,
        settings: MeasurementSettings = DEFAULT_SETTINGS,
        progress: StageProgress = lambda stage, fraction: None,
        preview: PreviewCallback | None = None,
    ) -> Analysis:
        """`preview` is called on this thread. Its B-scans precede the filters that use their neighbours."""
        if scan.eye is None:
            raise MissingMetadataError(
                "The export does not say which eye was scanned",
                f"Specify {Parameter.EYE} OD or {Parameter.EYE} OS",
                scan.source,
            )
        progress(AnalysisStage.SEGMENTING, 0.0)
        # The network reads the original pixels, so motion estimation can run concurrently.
        with ThreadPoolExecutor(1, "motion") as pool:
            pending_motion = pool.submit(estimate_motion, scan)
            segmentation = self.segmenter.segment(
                scan.pixels,
                scan.geometry.axial_um,
                scan.geometry.lateral_um,
                lambda fraction: progress(AnalysisStage.SEGMENTING, fraction),
                preview,
            )
        segmentation = median_filter_surfaces(segmentation, scan.geometry)
        progress(AnalysisStage.MEASURING, 0.0)
        motion = place_bscans(scan, segmentation, pending_motion.result())
        segmentation = remove_vessel_hrf(segmentation, scan, motion)
        measurements = measure(scan, segmentation, motion, settings)
        dr = score_scan(scan, segmentation, motion, measurements.summary, self.dr_model)
        return Analysis(
            scan,
            motion,
            segmentation,
            settings,
            measurements,
            self.model,
            self.device,
            dr,
            self.dr_model,
        )
