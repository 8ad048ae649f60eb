"""`octdr variable`: lists, sets, edits and deletes own variables."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Literal

import typer

from octdr_desktop.cli.library.options import (
    DATE_FORMATS,
    JsonOption,
    LibraryOption,
    YesOption,
    get_patient_by_id,
    open_library,
)
from octdr_desktop.cli.terminal import confirm_or_abort, print_json, print_table, strip_control_characters
from octdr_desktop.domain import Eye
from octdr_desktop.util.text import format_count

commands = typer.Typer()
_variable_commands = typer.Typer(
    help="List, add, set, edit and delete own variables, such as trial arm, site or eGFR.",
    no_args_is_help=True,
)
commands.add_typer(_variable_commands, name="variable")

_NameArgument = Annotated[str, typer.Argument(help="The variable's name.")]
_Kind = Literal["number", "category", "date", "text"]
_IdentifyingOption = Annotated[
    bool | None, typer.Option("--identifying/--shareable", help="Whether pseudonymous exports omit it.")
]


@_variable_commands.command("list")
def list_variables(as_json: JsonOption = False, library_directory: LibraryOption = None) -> None:
    """List the library's own variables. `octdr patient show` lists a patient's values."""
    from octdr_desktop.cohort.export.variables import get_column_name

    with open_library(library_directory) as library:
        rows = [
            {
                "name": variable.name,
                "level": variable.level,
                "kind": variable.kind,
                "identifying": variable.is_identifying,
                "patient_count": library.variables.count_patients(variable.name),
                "column": get_column_name(variable.name),
            }
            for variable in library.variables.list_variables()
        ]
    if as_json:
        print_json(rows)
    elif rows:
        cells = ((row | {"identifying": "yes" if row["identifying"] else "no"}).values() for row in rows)
        print_table(["Name", "Level", "Kind", "Identifying", "Patients", "Table column"], map(tuple, cells))
    else:
        print("No own variables. Keep a sheet's column with `octdr clinical SHEET --keep HEADING --apply`.")


@_variable_commands.command("add")
def add_variable(
    name: _NameArgument,
    level: Annotated[
        Literal["patient", "eye", "visit", "eye-visit"], typer.Option(help="What a value describes.")
    ],
    kind: Annotated[_Kind, typer.Option()],
    is_identifying: _IdentifyingOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Add a variable without a sheet, to enter its values with `octdr variable set`."""
    from octdr_desktop.library import Variable, VariableKind, VariableLevel
    from octdr_desktop.library.variables.privacy import is_identifying_column

    if is_identifying is None:
        is_identifying = is_identifying_column(name, VariableKind(kind), ())
    variable = Variable(name, VariableLevel(level), VariableKind(kind), is_identifying)
    with open_library(library_directory) as library:
        library.variables.add_variable(variable)
    print(variable)


@_variable_commands.command("set", context_settings={"ignore_unknown_options": True})
def set_value(
    name: _NameArgument,
    value: Annotated[str, typer.Argument(help="An empty value deletes the stored one.")],
    patient_id: Annotated[str, typer.Option("--patient", help="The clinic's id.")],
    eye: Annotated[Eye | None, typer.Option(case_sensitive=False)] = None,
    visit_date: Annotated[datetime | None, typer.Option(formats=DATE_FORMATS)] = None,
    library_directory: LibraryOption = None,
) -> None:
    """Set one patient's value. Give the eye and the visit date if the variable's level has them."""
    day = visit_date.date() if visit_date else None
    with open_library(library_directory) as library, library.transaction():
        patient = get_patient_by_id(library, patient_id)
        library.variables.set_value(patient.key, name, value, eye, day)
        key = library.variables.get_variable(name).make_key(eye, day)
        stored_value = library.variables.get_values(patient.key).get(key, "no value")
    print(strip_control_characters(f"{patient.patient_id}, {key}: {stored_value}"))


@_variable_commands.command("edit")
def edit_variable(
    name: _NameArgument,
    new_name: Annotated[str | None, typer.Option("--name", help="The new name.")] = None,
    kind: Annotated[_Kind | None, typer.Option(help="Convert the values to this kind.")] = None,
    is_identifying: _IdentifyingOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Rename a variable, change its kind, or change whether it is identifying."""
    from octdr_desktop.library import VariableKind

    with open_library(library_directory) as library, library.transaction():
        before = library.variables.get_variable(name)
        new_kind = VariableKind(kind or before.kind)
        if is_identifying is None:
            is_identifying = before.is_identifying or not new_kind.is_analysable
        variable = replace(before, name=new_name or before.name, kind=new_kind, is_identifying=is_identifying)
        library.variables.update_variable(before.name, variable)
    print(variable)


@_variable_commands.command("delete")
def delete_variable(
    name: _NameArgument, yes: YesOption = False, library_directory: LibraryOption = None
) -> None:
    """Delete a variable with every patient's values."""
    with open_library(library_directory) as library:
        variable = library.variables.get_variable(name)
        patients = format_count(library.variables.count_patients(variable.name), "patient")
        confirm_or_abort(f"This deletes '{variable.name}' and the values of {patients}.", yes)
        library.variables.delete_variable(variable.name)
    print(f"Deleted '{variable.name}'.")
