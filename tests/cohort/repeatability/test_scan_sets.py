"""Only comparable scans form a set, and every other scan has a reason."""

import numpy as np
import pytest

from octdr_desktop.cohort.repeatability import RepeatabilityDesign, concatenate_tables, run_repeatability
from octdr_desktop.cohort.statistics import OutcomeMeasure, StatisticsError, read_table
from octdr_desktop.domain import Sector
from octdr_desktop.domain.errors import CancelledError
from tests.support.repeat_simulation import build_scan_table

GRID = [OutcomeMeasure("Retina", sector.value, "um") for sector in Sector]
CONDITIONS = {
    **{"eye": "OD", "days_since_first_visit": "0", "instrument": "Cirrus", "pattern": "cube"},
    **{"raster": "512 x 128", "model": "a", "method": "nearest", "quality": "good", "treatments": ""},
}


def build_pairs(values=None, **last_scan):
    """Four patients have two scans each; `last_scan` overrides columns of the last one."""
    values = np.random.default_rng(0).normal(300, 5, (8, 9)) if values is None else values
    columns = {name: [cell] * 7 + [last_scan.get(name, cell)] for name, cell in CONDITIONS.items()}
    return build_scan_table(values, GRID, patient_id=np.repeat(list("ABCD"), 2), **columns)


def write_table(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"eye": "OS"}, "no other usable scan of the eye that day"),
        ({"eye": ""}, "no eye recorded"),
        ({"days_since_first_visit": "1"}, "no other usable scan of the eye that day"),
        ({"days_since_first_visit": ""}, "the day is unknown"),
        ({"quality": "unusable"}, "failed the quality check"),
        ({"treatments": "injection"}, "the eye was treated that day"),
        ({"treatments": "Eylea"}, "the eye was treated that day"),
        *(
            ({name: "x"}, "other scans differ")
            for name in ("instrument", "pattern", "raster", "model", "method")
        ),
    ],
)
def test_scans_under_different_conditions_are_not_repeats(change, reason):
    analysis = run_repeatability(build_pairs(**change))
    assert reason in analysis.sets.exclusion_reasons[-1]
    assert analysis.strata[0].size == (3, 3, 3, 6)
    assert analysis.notices[0].startswith("2 of 8 scans excluded") and reason in analysis.notices[0]


def test_treatment_days_are_included_on_request():
    analysis = run_repeatability(
        build_pairs(treatments="injection"), RepeatabilityDesign(treatment_days=True)
    )
    assert analysis.strata[0].size.eye_count == 4
    assert any("Days with a treatment are included" in notice for notice in analysis.notices)


def test_a_duplicate_export_and_a_possibly_mislabelled_eye_are_not_repeats():
    values = build_pairs().values
    values[1] = values[0]
    values[3, [GRID.index(OutcomeMeasure("Retina", sector, "um")) for sector in ("NI", "TI")]] = np.nan
    reasons = run_repeatability(build_pairs(values)).sets.exclusion_reasons
    assert reasons[1] == "repeats an earlier row" and "may be the other eye" in reasons[3]


def test_each_instrument_and_each_pair_of_instruments_has_a_stratum():
    offsets_um = np.tile(np.repeat([0, 15, 40], 2), 4)
    values = np.repeat([250, 300, 350, 400], 6) + offsets_um + np.tile([-1, 1], 12)
    instruments = np.tile(np.repeat(list("ABC"), 2), 4)
    scans = build_scan_table(values, patient_id=np.repeat(list("PQRS"), 6), instrument=instruments)
    repeats = run_repeatability(scans).strata
    assert [(stratum.label, stratum.size.set_count) for stratum in repeats] == [
        ("All scans", 12),
        ("A", 4),
        ("B", 4),
        ("C", 4),
    ]
    assert repeats[0].results[0].within_sd == pytest.approx(2**0.5)
    pairs = run_repeatability(scans, RepeatabilityDesign("instruments")).strata
    biases = {stratum.label: stratum.results[0].bias.value for stratum in pairs}
    assert biases == pytest.approx({"B minus A": 15, "C minus A": 40, "C minus B": 25})


def test_a_clinics_table_is_grouped_by_date_and_ordered_by_time(tmp_path):
    rows = [
        (patient, "R", f"2024-03-{day} {hour}:00", 10 * patient + 20 * day + hour)
        for patient in (1, 2, 3)
        for day in (14, 15)
        for hour in (12, 10)
    ]
    scans = read_table(write_table(tmp_path / "t.csv", "MRN,Eye,acquired,CST", rows))
    result = run_repeatability(scans).strata[0].results[0]
    assert result.pair_differences.tolist() == [2] * 6
    assert scans.row_labels[result.pair_rows[0]] == "row 2"


def test_a_table_without_dates_states_its_assumptions_and_one_without_eyes_is_refused(tmp_path):
    rows = [(patient, 250 + 9 * patient + repeat, "OD") for patient in range(3) for repeat in (0, 1)]
    path = write_table(tmp_path / "t.csv", "patient_id,CST,eye", rows)
    notices = " ".join(run_repeatability(read_table(path)).notices)
    assert "assumed to be from one day" in notices and "No treatment is recorded" in notices
    write_table(path, "patient_id,CST", [row[:2] for row in rows])
    with pytest.raises(StatisticsError, match="no column eye"):
        run_repeatability(read_table(path))


def test_two_models_tables_are_paired_by_scan_even_on_a_treatment_day(tmp_path):
    def read_model_table(name, offset_um):
        rows = [(scan, scan // 2, "OD", 0, "injection", 250 + 30 * scan + offset_um) for scan in range(6)]
        header = "scan_id,patient_id,eye,days_since_first_visit,treatments,CST"
        return read_table(write_table(tmp_path / f"{name}.csv", header, rows))

    design = RepeatabilityDesign("models")
    scans = concatenate_tables(read_model_table("old", 0), read_model_table("recent", 4), design.comparison)
    (stratum,) = run_repeatability(scans, design).strata
    assert stratum.levels == ("old", "recent")
    assert stratum.results[0].pair_differences.tolist() == [4] * 6


def test_no_set_is_an_error_with_the_reasons():
    with pytest.raises(StatisticsError, match=r"no result of another instrument of the eye that day \(8\)"):
        run_repeatability(build_pairs(), RepeatabilityDesign("instruments"))


def test_the_progress_callback_can_cancel():
    def cancel_halfway(fraction):
        if fraction > 0.5:
            raise CancelledError

    with pytest.raises(CancelledError):
        run_repeatability(build_pairs(), progress=cancel_halfway)
