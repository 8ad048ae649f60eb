"""Parameter references in messages, and how each front end formats them."""

import ast
import re
from pathlib import Path

import pytest
import typer

import octdr_desktop
from octdr_desktop.cli.commands import app
from octdr_desktop.cli.common import print_to_stderr
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.readers import ReadOptions
from tests.support.qt_availability import needs_qt


def iter_flags(command):
    for parameter in command.params:
        yield from parameter.opts
    for subcommand in getattr(command, "commands", {}).values():
        yield from iter_flags(subcommand)


def list_string_literals(path):
    """Return the string constants of a module, except docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    return [node for node in constants if isinstance(node.value, str)]


@needs_qt
def test_each_front_end_formats_error_parameters(capsys):
    from octdr_desktop.gui.widgets.messages import format_error

    with pytest.raises(OctdrError) as raised:
        ReadOptions(axial_um=0.004)
    error = raised.value
    assert error.parameters == [Parameter.AXIAL_UM]
    assert str(error).startswith("`axial_um` 0.004")
    assert format_error(error).startswith("“axial spacing” 0.004")
    print_to_stderr(error)
    assert capsys.readouterr().err.startswith("--axial-um 0.004")


@needs_qt
def test_every_parameter_has_a_flag_and_a_label():
    from octdr_desktop.gui.widgets.messages import format_parameters_as_labels

    flags = set(iter_flags(typer.main.get_command(app)))
    assert [parameter for parameter in Parameter if parameter.flag not in flags] == []
    assert "`" not in format_parameters_as_labels(" ".join(map(str, Parameter)))


@needs_qt
def test_other_text_is_unchanged():
    from octdr_desktop.gui.widgets.messages import format_parameters_as_labels

    message = "Give --order superior-first, or run `octdr check` on `exports`."  # 0.1.0 stored flags.
    assert format_parameters_as_labels(message) == message


def test_only_command_line_modules_spell_out_parameter_flags():
    pattern = re.compile(f"({'|'.join(parameter.flag for parameter in Parameter)})(?![\\w-])")
    package = Path(octdr_desktop.__file__).parent
    offenders = [
        f"{path}:{node.lineno}"
        for path in package.rglob("*.py")
        if "cli" not in path.relative_to(package).parts
        for node in list_string_literals(path)
        if pattern.search(node.value)
    ]
    assert offenders == []
