"""No byte of a deleted patient remains in the database file, although the file is not rewritten."""

import random
import re
import sqlite3
import struct
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from octdr_desktop.domain import Identity
from octdr_desktop.library import Library
from octdr_desktop.library.database import Database
from octdr_desktop.library.erasure import purge
from octdr_desktop.library.erasure.unused_space import UnexpectedContentError, wipe_unused_space
from tests.support.importing import assert_library_consistent, read_directory_bytes


@pytest.fixture
def executed_sql(monkeypatch):
    statements, execute = [], Database.execute

    def record_and_execute(database, sql, parameters=()):
        statements.append(sql)
        execute(database, sql, parameters)

    monkeypatch.setattr(Database, "execute", record_and_execute)
    return statements


def add_edited_patients(library, patient_count=300):
    """Add and rename patients at random, which moves their rows between pages. Each name ends in
    `q<key>q`.
    """
    rng = random.Random(0)
    with library.transaction() as connection:
        for key in range(1, patient_count + 1):
            connection.execute(
                "INSERT INTO patients (patient_id, study_id, loose_id, search_text) VALUES (?1, ?1, ?1, '')",
                [key],
            )
            for edited_key in (key, *rng.choices(range(1, key + 1), k=5)):
                name = f"{rng.randbytes(rng.randrange(3, 60)).hex()}-q{edited_key}q"
                library.db.update("patients", edited_key, name=name, folded_name=name, search_text=name)


def add_stale_copies(path, text):
    """Write `text` before the cells of every b-tree page. SQLite leaves such copies too rarely for a test."""
    content = bytearray(path.read_bytes())
    for page_start in range(4096, len(content), 4096):
        page_type, _, cell_count, content_start = struct.unpack_from(">BHHH", content, page_start)
        if page_type and content_start > 12 + 2 * cell_count + len(text):
            content[page_start + content_start - len(text) : page_start + content_start] = text
    assert content.count(text) > 50
    path.write_bytes(content)


def find_stored_keys(library):
    return set(map(int, re.findall(rb"q(\d+)q", read_directory_bytes(library.directory))))


def test_copies_that_secure_delete_misses_are_wiped_without_vacuum(library, executed_sql):
    add_edited_patients(library)
    library.db.execute("DELETE FROM patients WHERE patient_key % 3 = 0")
    library.close()
    add_stale_copies(library.db.path, b"Quixote-q1q")
    with Library.open(library.directory) as library, Library.open(library.directory) as other:
        remaining_keys = {patient.key for patient in other.patients.list_patients()}  # Caches the pages.
        library.deletion.delete_patient(1)
        with other.transaction():
            other.db.execute("UPDATE patients SET sex = 'F'")
        assert find_stored_keys(library) == remaining_keys - {1}
        assert_library_consistent(library)
    assert "VACUUM" not in executed_sql


@pytest.mark.parametrize("note_length", [20, 9000], ids=["freeblock", "free page"])
def test_database_is_rewritten_after_an_edit_without_secure_delete(library, executed_sql, note_length):
    key = library.patients.add_patient(Identity("1", "Quixote, Dulcinea")).key
    with closing(sqlite3.connect(library.db.path, autocommit=True)) as connection:
        connection.executescript("PRAGMA secure_delete = OFF; CREATE TABLE notes (note)")
        connection.execute("INSERT INTO notes VALUES (?), ('')", ["Quixote " * note_length])
        connection.execute("DELETE FROM notes WHERE rowid = 1")
    library.deletion.delete_patient(key)
    assert b"quixote" not in read_directory_bytes(library.directory).lower()
    assert "VACUUM" in executed_sql


def test_page_with_a_damaged_header_is_not_written(tmp_path):
    path = tmp_path / "damaged.db"
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        connection.executescript("PRAGMA page_size = 4096; CREATE TABLE t AS SELECT 'a live row'")
    content = bytearray(path.read_bytes())
    content[4096 + 5 : 4096 + 7] = (4095).to_bytes(2)  # The start of the cell content area.
    path.write_bytes(content)
    with pytest.raises(UnexpectedContentError):
        wipe_unused_space(path)
    assert path.read_bytes() == content


def test_wipe_retains_the_locks_of_open_connections(library):
    library.deletion.delete_patient(library.patients.add_patient(Identity("1")).key)
    # A process that finds no other lock on closing deletes the write-ahead log.
    code = (
        "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('SELECT * FROM audit'); c.close()"
    )
    subprocess.run([sys.executable, "-c", code, library.db.path], check=True)
    assert Path(f"{library.db.path}-wal").exists()


def test_commit_between_checkpoint_and_lock_is_checkpointed_first(library, monkeypatch):
    truncate_log, wal_sizes, pending_ids = purge._truncate_log, [], ["2"]

    def truncate_log_and_commit(database):
        truncate_log(database)
        if pending_ids:
            library.patients.add_patient(Identity(pending_ids.pop()))

    monkeypatch.setattr(purge, "_truncate_log", truncate_log_and_commit)
    monkeypatch.setattr(
        purge, "wipe_unused_space", lambda path: wal_sizes.append(Path(f"{path}-wal").stat().st_size)
    )
    library.deletion.delete_patient(library.patients.add_patient(Identity("1")).key)
    assert wal_sizes == [0]


def test_patient_is_erased_from_a_library_of_the_first_release(tmp_path, executed_sql):
    with zipfile.ZipFile(Path(__file__).with_name("format_1.zip")) as archive:
        archive.extractall(tmp_path)
    with closing(sqlite3.connect(tmp_path / "library.db", autocommit=True)) as connection:
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(
            "INSERT INTO audit (at, user, action, patient_key, detail) "
            "VALUES ('2024-03-25', 'user', 'export report', 99, 'report 7 to /Müller family/to do/7.pdf')"
        )
    with Library.open(tmp_path) as library:
        patient = library.patients.find_patient("00123")
        library.deletion.delete_patient(patient.key)
        content = read_directory_bytes(tmp_path).lower()
        traces = ["müller", "muller", "1967-04-12", patient.study_id.lower(), "aflibercept"]
        assert [trace for trace in traces if trace.encode() in content] == []
        assert library.audit.list_audit_entries(99)[0].detail == "report 7 to /[erased] family/to do/7.pdf"
    assert "VACUUM" not in executed_sql
