"""The files that describe a bundle: its record of versions and settings, its README and its checksums."""

import json
import os
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from octdr_desktop import __version__
from octdr_desktop.cohort.export.overwrite import compute_sha256
from octdr_desktop.library import ScanQuery
from octdr_desktop.library.search import ALL_SCANS
from octdr_desktop.util.files import write_bytes_atomically, write_new_file

RECORD_NAME = "record.json"
_FORMAT_VERSION = 1
_CHECKSUMS_NAME = "SHA256SUMS"
_FILE_TIMESTAMP = 946_728_000
"""Noon UTC on 2000-01-01. The true time would be an upper bound of the true dates."""
_DISCLOSED_FILTERS = frozenset(
    (
        "eye",
        "sex",
        "pattern",
        "diagnoses",
        "qualities",
        "central_um",
        "fluid_nl",
        "dr_score",
        "reviewed",
        "corrected",
    )
)
"""The values of the other filters are ids, names, dates or ages."""
_README = f"""\
# Pseudonymous OCT data, written by octdr {__version__}

For research use only. Patients and scans have random pseudonyms, and each patient's dates are shifted by
a secret, constant number of days. The data are not anonymous: a person can be recognised by their retina.

| Path | Contents |
|---|---|
| `table.csv` | One row for each scan. `table.dictionary.csv` gives the meaning of each column. |
| `table.treatments.csv` | One row for each treatment, with `table.treatments.dictionary.csv` |
| `record.json` | The versions, models and settings of each result, and what was omitted |
| `scans/scan-N_image.nii.gz` | The B-scans of the row whose `scan_id` is N |
| `masks/` | Layer labels, surfaces, lesion types and ellipsoid zone presence, with any corrections |
| `results/` | Thickness and lesion maps, measurements, and the segmentation in octdr's own format |
| `{_CHECKSUMS_NAME}` | The checksum of each other file |

A bundle of tables alone has no `scans`, `masks` or `results`. In this directory, run:

    octdr stats table.csv --out ../statistics
    octdr analyze scans --table ../reanalysis.csv
    octdr import scans

With the version, models and settings in `record.json`, a new analysis gives the values in `table.csv`, unless
a user corrected the scan or moved its grid. This measures any scan from its shared segmentation instead:

    from octdr_desktop.study.sharing.scan_files import measure_shared_scan
    results = measure_shared_scan(".", N).to_json()
"""


def write_record(
    directory: Path,
    key_fingerprint: str,
    query: ScanQuery,
    omissions: Mapping[str, object],
    analyses: Sequence[Mapping[str, Any]],
) -> None:
    """Write `record.json` and `README.md`."""
    record = {
        "octdr_bundle_format": _FORMAT_VERSION,
        "versions": {"octdr": __version__, "python": platform.python_version(), "numpy": np.__version__},
        "key_fingerprint": key_fingerprint,
        "filters": _describe_filters(query),
        "omissions": omissions,
        "scans": analyses,
    }
    write_bytes_atomically(directory / RECORD_NAME, json.dumps(record, indent=1, default=list).encode())
    write_bytes_atomically(directory / "README.md", _README.encode())


def _describe_filters(query: ScanQuery) -> dict[str, object]:
    names = (field.name for field in fields(query) if field.name not in ("sort", "descending"))
    return {
        name: value if name in _DISCLOSED_FILTERS else "withheld"
        for name in names
        if (value := getattr(query, name)) not in (getattr(ALL_SCANS, name), [])
    }


def finalise_files(directory: Path, progress: Callable[[float], None]) -> None:
    """Write the checksums, and give every file and directory the same timestamp."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    with write_new_file(directory / _CHECKSUMS_NAME) as stream:
        for index, path in enumerate(paths):
            progress(index / len(paths))
            stream.write(f"{compute_sha256(path)}  {path.relative_to(directory).as_posix()}\n".encode())
    for path in (*directory.rglob("*"), directory):
        os.utime(path, (_FILE_TIMESTAMP, _FILE_TIMESTAMP))
