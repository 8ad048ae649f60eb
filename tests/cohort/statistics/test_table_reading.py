"""Parsing of user-written sector tables: headings, notations, layouts and exclusions."""

import numpy as np
import pytest

from octdr_desktop.cohort.statistics import (
    Design,
    OutcomeMeasure,
    count_available_groups,
    read_table,
    run_study,
)
from octdr_desktop.domain.errors import OctdrError

CANONICAL_TABLE = """patient_id,eye,diagnosis,age,sex,diabetes_years,logmar,GCL_IPL_SI_um,Fluid_CS_nl
007,OD,NPDR,61,F,12.5,0.301,81.25,0
007,OS,PDR,61,F,12.5,1.9,,14.5
8,OD,NPDR,55,M,,0,77,0.125
"""


@pytest.fixture
def read_csv_text(tmp_path):
    def parse_text(text, by=None):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "table.csv", by)

    return parse_text


def assert_canonical_content(scans):
    assert scans.measures == (OutcomeMeasure("GCL_IPL", "SI", "um"), OutcomeMeasure("Fluid", "CS", "nl"))
    np.testing.assert_equal(scans.values, [[81.25, 0], [np.nan, 14.5], [77, 0.125]])
    np.testing.assert_equal(
        scans.numeric_columns,
        {"age": [61, 61, 55], "diabetes_years": [12.5, 12.5, np.nan], "logmar": [0.301, 1.9, 0]},
    )
    assert [scans.get_text_column(name).tolist() for name in ("patient_id", "eye", "sex")] == [
        ["007", "007", "8"],
        ["OD", "OS", "OD"],
        ["F", "F", "M"],
    ]
    assert count_available_groups(scans) == {"NPDR": 2, "PDR": 1}


def test_documented_columns_are_read(read_csv_text):
    assert_canonical_content(read_csv_text(CANONICAL_TABLE))


def test_clinical_headings_and_notations_are_read(read_csv_text):
    assert_canonical_content(
        read_csv_text(
            "Our cohort;;\n"
            "MRN;Side;DR grade;Age (years);Gender;DM duration (months);BCVA;fluid cs (nl);GCL+IPL SI (µm)\n"
            "007;right;Moderate NPDR;61 yrs;female;150;20/40;0;81,25\n"
            "\n"
            "007;L;proliferative;61;F;150;CF;14,5;NA\n"
            "8;R;npdr;55;Male;unknown;6/6;0,125;77\n"
        )
    )


def test_guessed_and_unread_headings_are_reported(read_csv_text):
    assert read_csv_text(CANONICAL_TABLE).notices == ()
    assert read_csv_text(
        "ID,diagnosis,RNFL_SI_um,RNFL_sup_um,signal,Coverage_CS,Coverage_SI\n1,PDR,30,31,2,1,1\n"
    ).notices == (
        "Read column A (ID) as the patient id.",
        "Own variables, used only if named as a group, covariate or filter: RNFL_sup_um (number). "
        "To be tested, a measurement needs a heading with layer, sector and unit, such as Choroid_CS_um.",
        "Descriptive columns of an octdr table, not used: signal, Coverage_*.",
    )


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        *((name, ("Retina", "CS", "um")) for name in ("CST", "CMT (µm)", "Central subfield thickness (CST)")),
        ("central_retinal_thickness_mm", ("Retina", "CS", "mm")),
        *(
            (name, ("macular_volume_mm3", "total", "mm3"))
            for name in ("macular_volume_mm3", "Cube volume (mm³)")
        ),
        *((name, ("hrf_count", "total", "")) for name in ("hrf_count", "Number of HRF")),
        ("DR score", ("dr_score", "total", "")),
        ("ILM_midRPE_CS_um", ("ILM_midRPE", "CS", "um")),
    ],
)
def test_whole_scan_columns_and_synonyms_are_measurements(read_csv_text, heading, expected):
    assert read_csv_text(f"diagnosis,{heading}\nPDR,1\n").measures == (OutcomeMeasure(*expected),)


def test_cst_label_has_no_boundaries_and_is_tested_separately(read_csv_text):
    assert read_csv_text("diagnosis,CST\nPDR,300\n").measures[0].label == "Retina"
    analysis = run_study(read_csv_text("diagnosis,CST,Retina_CS_um\nNPDR,250,270\nPDR,300,330\n"))
    means = {result.measure.layer: result.summaries[1].mean for result in analysis.results}
    assert means == {"Retina": 330, "CST": 300}


