"""`--grid-centre` and `--thickness` for the commands that store results in a library."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from octdr_desktop.measurement.settings import GridCentre, MeasurementSettings, ThicknessMethod

if TYPE_CHECKING:
    from octdr_desktop.domain import Scan
    from octdr_desktop.library import Library
    from octdr_desktop.pipeline import Analyser, Analysis, StageProgress
    from octdr_desktop.segmentation.segmenter import PreviewCallback

GridCentreOption = Annotated[
    GridCentre | None, typer.Option(help="The centre of the ETDRS grid. Default: unchanged, or fovea.")
]
ThicknessOption = Annotated[
    ThicknessMethod | None, typer.Option(help="The thickness method. Default: unchanged, or nearest.")
]


@dataclass(frozen=True)
class SettingsOverride:
    """The settings given on the command line. None keeps a scan's own setting."""

    grid_centre: GridCentre | None = None
    method: ThicknessMethod | None = None

    def apply_to_settings(self, settings: MeasurementSettings) -> MeasurementSettings:
        return MeasurementSettings(self.grid_centre or settings.grid_centre, self.method or settings.method)

    def apply_to_correction(self, library: Library, scan_id: int) -> None:
        """Measure the scan's active correction with these settings: a reanalysis does not replace it."""
        active = next(record for record in library.analyses.list_analyses(scan_id) if record.is_active)
        settings = self.apply_to_settings(active.settings)
        if active.corrected and settings != active.settings:
            analysis = library.load_analysis(scan_id, active.analysis_id)
            library.analyses.save_revision(scan_id, analysis.revise(settings=settings), active.analysis_id)


NO_OVERRIDE = SettingsOverride()


@dataclass(frozen=True)
class OverridingAnalyser:
    """An analyser for the import queue that applies `override` to each scan's settings."""

    analyser: Analyser
    override: SettingsOverride

    def analyse(
        self,
        scan: Scan,
        settings: MeasurementSettings,
        progress: StageProgress,
        preview: PreviewCallback | None,
    ) -> Analysis:
        return self.analyser.analyse(scan, self.override.apply_to_settings(settings), progress, preview)
