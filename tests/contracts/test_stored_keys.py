"""The keys of every persisted dataclass. Users' libraries and models hold them: add keys, but change none."""

from dataclasses import dataclass
from datetime import date, datetime

import pytest

from octdr_desktop.domain import Eye, Sex, stored_keys
from octdr_desktop.domain.motion import Motion
from octdr_desktop.domain.patient import AcquisitionTime, Identity
from octdr_desktop.domain.scan import (
    CrossingLine,
    FieldPoint,
    Geometry,
    InstrumentGrid,
    SeriesExtent,
    SourceFrames,
    SourceStudy,
)
from octdr_desktop.domain.stored_keys import declare_stored_keys, get_stored_keys
from octdr_desktop.dr_score.classifier import ClassifierInputs, FusionClassifier
from octdr_desktop.dr_score.maculopathy import LesionThreshold, MaculopathyThresholds
from octdr_desktop.dr_score.mlp import MlpStack
from octdr_desktop.dr_score.model import DrModel, DrModelDescription
from octdr_desktop.dr_score.score import DrScore, LayerEvidence, LesionLoad
from octdr_desktop.library.encoding import ScanHeader, ScanLabel
from octdr_desktop.measurement.foci import Foci
from octdr_desktop.measurement.lesion_specs import LESIONS
from octdr_desktop.measurement.low_confidence import LowConfidenceColumns
from octdr_desktop.measurement.maps import EnfaceMaps
from octdr_desktop.measurement.normative import ClinicReference, SectorRegression
from octdr_desktop.measurement.sector_summarizer import SectorSummarizer
from octdr_desktop.measurement.sectors import SectorTables
from octdr_desktop.measurement.settings import MeasurementSettings
from octdr_desktop.measurement.summary import (
    Fovea,
    GridPosition,
    LineValues,
    Quality,
    QualityMetrics,
    Summary,
)
from octdr_desktop.pacs.failed_files import FailedFile
from octdr_desktop.pacs.incoming.inbox import InboxStatus
from octdr_desktop.pacs.incoming.retained_series import _RetentionRecord
from octdr_desktop.pacs.outgoing.outbox import SendRequest
from octdr_desktop.pacs.settings import (
    AllowedSender,
    ArchiveSettings,
    PacsSettings,
    ReceiverSettings,
    WatcherSettings,
)
from octdr_desktop.pacs.tls import Certificates
from octdr_desktop.readers.nifti_extension import EmbeddedMetadata
from octdr_desktop.training.segmentation.recipe import SegmentationRecipe, SourceSettings, TrainingCycle
from octdr_desktop.util.serialization import deserialize_dataclass, serialize_dataclass

EXPECTED_KEYS = {
    Motion: "axial_px lateral_px tilt bscan_offset status",
    Identity: "patient_id name birth_date sex",
    AcquisitionTime: "month_first day_first",
    FieldPoint: "bscan ascan",
    Geometry: "shape axial_um lateral_um bscan_um pattern transverse_known angle_degrees missing_bscans "
    "crossing_lines",
    CrossingLine: "angle_degrees offset_um",
    InstrumentGrid: "centre thickness_um",
    SeriesExtent: "acquisition superior inferior",
    SourceStudy: "patient_id eye instances attributes extent frames",
    SourceFrames: "instance_indices numbers mirrored_indices is_upside_down frame_of_reference_uid "
    "orientation end_positions_mm",
    ClassifierInputs: "reflectivity thickness direct",
    FusionClassifier: "inputs reflectivity thickness fusion fluid_line",
    DrModelDescription: "name inputs segmentation_model trained_on performance maculopathy_thresholds",
    MaculopathyThresholds: "wall_height ped srf",
    LesionThreshold: "base_percent irf_factor hrf_factor",
    DrModel: "classifier description version",
    MlpStack: "mean spread hidden hidden_bias output output_bias",
    LayerEvidence: "reflectivity thickness",
    LesionLoad: "fluid_percent hrf_percent onl_undulation_um ez_contrast ez_os_contrast speckle_contrast",
    DrScore: "value withheld layers lesions bscans model performance maculopathy",
    ScanHeader: "geometry instrument protocol instrument_grid notes study eye_confirmed series_incomplete "
    "has_burned_in_annotation",
    EmbeddedMetadata: "geometry eye identity acquired instrument instrument_grid order_known eye_confirmed "
    "series_incomplete layout",
    ScanLabel: "identity eye acquired",
    Foci: "height_px count count_by_bscan exudate_height_px",
    EnfaceMaps: "geometry thickness_um lesions",
    SectorTables: "thickness_sums field_sums total_lesions_nl",
    MeasurementSettings: "grid_centre method",
    Fovea: "point certain",
    GridPosition: "centre placement on_fovea fovea_offset_um",
    QualityMetrics: "signal confidence doubtful_fraction measured_fraction clipped_fraction "
    "blink_bscans axial_motion_um lateral_motion_um decentration_um "
    "nasal_rnfl_ratio unreliable_fraction",
    Quality: "verdict reasons eye_check figures notes review_point",
    LineValues: "bscan coverage mean_um thinnest_um thickest_um central_um fluid_mm2 hrf_mm2 hrf_count "
    "central_fluid_mm2 inner_fluid_mm2 intraretinal_mm2 subretinal_mm2 ped_mm2 ez_loss_mm exudate_mm2 "
    "angle_degrees",
    # `Summary.to_json` replaces "lesions" with the keys of `test_each_lesion_has_its_pinned_key`.
    Summary: "eye pattern method thickness_um lesions hrf_count macular_volume_mm3 coverage grid fovea "
    "quality lines hole_width_um",
    SectorSummarizer: "eye method maps tables foci fovea instrument_centre quality order_known "
    "scale_contradicted needs_fovea missing_rows low_confidence hole_width_um",
    LowConfidenceColumns: "map_indices bscans surfaces is_outline",
    FailedFile: "file stamp state reason failed_at_s patient_id",
    InboxStatus: "state files reason held_ids others failed_file",
    SendRequest: "scan_id archive patient_key analysis_id new_study asked due attempts error "
    "requested_by_user",
    _RetentionRecord: "scan_ids since incomplete_scan_ids",
    AllowedSender: "title address",
    ArchiveSettings: "title host port tls kinds automatic paper pages",
    ClinicReference: "model method built female_count male_count min_age max_age instruments regressions",
    SectorRegression: "patient_count min_age max_age coefficients inverse_gram residual_sd_um",
    Certificates: "own key trusted",
    ReceiverSettings: "on address port tls largest_mib senders",
    WatcherSettings: "folder quiet_s",
    PacsSettings: "title receiving watching archives certificates",
    SourceSettings: "share self_labelled_share in_every_fold ignored_surfaces hrf_absent_above",
    TrainingCycle: "steps learning_rate network muon",
    SegmentationRecipe: "name cycles batch_size echoes seed crop_shapes folders",
}