def test_the_long_layout_keeps_whole_scan_columns(read_csv_text):
    text = "scan_id,diagnosis,dr_score,layer,sector,value\n1,PDR,0.9,RNFL,SI,30\n1,PDR,{},RNFL,NI,31\n"
    for repeated in ("0.9", ""):
        np.testing.assert_equal(read_csv_text(text.format(repeated)).values, [[30, 31, 0.9]])
    with pytest.raises(OctdrError, match=r"Row 3, column C \(dr_score\): the rows of one scan differ"):
        read_csv_text(text.format("0.5"))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_the_encoding_is_detected_and_named(tmp_path, encoding):
    (tmp_path / "t.csv").write_text(CANONICAL_TABLE.replace("GCL_IPL_SI_um", "GCL+IPL SI (µm)"), encoding)
    scans = read_table(tmp_path / "t.csv")
    assert_canonical_content(scans)
    assert f"decoded as {encoding}" in scans.notices[0]


def test_one_id_with_two_sexes_is_rejected(read_csv_text):
    with pytest.raises(OctdrError, match="two sexes, in row 2 and row 3"):
        run_study(read_csv_text("patient_id,eye,diagnosis,sex,CST\n1,OD,NPDR,F,300\n1,OS,PDR,M,310\n"))


def test_long_layout_is_read_in_any_row_order(read_csv_text):
    rows = [line.rsplit(",", 2) for line in CANONICAL_TABLE.splitlines()]
    lines = [f"{metadata},Fluid,CS,nl,{fluid}" for metadata, _, fluid in rows[1:]]
    lines += [f"{metadata},GCL+IPL,si,um,{gcl}" for metadata, gcl, _ in rows[:0:-1] if gcl]
    scans = read_csv_text(
        "\n".join([f"{rows[0][0]},layer,sector,unit,value", *lines, f"{rows[1][0]},RNFL,XX,um,3"])
    )
    assert_canonical_content(scans)
    assert scans.notices == ("Rows that name no known layer and sector were not read: 'RNFL XX um'.",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("81.25", "81..25", r"Row 2, column H \(GCL_IPL_SI_um\): '81..25' is not a number"),
        ("81.25", "inf", "'inf' is not a number"),
        (",OS,", ",OU,", "Row 3, column B .* is not one eye"),
        (",M,", ",3,", "'3' is not a sex"),
        ("logmar", "VA", "could be logMAR, decimal or letters"),
        ("Fluid_CS_nl", "GCL+IPL SI um", "both hold GCL.IPL SI"),
        ("Fluid_CS_nl", "GCL_IPL_NI_mm", "in different units"),
        ("diabetes_years", "Age", "could be the age"),
        ("GCL_IPL_SI_um,Fluid_CS_nl", "a,Coverage_CS", "No column holds a measurement"),
    ],
)
def test_invalid_or_ambiguous_input_raises_a_specific_error(read_csv_text, old, new, message):
    with pytest.raises(OctdrError, match=message):
        read_csv_text(CANONICAL_TABLE.replace(old, new))


def test_ambiguous_long_rows_are_rejected(read_csv_text):
    with pytest.raises(OctdrError, match=r"Row 3.* RNFL SI is given twice for one scan"):
        read_csv_text("patient_id,diagnosis,layer,sector,value\n1,PDR,RNFL,SI,30\n1,PDR,RNFL,SI,31\n")
    with pytest.raises(OctdrError, match="row 2 and row 3 are of scan 1, but their clinical data differ"):
        read_csv_text("scan_id,age,layer,sector,value\n1,60,RNFL,SI,30\n1,,RNFL,NI,31\n")
    with pytest.raises(OctdrError, match="Add a column scan_id"):
        read_csv_text("diagnosis,layer,sector,value\nPDR,RNFL,SI,30\n")


def test_coded_sex_icdr_grades_study_ids_and_custom_layers_are_read(read_csv_text):
    scans = read_csv_text("study_id,ICDR,sex,Choroid_CS_um\na,2,1,250\na,4,1,240\nb,0,2,300\nc,3,,310\n")
    assert scans.measures == (OutcomeMeasure("Choroid", "CS", "um"),)
    assert scans.get_text_column("patient_id").tolist() == list("aabc")
    assert count_available_groups(scans) == {"no DR": 1, "NPDR": 2, "PDR": 1}
    np.testing.assert_equal(scans.get_numeric_column("sex"), [0, 0, 1, np.nan])


