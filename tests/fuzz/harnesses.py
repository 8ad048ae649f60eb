"""One harness for each of the project's parsers: a writer of valid input, and the call that reads it."""

import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate

from octdr_desktop import readers
from octdr_desktop.cohort.statistics.from_table import read_table
from octdr_desktop.domain import Eye
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.dr_score import model as dr_model
from octdr_desktop.library import Library, restore_backup
from octdr_desktop.library.clinical import (
    AcuityScale,
    SheetOptions,
    acuity,
    cell_parsers,
    column_mapping,
    date_range,
    preview_sheet,
)
from octdr_desktop.library.clinical.diagnoses import parse_diagnoses
from octdr_desktop.library.clinical.treatments import parse_treatments
from octdr_desktop.library.importing import zip_archives
from octdr_desktop.pacs import settings as pacs
from octdr_desktop.readers import tables
from octdr_desktop.readers.dicom import jpeg
from octdr_desktop.readers.source import translate_read_errors
from octdr_desktop.segmentation import bundle, runtime
from octdr_desktop.study.journal import open_journal
from octdr_desktop.training.labelled_data import read_labelled_directory
from octdr_desktop.training.segmentation.recipe import SegmentationRecipe
from tests.fuzz.mutation import apply_edits
from tests.support import export_writers as writers
from tests.support import native_writers
from tests.support.labelled_data import write_labelled_directory

PIXELS = writers.make_noise_volume((3, 96, 24))
SPACING_UM = (20, 250, 120)
TODAY = date(2025, 6, 1)
IMAGE_OPTIONS = readers.ReadOptions(Eye.OD, 3.9, 11.7, 47, readers.SliceOrder.SUPERIOR_FIRST)
RESULT_COLUMNS = [("scan_pixels", "header"), *(("results", name) for name in ("summary", "settings", "dr"))]
TASK = SimpleNamespace(source=SimpleNamespace(label="scan.dcm"), pseudonym=None)
RECORD = '{"eye": "OD", "dr_score": 0.25}'
CLINICAL_ROWS = [
    ["MRN", "Name", "DOB", "Sex", "Visit date", "Eye", "Diagnosis", "VA", "HbA1c (%)", "Diabetes duration"],
    ["00123", "Müller, Zoë", "12/04/1967", "F", "25/03/2024", "OS", "mild NPDR", "20/40", 7.5, "12 yrs"],
    ["7", "Lee", date(1950, 1, 31), "M", "2024-03-14", "OD", "PDR", "6/9", 8, 3],
]


def mutate_content(file, edits):
    file.write_bytes(apply_edits(file.read_bytes(), edits))


def mutate_name(file, edits):
    name = apply_edits(file.stem.encode(), edits).decode(errors="replace").replace("/", "")
    with suppress(OSError, ValueError):  # The mutated name is not a valid file name.
        file.rename(file.with_name(name + file.suffix))


@dataclass(frozen=True)
class Harness:
    write: Callable[[Path], object]
    read: Callable[[Path], object]
    file_pattern: str = "**/*"
    """Selects the files that may be mutated."""
    mutate: Callable[[Path, list], None] = mutate_content


def read_exports(directory, options=readers.ReadOptions()):  # noqa: B008 - it is immutable.
    discovery = readers.discover([directory], options)
    for source in discovery.sources:
        source.load()
    for error in discovery.failed:
        raise error


def write_img(directory):
    writers.write_img(directory, np.zeros((5, 1024, 1024), np.uint8))


def write_jpeg_dicom(directory):
    dataset = writers.make_standard_dataset(PIXELS, spacing_um=SPACING_UM)
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    dataset.PixelData = encapsulate([writers.encode_image(bscan, "JPEG") for bscan in PIXELS])
    writers.save_dicom(directory / "scan.dcm", dataset)