def test_each_record_has_its_pinned_keys():
    declared = {
        record_type: set(get_stored_keys(record_type).values())
        for record_type in stored_keys._KEYS_BY_TYPE
        if record_type.__module__.startswith("octdr_desktop.")
    }
    assert declared == {record_type: set(keys.split()) for record_type, keys in EXPECTED_KEYS.items()}


def test_each_lesion_has_its_pinned_key():
    assert {lesion.key for lesion in LESIONS} >= {
        "fluid_nl",
        "hrf_nl",
        "ped_nl",
        "shrm_nl",
        "ez_loss_mm2",
        "intraretinal_nl",
        "subretinal_nl",
        "rpe_elevation_nl",
    }


def test_a_renamed_field_is_stored_under_its_declared_key():
    @declare_stored_keys("point", is_certain="certain")
    @dataclass
    class RenamedFovea:
        point: FieldPoint
        is_certain: bool

    stored = {"point": {"bscan": 1.0, "ascan": 2.0}, "certain": True}
    assert serialize_dataclass(RenamedFovea(FieldPoint(1.0, 2.0), True)) == stored
    assert deserialize_dataclass(RenamedFovea, stored) == RenamedFovea(FieldPoint(1.0, 2.0), True)


@pytest.mark.parametrize(
    ("keys", "keys_by_field"),
    [
        ("point certain", {}),
        ("point", {}),
        ("point is_certain extra", {}),
        ("point", {"is_certain": "point"}),
    ],
)
def test_keys_that_do_not_match_the_fields_are_rejected(keys, keys_by_field):
    with pytest.raises(TypeError, match="RenamedFovea must declare"):

        @declare_stored_keys(keys, **keys_by_field)
        @dataclass
        class RenamedFovea:
            point: FieldPoint
            is_certain: bool


def test_a_dataclass_without_declared_keys_cannot_be_stored():
    @dataclass
    class Undeclared:
        value: int

    with pytest.raises(TypeError, match="Undeclared cannot be stored"):
        serialize_dataclass((Undeclared(1),))


def test_the_input_of_the_header_hash_is_unchanged():
    labelling = ScanLabel(
        Identity("007", "Müller, Zoë", date(1967, 4, 12), Sex.FEMALE),
        Eye.OS,
        AcquisitionTime(datetime(2024, 3, 25, 9, 5, 7), None),
    )
    text = (
        '{"acquired": {"day_first": null, "month_first": "2024-03-25T09:05:07"}, "eye": "OS", "identity": '
        '{"birth_date": "1967-04-12", "name": "M\\u00fcller, Zo\\u00eb", "patient_id": "007", "sex": "F"}}'
    )
    assert labelling.encode() == text
    assert ScanLabel.decode(text) == labelling
