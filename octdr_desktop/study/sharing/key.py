"""A study's key file: a CSV table of the pseudonyms, what each replaces, and each patient's date shift.

Pseudonyms and shifts are random, so nothing in the output determines them. Entries are found by `lookups`,
keyed hashes, so matching does not depend on the readable cells, which a spreadsheet may reformat.
"""

import csv
import hmac
import io
import secrets
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from octdr_desktop.domain import Identity
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.util.csv_output import CsvWriter
from octdr_desktop.util.files import PRIVATE_FILE_MODE, make_private_directory

DATE_SHIFT_RANGE_DAYS = range(-1826, -365)
"""One to five years back. A library rejects a scan with a future date."""
_SCAN_NUMBER_RANGE = range(10**8, 10**9)
_CODE_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
"""Without vowels or digits, so that a code is neither a word nor a number, and contains no clinic's id."""
_LOCK_TIMEOUT_SECONDS = 60


class EntryKind(StrEnum):
    SECRET = "secret"
    PATIENT = "patient"
    SCAN = "scan"
    LABEL = "label"


class KeyEntry(NamedTuple):
    """A row of the key file."""

    kind: str
    pseudonym: str
    date_shift_days: str = ""
    patient_id: str = ""
    name: str = ""
    birth_date: str = ""
    original: str = ""
    """The library's study id or scan id, the export's path, or the label."""
    lookups: str = ""
    """Separated by spaces."""
    checksum: str = ""


class PatientPseudonym(NamedTuple):
    patient_id: str
    date_shift: timedelta


class PseudonymKey:
    """Returns the pseudonyms of one study, and assigns missing ones. Create it with `open_key`."""

    def __init__(self, entries: Iterable[KeyEntry] = ()) -> None:
        """The first of `entries` is the secret. Without entries, the key is new."""
        self._entries = {entry.pseudonym: entry for entry in entries}
        self._secret = next(iter(self._entries), None) or f"K{secrets.token_hex(32)}"
        self._entries.setdefault(self._secret, KeyEntry(EntryKind.SECRET, self._secret))
        self._pseudonyms_by_lookup = {
            lookup: entry.pseudonym for entry in self._entries.values() for lookup in entry.lookups.split()
        }

    @property
    def fingerprint(self) -> str:
        """Equal in all output of this key. It reveals nothing about the key's content."""
        return self.compute_digest("fingerprint")[:16]

    def compute_digest(self, *values: object) -> str:
        """Return a hash of `values` that cannot be computed or tested without the key."""
        return hmac.new(self._secret.encode(), ascii(values).encode(), "sha256").hexdigest()

    def assign_library_patient(
        self, identity: Identity, study_id: str, current_study_ids: Container[str]
    ) -> PatientPseudonym:
        """Match by `study_id`, which survives a corrected id, or else as in an export or a rebuilt library.

        The pseudonym of another patient in `current_study_ids` is never reused, even if the clinic's id was.
        """
        record_lookup = self._compute_lookup("study id", study_id)
        identity_lookups = self._list_identity_lookups(identity)
        entry = self._find_entry([record_lookup])
        if entry is None and (match := self._find_entry(identity_lookups[:1])):
            entry = None if match.original in current_study_ids else match
        return self._store_patient(entry, identity, study_id, [record_lookup, *identity_lookups])

    def assign_export_patient(self, identity: Identity, export_label: str) -> PatientPseudonym:
        """Match by id, as `analyze --table` does. An export without an id is a patient of its own."""
        if identity.patient_id:
            lookups = self._list_identity_lookups(identity)
        else:
            lookups = [self._compute_lookup("export", export_label)]
        entry = self._find_entry(lookups)
        return self._store_patient(entry, identity, entry.original if entry else "", lookups)

    def assign_scan(self, patient: PatientPseudonym, original: str, *discriminators: str) -> int:
        """A scan that is moved to another patient gets a new number, which does not link their shifts."""
        lookup = self._compute_lookup("scan", patient.patient_id, original, *discriminators)
        entry = self._find_entry([lookup]) or self._entries[patient.patient_id]._replace(
            kind=EntryKind.SCAN,
            pseudonym=self._generate_pseudonym(lambda: str(secrets.choice(_SCAN_NUMBER_RANGE))),
            original=original,
            lookups="",
        )
        return int(self._store_entry(entry, [lookup]))

    def assign_label(self, scope: str, label: str) -> str:
        """Return the code for a text, such as an instrument's name or a category of the variable `scope`."""
        lookup = self._compute_lookup("label", scope, label)
        entry = self._find_entry([lookup]) or KeyEntry(
            EntryKind.LABEL,
            self._generate_pseudonym(lambda: f"L{_generate_code(5)}"),
            original=f"{scope}: {label}",
        )
        return self._store_entry(entry, [lookup])

    def list_entries(self) -> list[KeyEntry]:
        """Return the entries with their correct checksums."""
        return [
            entry._replace(checksum=self._compute_lookup(*entry[1:3], entry.lookups))
            for entry in self._entries.values()
        ]

    def _compute_lookup(self, *values: str | None) -> str:
        return f"H{self.compute_digest(*values)[:24]}"  # The letter makes Excel read it as text.

    def _list_identity_lookups(self, identity: Identity) -> list[str]:
        return [
            self._compute_lookup("id and birth date", identity.patient_id, str(identity.birth_date)),
            self._compute_lookup("id", identity.patient_id),
        ]

    def _find_entry(self, lookups: Iterable[str]) -> KeyEntry | None:
        pseudonyms = filter(None, map(self._pseudonyms_by_lookup.get, lookups))
        return next(map(self._entries.get, pseudonyms), None)

    def _generate_pseudonym(self, generate: Callable[[], str]) -> str:
        while (pseudonym := generate()) in self._entries:
            pass
        return pseudonym

    def _store_patient(
        self, entry: KeyEntry | None, identity: Identity, study_id: str, lookups: list[str]
    ) -> PatientPseudonym:
        entry = entry or KeyEntry(
            EntryKind.PATIENT,
            self._generate_pseudonym(lambda: f"P{_generate_code(9)}"),
            str(secrets.choice(DATE_SHIFT_RANGE_DAYS)),
        )
        entry = entry._replace(
            patient_id=identity.patient_id or "",
            name=identity.name or entry.name,
            birth_date=str(identity.birth_date or entry.birth_date),
            original=study_id,
        )
        return PatientPseudonym(self._store_entry(entry, lookups), timedelta(int(entry.date_shift_days)))

    def _store_entry(self, entry: KeyEntry, lookups: list[str]) -> str:
        """Add those of `lookups` that belong to no entry yet, and return the pseudonym."""
        new_lookups = [lookup for lookup in lookups if lookup not in self._pseudonyms_by_lookup]
        self._pseudonyms_by_lookup |= dict.fromkeys(new_lookups, entry.pseudonym)
        self._entries[entry.pseudonym] = entry._replace(lookups=" ".join(entry.lookups.split() + new_lookups))
        return entry.pseudonym


