"""Describe the program's interface as plain data. These functions also described release 0.1.0."""

import csv
import hashlib
import json
from enum import Enum
from typing import get_args

import numpy as np
import typer

from octdr_desktop.cli.commands import app


def iterate_commands(command=None, words=("octdr",)):
    """Yield each command and group, with the words that invoke it."""
    command = command or typer.main.get_command(app)
    yield words, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iterate_commands(subcommand, (*words, name))


def list_invocations():
    """Return one line for each command, positional argument, option and enumerated option value."""
    lines = []
    for words, command in iterate_commands():
        prefix = " ".join(words)
        lines.append(prefix)
        for index, parameter in enumerate(p for p in command.params if p.param_type_name == "argument"):
            lines.append(f"{prefix} ARGUMENT{index + 1}")
            if parameter.nargs == -1:  # A variadic argument accepts one value too.
                lines.append(f"{lines[-1]}...")
        for option in (p for p in command.params if p.param_type_name == "option"):
            values = list(_iterate_choices(option.type_descriptor.annotation)) or ["VALUE"] * (
                not option.is_flag
            )
            for name in option.opts + option.secondary_opts:
                lines += [f"{prefix} {name} {value}" for value in values] or [f"{prefix} {name}"]
    return lines


def _iterate_choices(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        yield from (member.value for member in annotation)
    for argument in get_args(annotation):
        yield from _iterate_choices(argument)


def flatten_json(data, path=""):
    """Return each scalar or empty container by its path, such as `/0/quality/verdict`."""
    if not isinstance(data, dict | list) or not data:
        return {path: data}
    items = data.items() if isinstance(data, dict) else enumerate(data)
    return {leaf: value for key, item in items for leaf, value in flatten_json(item, f"{path}/{key}").items()}


def list_json_keys(data, path=""):
    """Return the path of every object key. The elements of an array share the array's path."""
    if isinstance(data, list):
        return {key for item in data for key in list_json_keys(item, path)}
    items = data.items() if isinstance(data, dict) else ()
    return {
        key_path
        for key, item in items
        for key_path in (f"{path}/{key}", *list_json_keys(item, f"{path}/{key}"))
    }


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def list_output_keys(directory):
    """Return the name of each file, and `name:key` for each CSV column, JSON key and NumPy array."""
    lines = set()
    for path in filter(lambda path: path.is_file(), directory.iterdir()):
        keys = ()
        if path.suffix == ".csv":
            keys = next(csv.reader(path.read_text(encoding="utf-8-sig").splitlines()))
        elif path.suffix == ".json":
            keys = list_json_keys(json.loads(path.read_bytes()))
        elif path.suffix == ".npz":
            with np.load(path) as arrays:
                keys = arrays.files
        lines |= {path.name, *(f"{path.name}:{key}" for key in keys)}
    return lines


def describe_analysis(analysis):
    """Return the stored values of `analysis`, with a checksum in place of each array."""
    scan, segmentation, motion = analysis.scan, analysis.segmentation, analysis.motion
    arrays = {
        "pixels": scan.pixels,
        "surfaces": segmentation.surfaces_px,
        "confidence": segmentation.confidence,
        "fluid": segmentation.fluid.indices,
        "hrf": segmentation.hrf.indices,
        "axial_motion": motion.axial_px,
        "lateral_motion": motion.lateral_px,
        "tilt": motion.tilt,
    }
    geometry = scan.geometry
    return {
        "result": analysis.to_json(),
        "sha256": {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in arrays.items()},
        "geometry": [*geometry.shape, geometry.axial_um, geometry.lateral_um, geometry.bscan_um],
        "scan": [scan.eye, scan.instrument, scan.protocol, list(scan.notes), list(scan.study.instances)],
    }
