"""Sorted lists equal a plain sort, and routine queries do not read the whole library."""

import itertools
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest

from octdr_desktop.domain import Eye
from octdr_desktop.domain.errors import CancelledError
from octdr_desktop.library import AuditAction, Library, ScanQuery, SortKey
from octdr_desktop.library.review_queue import ReviewQueue
from tests.support.library_builder import add_bulk_scans

SCAN_COUNT = 600
_SORT_VALUES = {
    SortKey.NAME: "folded_name",
    SortKey.PATIENT_ID: "patient_id",
    SortKey.AGE: "age_years",
    SortKey.EYE: "eye",
    SortKey.DIAGNOSIS: "nullif(instr('no DR,NPDR,,PDR', iif(diagnosis = 'PDR', ',PDR', diagnosis)), 0)",
    SortKey.CENTRAL: "central_um",
    SortKey.FLUID: "fluid_nl",
    SortKey.DR_SCORE: "dr_score",
    SortKey.QUALITY: "instr('good,caution,unusable', quality)",
    SortKey.REVIEWED: "reviewed",
}


@pytest.fixture(scope="module")
def large_library(tmp_path_factory):
    with Library.open(tmp_path_factory.mktemp("large")) as library:
        add_bulk_scans(library, SCAN_COUNT)
        with library.transaction():
            for sql in (
                "UPDATE patients SET folded_name = nullif(substr(folded_name, 1, 2), 'al')",
                "UPDATE patients SET birth_date = NULL WHERE patient_key % 7 = 0",
                "UPDATE analyses SET fluid_nl = 0, quality = 'caution' WHERE analysis_id % 3 = 0",
                "UPDATE analyses SET dr_score = 1 - analysis_id * 1e-16 WHERE analysis_id % 5 = 0",
                "UPDATE analyses SET (central_um, fluid_nl, dr_score, quality) = (NULL, NULL, NULL, "
                "'unusable') "
                "WHERE analysis_id % 41 = 0",
                "INSERT INTO audit (at, user, action, patient_key, scan_id, detail) "
                "SELECT acquired, 'user', 'import', patient_key, scan_id, '' FROM scans",
            ):
                library.db.execute(sql)
        yield library


@contextmanager
def limit_steps(library, max_step_count):
    """Interrupt the block if its statements take more virtual machine steps."""
    step_counter = itertools.count()
    with library.transaction() as connection:
        connection.set_progress_handler(lambda: next(step_counter) > max_step_count, 1)
        try:
            yield
        finally:
            connection.set_progress_handler(None, 0)


@pytest.mark.parametrize("sort", _SORT_VALUES)
def test_pages_and_whole_lists_equal_a_plain_sort(large_library, sort):
    is_continuous = sort in (SortKey.AGE, SortKey.CENTRAL, SortKey.FLUID, SortKey.DR_SCORE)
    for descending, direction in ((False, "ASC"), (True, "DESC")):
        for filters in (
            ScanQuery(),
            ScanQuery(eye=Eye.OS, central_um=(300, None)),
            ScanQuery("mor"),
            ScanQuery("?!"),
        ):
            query = replace(filters, sort=sort, descending=descending)
            condition, parameters = query.build_where_clause()
            expected = large_library.db.fetch_column(
                f"SELECT scan_id FROM scan_rows WHERE {condition} ORDER BY {_SORT_VALUES[sort]} {direction} "
                f"NULLS LAST, {'' if is_continuous else 'acquired DESC,'} scan_id",
                parameters,
            )
            assert large_library.scans.search_ids(query) == expected
            for offset in (0, 10, 190, SCAN_COUNT - 30):
                assert large_library.scans.search_ids(query, 25, offset) == expected[offset : offset + 25]


@pytest.mark.parametrize("sort", sorted(set(SortKey) - {SortKey.AGE, SortKey.QUALITY}))
def test_first_page_does_not_read_every_scan(large_library, sort):
    with limit_steps(large_library, 2 * SCAN_COUNT):
        assert len(large_library.scans.search_ids(ScanQuery(sort=sort), 2)) == 2


def test_lookups_do_not_read_every_scan(large_library):
    with limit_steps(large_library, 2 * SCAN_COUNT):
        assert not large_library.audit.has_action(5, AuditAction.SEND_DICOM)
        assert not large_library.reanalysis.has_outdated_results()


def test_cached_worklist_equals_a_new_one_after_edits(large_library):
    queue, one_patient = ReviewQueue(large_library), ScanQuery(patient_key=9)
    first, second, *_, last = queue.list_entries()
    with suppress(CancelledError), large_library.transaction():  # Rolls back the shared library.
        large_library.sign_offs.sign_off_scan(first.scan_id)
        assert queue.find_next_scan_id(first.scan_id) == second.scan_id
        large_library.editing.merge_patients(9, last.patient_key, prefer_target=True)
        for query in (one_patient, ScanQuery()):
            assert queue.list_entries(query) == ReviewQueue(large_library).list_entries(query) != []
        raise CancelledError