def write_frames(directory):
    frame = writers.encode_image(PIXELS[0])
    (directory / "plain").write_bytes(frame)
    (directory / "scrambled").write_bytes(writers.scramble_frame(frame))


def read_frames(directory):
    for file in directory.iterdir():
        with translate_read_errors(file):
            assert jpeg.decode_jpeg2000(jpeg.unscramble(file.read_bytes()), PIXELS[0].shape).shape == (96, 24)


def write_archive(directory):
    with zipfile.ZipFile(directory / "exports.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("P1 20240325/a_cube_z.img", "P1 20240325/a_cube_raw.img", "b/1.dcm", "b/2.dcm"):
            archive.writestr(name, b"content " * 20)


def read_archive(directory):
    for number, member_group in enumerate(zip_archives.list_member_groups(directory / "exports.zip")[0]):
        (scratch := directory / str(number)).mkdir()
        zip_archives.extract_members(directory / "exports.zip", member_group, scratch, lambda: None)


def write_csv(directory):
    (directory / "clinic.csv").write_text(
        "\n".join(";".join(map(str, row)) for row in CLINICAL_ROWS), "utf-8"
    )


def write_workbook(directory):
    import openpyxl

    workbook = openpyxl.Workbook()
    for row in CLINICAL_ROWS:
        workbook.active.append(row)
    workbook.active.merge_cells("A3:A4")
    workbook.save(directory / "whole.xlsx")
    # Remove the parts that the reader ignores, so that edits hit the parsed ones.
    with (
        zipfile.ZipFile(directory / "whole.xlsx") as full_archive,
        zipfile.ZipFile(directory / "clinic.xlsx", "w") as minimal_archive,
    ):
        for name in full_archive.namelist():
            if "theme" not in name and "docProps" not in name:
                minimal_archive.writestr(name, full_archive.read(name))
    (directory / "whole.xlsx").unlink()


def read_any_sheet(directory):
    sheet = tables.read_sheet(next(directory.iterdir()), CLINICAL_ROWS[0])
    assert all(len(row.cells) == len(sheet.columns) for row in sheet.rows)


def write_sector_tables(directory):
    start = "patient_id,eye,diagnosis,age,sex,logmar,"
    for name, columns, values in (
        ("wide", "Retina_CS_um,GCL_IPL_SI_um,Fluid_CS_nl", "300,80.5,0"),
        ("long", "layer,sector,value", "RNFL,SI,30"),
    ):
        rows = [start + columns, f"1,OD,NPDR,60,F,0.1,{values}", f"2,OS,PDR,55,M,0.3,{values}"]
        (directory / f"{name}.csv").write_text("\n".join(rows))


def write_library(directory):
    with zipfile.ZipFile(Path(__file__).parents[1] / "library" / "format_1.zip") as archive:
        archive.extractall(directory / "library")


def write_current_library(directory):
    from tests.support.library_builder import add_scan

    with Library.open(directory / "library") as library:
        add_scan(library)


def read_library(directory):
    with Library.open(directory / "library", create=False) as library:
        for row in library.search():
            library.load_analysis(row.scan_id)


def mutate_stored_json(columns, database, edits):
    """Mutate the JSON in one column, which random edits of the database file seldom reach."""
    table, column = columns[zlib.crc32(repr(edits).encode()) % len(columns)]
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.create_function(
            "mutate", 1, lambda text: apply_edits(text.encode(), edits).decode("latin-1")
        )
        connection.execute(f"UPDATE {table} SET {column} = mutate({column})")


def write_pacs_settings(directory):
    receiving = pacs.ReceiverSettings(senders=(pacs.AllowedSender("CIRRUS", "127.0.0.1"),))
    archives = (pacs.ArchiveSettings("FORUM", "localhost"),)
    with Library.open(directory / "library") as library:
        pacs.save_settings(library, pacs.PacsSettings(receiver=receiving, archives=archives))


def read_pacs_settings(directory):
    with Library.open(directory / "library", create=False) as library:
        pacs.load_settings(library).receiver.get_allowed_ae_titles("127.0.0.1")


def write_journal(directory):
    with open_journal(directory / "study.csv") as journal:
        journal.store_record(TASK, "stamp", RECORD)


def read_journal(directory):
    with open_journal(directory / "study.csv") as journal:
        assert journal.find_record(TASK, "stamp") in (RECORD, None)
        journal.store_record(TASK, "later", RECORD)


def write_clinical_sheet(directory):
    write_library(directory)
    write_csv(directory)
    Library.open(directory / "library").close()


def read_clinical_sheet(directory):
    with Library.open(directory / "library") as library:
        preview_sheet(library, directory / "clinic.csv", SheetOptions(keep_all=True))


def make_cell_harness(samples, *parsers):
    """Return a harness that passes each of the `|`-separated `samples` to all `parsers`."""

    def write_samples(directory):
        for number, sample in enumerate(samples.split("|")):
            (directory / str(number)).write_text(sample, "utf-8")

    def parse_samples(directory):
        for file in directory.iterdir():
            for parse in parsers:
                with suppress(OctdrError):
                    value = parse(tables.cell_grids.normalize_cell_text(file.read_text("utf-8", "replace")))
                    assert not isinstance(value, float) or np.isfinite(value)

    return Harness(write_samples, parse_samples)


def make_directory_copier(source):
    return partial(shutil.copytree, source, ignore=shutil.ignore_patterns("*.md"), dirs_exist_ok=True)


def make_native_harness(write, name, *arguments, **details):
    """The volume is small, so that most edits hit a header."""
    return Harness(
        lambda directory: write(directory / name, PIXELS[:, :8, :8], *arguments, (20, 500, 900), **details),
        partial(read_exports, options=readers.ReadOptions(order=readers.SliceOrder.SUPERIOR_FIRST)),
    )


SURFACES_PX = np.full((2, 3, 8), 4.0)
HARNESSES = {
    "vol": make_native_harness(native_writers.write_vol, "a.vol", "OD", surfaces_px=SURFACES_PX),
    "e2e": make_native_harness(
        native_writers.write_single_e2e, "a.e2e", "OD", surfaces_px=SURFACES_PX, fundus=PIXELS[0, :8]
    ),
    "fda": make_native_harness(
        native_writers.write_topcon,
        "a.fda",
        "OD",
        surfaces_px=SURFACES_PX,
        fundus=np.zeros((32, 32, 3), np.uint8),
    ),
    "fds": make_native_harness(native_writers.write_topcon, "a.fds", "OD", thumbnail=PIXELS[0]),
    "nifti": make_native_harness(native_writers.write_foreign_nifti, "a.nii"),
    "nifti-gzip": make_native_harness(native_writers.write_foreign_nifti, "a.nii.gz"),
    "metaimage": make_native_harness(native_writers.write_metaimage, "a.mhd", is_compressed=True),
    "tiff-stack": make_native_harness(native_writers.write_tiff_stack, "a.tif"),
    "img-name": Harness(write_img, read_exports, mutate=mutate_name),
    "img-payload": Harness(write_img, read_exports),
    "dicom": Harness(
        lambda directory: writers.write_dicom(directory / "scan.dcm", PIXELS, spacing_um=SPACING_UM),
        read_exports,
    ),
    "dicom-jpeg": Harness(write_jpeg_dicom, read_exports),
    "zeiss-export": Harness(
        lambda directory: writers.write_zeiss_export(
            directory / "scan.dcm", PIXELS, protocol="Macular Cube", spacing_um=SPACING_UM
        ),
        read_exports,
    ),
    "zeiss-raw": Harness(
        lambda directory: writers.write_zeiss_raw(directory / "scan.dcm", PIXELS, spacing_um=SPACING_UM),
        read_exports,
    ),
    "zeiss-frames": Harness(write_frames, read_frames),
    "heidelberg": Harness(
        partial(writers.write_heidelberg, pixels=PIXELS, spacing_um=SPACING_UM, zones_um={"C0": 280}),
        read_exports,
        "*.xml",
    ),
    "images": Harness(
        lambda directory: [
            writers.write_images(directory / kind, PIXELS, "{}." + kind)
            for kind in ("png", "tif", "jpg", "bmp")
        ],
        partial(read_exports, options=IMAGE_OPTIONS),
    ),
    "image-names": Harness(
        partial(writers.write_images, pixels=PIXELS),
        partial(read_exports, options=IMAGE_OPTIONS),
        mutate=mutate_name,
    ),
    "archive": Harness(write_archive, read_archive),
    "csv": Harness(write_csv, read_any_sheet),
    "workbook": Harness(write_workbook, read_any_sheet),
    "dates": make_cell_harness(
        "2024-03-14|14/03/24 9:05 pm|14th March 2024|Mar 14, 2024|45365.5|20240314",
        lambda text: tables.parse_date(
            text, tables.infer_date_order([text, "2024-03-04"], None, True), TODAY
        ),
    ),
    "numbers": make_cell_harness(
        "-7.5|1,5e3|1 234,5|1.234.567", tables.parse_number, tables.is_missing, tables.tokenize
    ),
    "acuity": make_cell_harness(
        "20/40-2|6/9|0.3|CF 1m|75 letters|0,5",
        *(partial(acuity.parse_logmar, scale=scale) for scale in (None, *AcuityScale)),
    ),
    "findings": make_cell_harness(
        "R2M1|mild NPDR 2|laser; Eylea 2 mg #3 OD|E11.3311, CI-DME OS|"
        "58 mmol/mol|2y 6m|03/2010|Right eye (OD)",
        cell_parsers.parse_grade,
        parse_diagnoses,
        parse_treatments,
        partial(cell_parsers.parse_hba1c_percent, unit=None),
        cell_parsers.parse_sex,
        cell_parsers.parse_eyes,
        date_range.parse_years,
        partial(date_range.parse_date_range, order=None, today=TODAY),
        column_mapping.parse_heading,
    ),
    "clinical-sheet": Harness(write_clinical_sheet, read_clinical_sheet, "*.csv"),
    "sector-table": Harness(
        write_sector_tables, lambda directory: list(map(read_table, directory.iterdir()))
    ),
    "result-file": Harness(write_current_library, read_library, "**/*.npz"),
    "result-records": Harness(
        write_library, read_library, "**/library.db", partial(mutate_stored_json, RESULT_COLUMNS)
    ),
    "pacs-settings": Harness(
        write_pacs_settings,
        read_pacs_settings,
        "**/library.db",
        partial(mutate_stored_json, [("settings", "value")]),
    ),
    "study-journal": Harness(write_journal, read_journal),
    "study-records": Harness(
        write_journal, read_journal, mutate=partial(mutate_stored_json, [("results", "record")])
    ),
    "backup": Harness(
        write_library,
        lambda directory: restore_backup(directory / "library", directory / "restored"),
        "**/*.db",
    ),
    "labelled-directory": Harness(
        partial(write_labelled_directory, subject_count=1), read_labelled_directory
    ),
    "segmentation-model": Harness(
        make_directory_copier(bundle.SHIPPED_MODEL_DIRECTORY),
        lambda directory: runtime.OnnxNetwork(
            bundle.ModelBundle.load(directory).directory / bundle.NETWORK_FILE
        ),
        "[mn]*",
    ),
    "dr-model": Harness(make_directory_copier(dr_model.SHIPPED_DIRECTORY), dr_model.DrModel.load),
    "recipe": Harness(
        make_directory_copier(bundle.SHIPPED_MODEL_DIRECTORY),
        lambda directory: SegmentationRecipe.load(directory / "recipe.toml"),
        "recipe.toml",
    ),
}
