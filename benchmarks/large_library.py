"""Builds a large library for the benchmarks, with the records that years of use leave behind.

Each patient has both eyes scanned at two visits, with an import path, findings, treatments, sign-offs,
reports and audit entries. The stored files of these scans do not exist, and their results are copies of a few
templates.
"""

import json
import random
import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta
from importlib import resources

from octdr_desktop.domain import Eye, Identity, Sex
from octdr_desktop.library import Library, migrations
from octdr_desktop.library.identity import normalize_name, tokenize_name
from tests.support.library_builder import add_scan

SCANS_PER_PATIENT = 4
_DRY_TEMPLATE_COUNT, _TEMPLATE_COUNT = 4, 8
_SYLLABLES = ["al", "ber", "cho", "dí", "en", "fa", "gü", "han", "is", "jo", "ka", "lu", "mor", "nez"]
_INJECTION = json.dumps([["injection", "aflibercept"]])

# `bulk` has one row per scan, in the order of import. The ids of the scans and their analyses are equal.
_FILL_SQL = """
INSERT INTO scans SELECT scan_id, patient_key, visit_id, eye, acquired, 'CIRRUS HD-OCT 5000',
    'Macular Cube 512x128', 'cube', scan_id, reviewed FROM bulk;
INSERT INTO files SELECT file || suffix.value, hex(randomblob(32)), 1
    FROM bulk, json_each('[".pixels", ".npz"]') suffix ORDER BY 1;
INSERT INTO scan_pixels SELECT b.scan_id, b.file || '.pixels', header, b.source
    FROM bulk b CROSS JOIN scan_pixels t ON t.scan_id = template_id;
INSERT INTO origins SELECT hex(randomblob(32)), hex(randomblob(32)), scan_id, 1 FROM bulk ORDER BY 1;
INSERT INTO analyses SELECT b.scan_id, b.scan_id, NULL, 0, model, method, placement, b.quality, b.central_um,
    b.fluid_nl, b.dr_score, dr_model FROM bulk b CROSS JOIN analyses ON analysis_id = template_id;
INSERT INTO sign_offs SELECT scan_id, 'Dr Okafor', acquired || '+00:00' FROM bulk WHERE reviewed;
INSERT INTO files SELECT file || '.pdf', hex(randomblob(32)), 1
    FROM bulk WHERE reviewed AND eye = 'OD' ORDER BY 1;
INSERT INTO reports SELECT scan_id, scan_id, scan_id, file || '.pdf', acquired || '+00:00', 'clinic'
    FROM bulk WHERE reviewed AND eye = 'OD';
INSERT INTO report_scans SELECT scan_id, report_id FROM reports;
INSERT INTO audit (at, user, action, patient_key, scan_id, detail)
    SELECT acquired || '+00:00', 'clinic', action.value, patient_key, scan_id, CASE action.value
        WHEN 'import' THEN '' WHEN 'make report' THEN 'report ' || scan_id
        WHEN 'edit visit' THEN date(acquired) || ': ' || eye || ' diagnosis – → NPDR, logmar – → 0.3'
        ELSE 'analysis ' || scan_id || ', signed off by Dr Okafor' END
    FROM bulk CROSS JOIN json_each('["import", "edit visit", "mark reviewed", "make report"]') action
    WHERE action.key < 2 OR (reviewed AND (action.key = 2 OR eye = 'OD'));
CREATE TEMP TABLE template_figures AS SELECT * FROM figures;
CREATE TEMP TABLE template_results AS SELECT * FROM results;
INSERT INTO figures SELECT scan_id, figures
    FROM bulk CROSS JOIN template_figures ON analysis_id = template_id;
INSERT INTO results SELECT scan_id, b.file || '.npz', created, author, program, device, settings, summary, dr
    FROM bulk b CROSS JOIN template_results ON analysis_id = template_id;
"""


