"""`released.zip` was written by release 0.1.0 from synthetic eyes. Never regenerate it: add another archive.

- `library/`: a cube with a user-placed grid, a correction and a report; a line raster from a watched
  directory; a held scan; clinical data; PACS records; a kept model. Source paths were rewritten to `/srv`.
- `exports/`, `watched/`: the files that were imported.
- `segmentation_model/` (an untrained network), `dr_model/`, `recipe.toml`.
- `cohort.csv`, `labelled/`, `bscan.png`: inputs of other commands.
- `expected.json`: the output of release 0.1.0 for these inputs, as `snapshots.py` describes it.
"""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from octdr_desktop.library import Library


@pytest.fixture(scope="session")
def extracted_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released")
    with zipfile.ZipFile(Path(__file__).with_name("released.zip")) as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture(scope="session")
def expected(extracted_directory):
    return json.loads((extracted_directory / "expected.json").read_bytes())


@pytest.fixture
def released_directory(extracted_directory, tmp_path, monkeypatch):
    """A copy of the archive's content as the working directory, with its library as the default one."""
    directory = shutil.copytree(extracted_directory, tmp_path / "released")
    monkeypatch.chdir(directory)
    monkeypatch.setenv("OCTDR_LIBRARY", str(directory / "library"))
    return directory


@pytest.fixture
def library(released_directory):
    with Library.open(create=False) as library:
        yield library