def _generate_code(length: int) -> str:
    return "".join(secrets.choice(_CODE_LETTERS) for _ in range(length))


def validate_key_path(key_path: Path, output_directory: Path | None) -> None:
    if key_path.suffix.lower() != ".csv" or key_path.is_dir():
        raise OctdrError("The key is a CSV file", "Specify a name that ends in .csv", key_path)
    if output_directory and key_path.resolve().is_relative_to(output_directory.resolve()):
        raise OctdrError(
            "The key identifies the patients, and would be inside the output directory",
            "Choose a location outside it",
            key_path,
        )


def describe_key(path: Path) -> str:
    """Call it before `open_key`. A mistyped path starts a new study, which the user must notice."""
    if path.exists():
        return f"The pseudonyms are those of {path}, which identifies the patients: never share it."
    return (
        f"{path} is a new key, with new pseudonyms and date shifts. It identifies the patients: never share "
        f"it. "
        "Keep it, and use it for all later output of this study."
    )


def get_lock_path(key_path: Path) -> Path:
    return key_path.with_name(f".{key_path.name}.lock")


@contextmanager
def open_key(path: Path) -> Iterator[PseudonymKey]:
    """Lock and yield the key in `path`, or a new one. It is saved if the block raises nothing."""
    from filelock import FileLock, Timeout

    make_private_directory(path.parent)
    try:
        with FileLock(get_lock_path(path), _LOCK_TIMEOUT_SECONDS, mode=PRIVATE_FILE_MODE):
            key = _read_key(path) if path.exists() else PseudonymKey()
            yield key
            # A path may hold lone surrogates, which UTF-8 cannot encode.
            rows = (
                [cell.encode(errors="backslashreplace").decode() for cell in entry]
                for entry in key.list_entries()
            )
            cells = ([*row[:2], int(row[2]) if row[2] else None, *row[3:]] for row in rows)
            CsvWriter(has_byte_order_mark=True).write_file(path, chain([KeyEntry._fields], cells))
    except Timeout as error:
        raise OctdrError("Another export is using this key", "Wait for it to end", path) from error


def _read_key(path: Path) -> PseudonymKey:
    remedy = "Specify the study's key or a backup of it; for a new study, a file that does not exist yet"
    try:
        text = path.read_text("utf-8-sig", "replace")
        header, *rows = filter(any, csv.reader(io.StringIO(text)))
        entries = sorted(map(KeyEntry._make, rows), key=lambda entry: entry.kind != EntryKind.SECRET)
    except csv.Error, TypeError, ValueError:
        header, entries = [], []
    if tuple(header) != KeyEntry._fields or not entries or entries[0].kind != EntryKind.SECRET:
        raise OctdrError("This is not a key that octdr wrote, or it is damaged", remedy, path)
    key = PseudonymKey(entries)
    if key.list_entries() != entries:
        raise OctdrError("A pseudonym or a date shift in this key was edited", remedy, path)
    return key