def test_groups_by_severity_or_by_any_column(read_csv_text):
    text = "diagnosis,DME,sex,RNFL_SI_um\nmild NPDR,+,F,30\nNPDR,-,M,31\n"
    text += "severe NPDR,-,f,33\nMild npdr,+,male,36\n"
    assert run_study(read_csv_text(text), Design(("mild NPDR", "severe NPDR"))).demographics.scan_counts == (
        2,
        1,
    )
    assert run_study(read_csv_text(text), Design(("NPDR", "severe NPDR"))).demographics.scan_counts == (3, 1)
    assert run_study(read_csv_text(text, "dme"), Design(("-", "+"))).results[0].welch.value == 1
    by_sex = run_study(read_csv_text(text, "Sex"), Design(("F", "M")))
    assert (by_sex.results[0].welch.value, by_sex.cohort.covariates) == (2, ())
    assert read_csv_text(text).group_columns == ("diagnosis", "severity", "DME", "sex")
    with pytest.raises(OctdrError, match=r"No scan has the diagnosis 'PDR'. There is only NPDR \(4\)"):
        run_study(read_csv_text(text))


def test_every_excluded_scan_has_a_reason(read_csv_text):
    text = """patient_id,diagnosis,quality,model,RNFL_SI_um
1,NPDR,good,a,30
9,mild NPDR,caution,a,31
2,PDR,good,b,35
3,PDR,good,a,36
4,PDR,Unusable,a,99
,,unusable,,
5,PDR,good,a,
,PDR,good,a,37
6,no DR,good,a,29
"""
    analysis = run_study(read_csv_text(text))
    assert analysis.cohort.exclusion_reasons.tolist() == [
        *[""] * 4,
        *["failed the quality check"] * 2,
        "no sector was measured",
        "no patient id, so it may be a fellow eye",
        "diagnosis is no DR",
    ]
    assert analysis.results[0].welch.value == 5
    for expected in (
        "5 of 9 scans excluded: failed the quality check (2)",
        "Counted as NPDR: mild NPDR (1)",
        "mix segmentation models",
        "in NPDR, a (2); in PDR, b (1)",
        "advises caution (1 NPDR)",
        "No scan has a recorded diabetes duration",
        "There is no matched pair",
    ):
        assert expected in " ".join(analysis.notices)
    assert run_study(read_csv_text(text), Design(good_only=True, model="a")).demographics.scan_counts == (
        1,
        1,
    )


def test_decimal_sex_codes_participant_ids_and_custom_layer_case_are_read(read_csv_text):
    scans = read_csv_text(
        "Participant,diagnosis,sex,GCC_SI_um\na,PDR,1.0,90\nb,PDR,0.0,91\nc,PDR,,92\nd,PDR,1,93\n"
    )
    np.testing.assert_equal(scans.get_numeric_column("sex"), [1, 0, np.nan, 1])
    assert (scans.measures[0].layer, scans.get_text_column("patient_id").tolist()) == ("GCC", list("abcd"))


def test_similar_ids_are_rejected_unless_sex_differs(read_csv_text):
    text = "patient_id,diagnosis,sex,RNFL_SI_um\nP7,NPDR,F,30\np7,PDR,{},31\n"
    assert run_study(read_csv_text(text.format("M"))).demographics.shared_patient_count == 0
    for sex in ("F", ""):
        with pytest.raises(OctdrError, match="row 2 and row 3 differ only in case or leading zeros"):
            run_study(read_csv_text(text.format(sex)))


@pytest.mark.parametrize(
    ("headings", "first", "second", "repeated"),
    [
        ("scan_id,Fluid_CS_nl", "1,0", "2,4", True),
        ("RNFL_SI_um,RNFL_NI_um,RNFL_TI_um", "30,31,32", "33,34,35", True),
        ("Fluid_CS_nl,Fluid_NI_nl,Fluid_TI_nl", "0,0,1", "0,0,4", False),
    ],
)
def test_duplicate_row_counts_once(read_csv_text, headings, first, second, repeated):
    analysis = run_study(read_csv_text(f"diagnosis,{headings}\nNPDR,{first}\nPDR,{second}\nNPDR,{first}\n"))
    assert analysis.cohort.exclusion_reasons.tolist() == ["", "", "repeats an earlier row" * repeated]


def test_central_subfield_is_excluded_only_for_single_layers(read_csv_text):
    scans = read_csv_text(
        "diagnosis,Retina_CS_um,RNFL_CS_um,RNFL_SI_um,HRF_CS_nl\nNPDR,250,9,30,1\nPDR,260,8,31,2\n"
    )

    def list_tested_measures(**options):
        return [f"{r.measure.layer} {r.measure.sector}" for r in run_study(scans, Design(**options)).results]

    assert list_tested_measures() == ["Retina CS", "RNFL SI", "HRF CS"]
    assert list_tested_measures(central_subfield=True, layers=("rnfl",)) == ["RNFL CS", "RNFL SI"]