def open_large_library(directory, scan_count):
    """Open the library in `directory`. If it is empty, fill it with about `scan_count` scans."""
    with Library.open(directory) as library:
        is_empty = not library.scans.count_scans()
        for index in range(_TEMPLATE_COUNT if is_empty else 0):
            disease = {} if index < _DRY_TEMPLATE_COUNT else {"oedema_um": 30 * index, "cysts": 4, "hrf": 8}
            add_scan(library, f"template {index}", seed=index, dr_score=0.1 * index, **disease)
    if is_empty:
        with closing(_connect_without_journal(library.db.path)) as connection, connection:
            _insert_patients(connection, scan_count // SCANS_PER_PATIENT)
            connection.executescript(_FILL_SQL)
    return Library.open(directory)


def write_format_1_copy(library, directory):
    """Write the library's records in the format of octdr 0.1.0, without the tables that no migration
    reads.
    """
    directory.mkdir()
    with closing(_connect_without_journal(directory / library.db.path.name)) as connection:
        connection.executescript(resources.read_text(migrations, "format_1.sql"))
        connection.execute("ATTACH ? AS source", [str(library.db.path)])
        sql = "SELECT name FROM main.sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
        for table in {name for (name,) in connection.execute(sql)} - {"figures", "results", "settings"}:
            columns = ", ".join(row[1] for row in connection.execute(f"PRAGMA main.table_info({table})"))
            connection.execute(f"INSERT INTO main.{table} SELECT {columns} FROM source.{table}")
        connection.commit()
        connection.execute(f"PRAGMA application_id = {library.db.fetch_value('PRAGMA application_id')}")
        connection.execute("PRAGMA user_version = 1")
        connection.execute("PRAGMA main.journal_mode = WAL")


def _connect_without_journal(path):
    connection = sqlite3.connect(path)
    connection.executescript(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; "
        "PRAGMA cache_size = -262144; PRAGMA temp_store = MEMORY"
    )
    return connection


def _insert_patients(connection, patient_count):
    """Insert the patients with their visits and findings, and list their scans in the table `bulk`."""
    rng, patients, visits = random.Random(0), [], []
    first_visit_days = sorted(rng.randrange(2500) for _ in range(patient_count))
    patient_ids = rng.sample(range(1_000_000, 9_999_999), patient_count)
    for key, (day, patient_id) in enumerate(
        zip(first_visit_days, patient_ids, strict=True), _TEMPLATE_COUNT + 1
    ):
        name = ", ".join("".join(rng.choices(_SYLLABLES, k=count)).title() for count in (3, 2))
        birth_date = date(1935, 1, 1) + timedelta(rng.randrange(50 * 365))
        identity = Identity(str(patient_id), name, birth_date, rng.choice(list(Sex)))
        patients.append((key, identity, birth_date + timedelta(rng.randrange(10 * 365, 30 * 365))))
        first_time = datetime(2016, 1, 1, 9) + timedelta(day, rng.randrange(28800))
        diagnosis = rng.choice(["no DR", "NPDR", "PDR"])
        for timestamp in (first_time, first_time + timedelta(rng.randrange(30, 400))):
            visits.append((timestamp, key, patient_id, diagnosis))
    connection.executemany(
        "INSERT INTO patients VALUES (?, ?, ?, ?, ?, ?, ?, NULL, 0, ?2, ?, ?)",
        (
            (
                *(key, identity.patient_id, f"S{rng.getrandbits(24):06X}{key:X}", identity.name),
                *(str(identity.birth_date), identity.sex, str(onset), normalize_name(identity.name)),
                " ".join(tokenize_name(f"{identity.patient_id} {identity.name} {identity.birth_date}")),
            )
            for key, identity, onset in patients
        ),
    )
    _insert_visits(connection, sorted(visits), rng)


def _insert_visits(connection, visits, rng):
    connection.execute(
        "CREATE TEMP TABLE bulk (scan_id INTEGER PRIMARY KEY, patient_key, visit_id, eye, acquired, "
        "reviewed, "
        "template_id, file, source, quality, central_um, fluid_nl, dr_score)"
    )
    scan_id = _TEMPLATE_COUNT
    for visit_id, (timestamp, key, patient_id, diagnosis) in enumerate(visits, _TEMPLATE_COUNT + 1):
        acquired, is_dry = timestamp.isoformat(), diagnosis == "no DR"
        visit = visit_id, key, acquired[:10], round(rng.uniform(5, 12), 1)
        connection.execute("INSERT INTO visits VALUES (?, ?, ?, ?)", visit)
        for eye in Eye:
            scan_id += 1
            is_treated = not is_dry and rng.random() < 0.4
            connection.execute(
                "INSERT INTO visit_eyes (visit_id, eye, diagnosis, logmar, treatments, plan) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                (visit_id, eye, diagnosis, round(rng.random(), 2))
                + ((_INJECTION, "Review in 4 weeks") if is_treated else ("[]", "")),
            )
            template_id = 1 + rng.randrange(_DRY_TEMPLATE_COUNT) + (0 if is_dry else _DRY_TEMPLATE_COUNT)
            source = (
                f"/srv/clinic/exports/{acquired[:10]}/P{patient_id}_Macular Cube 512x128_{eye}_cube_z.img"
            )
            connection.execute(
                "INSERT INTO bulk VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    *(scan_id, key, visit_id, eye, acquired, rng.random() < 0.5, template_id),
                    *(f"{rng.getrandbits(96):024x}", source, "good" if rng.random() < 0.9 else "caution"),
                    *(rng.uniform(200, 600), 0.0 if is_dry else rng.uniform(0, 300)),
                    rng.random() if rng.random() < 0.95 else None,
                ),
            )
