"""Every command, option, output file, JSON key and CSV column of release 0.1.0 still exists.

`research_commands.txt` lists the later commands and options for own variables, statistics and sharing.
"""

from pathlib import Path

import pytest

from tests.contracts.snapshots import list_invocations, list_output_keys

COMMANDS_WITH_OUTPUT = [
    "analyze watched/raster.dcm exports/cube.dcm --json --out out --nifti",
    "analyze watched --table out/study.csv",
    "segment bscan.png --axial-um 8 --lateral-um 63 --out out",
    "score bscan.png",
    "export --out out/table.csv",
    "stats cohort.csv --layer Retina --no-figures --out out",
    "evaluate statistics --predicted cohort.csv --corrected cohort.csv --layer Retina --out out",
    "evaluate segmentation labelled --json",
    "nifti 2 --out out",
    "doctor --json",
]


@pytest.mark.parametrize("file_name", ["released_commands.txt", "research_commands.txt"])
def test_every_command_and_option_exists(file_name):
    invocations = Path(__file__).with_name(file_name).read_text(encoding="utf-8").splitlines()
    assert set(invocations) - set(list_invocations()) == set()


@pytest.mark.parametrize("command", COMMANDS_WITH_OUTPUT)
def test_every_output_key_exists(command, released_directory, expected, octdr):
    output_directory = released_directory / "out"
    output_directory.mkdir()
    status, output, errors = octdr(*command.split())
    assert status == 0, errors
    # Standard output is JSON, or for `score` CSV.
    if "--json" in command or command.startswith("score"):
        name = "stdout.json" if "--json" in command else "stdout.csv"
        (output_directory / name).write_text(output, encoding="utf-8")
    assert set(expected["output_keys"][command]) - list_output_keys(output_directory) == set()
