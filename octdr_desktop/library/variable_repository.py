"""The stored own variables and their values."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Any

from octdr_desktop.domain import Eye
from octdr_desktop.library.audit import AuditAction
from octdr_desktop.library.errors import LibraryError
from octdr_desktop.library.identity import parse_stored_date
from octdr_desktop.library.migrations import has_variable_tables
from octdr_desktop.library.patients import PatientRepository
from octdr_desktop.library.store import LibraryStore, Repository
from octdr_desktop.library.variables.definitions import ValueKey, Variable, VariableKind, find_name
from octdr_desktop.library.variables.filters import Condition, VariableFilter, require_name
from octdr_desktop.library.variables.privacy import is_identifying_value
from octdr_desktop.library.variables.values import ValueParser
from octdr_desktop.readers.tables import CellError

_VARIABLE_ID_SQL = "(SELECT variable_id FROM variables WHERE name = ?)"


class VariableRepository(Repository):
    def __init__(self, store: LibraryStore, patients: PatientRepository) -> None:
        super().__init__(store)
        self._patients = patients

    def list_variables(self) -> list[Variable]:
        """Return the variables in the order in which they were added."""
        if not has_variable_tables(self._db):
            return []
        rows = self._db.fetch_rows(
            "SELECT name, level, kind, identifying FROM variables ORDER BY variable_id"
        )
        return [Variable(name, level, kind, bool(identifying)) for name, level, kind, identifying in rows]

    def get_variable(self, name: str) -> Variable:
        """Return the variable called `name`, ignoring case, spaces and punctuation, or raise `OctdrError`."""
        variables = {variable.name: variable for variable in self.list_variables()}
        return variables[require_name(variables, name)]

    def add_variable(self, variable: Variable) -> None:
        with self._db.transaction():
            self._require_unused_name(variable.name)
            self._db.insert("variables", **_build_columns(variable))
            self._audit.record_action(AuditAction.ADD_VARIABLE, str(variable))

    def update_variable(self, name: str, variable: Variable) -> None:
        """Change the name, the kind or `is_identifying` of the variable `name`. A new kind converts
        values.
        """
        with self._db.transaction():
            before = self.get_variable(name)
            if variable.level is not before.level:
                raise LibraryError(
                    f"'{before.name}' is stored {before.level.description}, which cannot be changed",
                    "Delete the variable, and import the sheet again",
                )
            self._require_unused_name(variable.name, before.name)
            if variable.kind is not before.kind:
                self._convert_values(before.name, variable.kind)
            if variable != before:
                variable_id = self._db.fetch_value(f"SELECT {_VARIABLE_ID_SQL}", [before.name])
                self._db.update("variables", variable_id, **_build_columns(variable))
                self._audit.record_action(AuditAction.EDIT_VARIABLE, f"{before} → {variable}")

    def delete_variable(self, name: str) -> None:
        """Delete the variable with every patient's values."""
        with self._db.transaction():
            variable = self.get_variable(name)
            self._db.execute("DELETE FROM variables WHERE name = ?", [variable.name])
            self._audit.record_action(AuditAction.DELETE_VARIABLE, str(variable))

    def count_patients(self, name: str) -> int:
        """Return the number of patients who have a value of the variable whose exact name is `name`."""
        sql = (
            f"SELECT count(DISTINCT patient_key) FROM variable_values WHERE variable_id = {_VARIABLE_ID_SQL}"
        )
        return int(self._db.fetch_value(sql, [name]))

    def list_distinct_values(self, name: str) -> list[str]:
        """Return the sorted values of the variable whose exact name is `name`."""
        sql = f"SELECT DISTINCT value FROM variable_values WHERE variable_id = {_VARIABLE_ID_SQL} ORDER BY 1"
        return self._db.fetch_column(sql, [name])

    def get_values(self, patient_key: int) -> dict[ValueKey, str]:
        return self._select_values("patient_key = ?", [patient_key])[patient_key]

    def get_values_by_patient(self) -> dict[int, dict[ValueKey, str]]:
        return dict(self._select_values("1", []))

    def set_value(
        self, patient_key: int, name: str, text: str, eye: Eye | None = None, day: date | None = None
    ) -> None:
        """Store typed `text`, or delete the value if it is empty. The level decides on `eye` and `day`."""
        with self._db.transaction():
            variable, text = self.get_variable(name), " ".join(text.split())
            level = variable.level
            if (eye is not None, day is not None) != (level.has_eye, level.has_day):
                remedy = (
                    f"Specify {'an' if level.has_eye else 'no'} eye "
                    f"and {'a' if level.has_day else 'no'} visit date"
                )
                raise LibraryError(f"'{variable.name}' is recorded {level.description}", remedy)
            if day and text:
                self._patients.get_patient(patient_key).require_possible_visit_day(day)
            parser = ValueParser(variable.kind, self.list_distinct_values(variable.name))
            try:
                value = parser.parse_value(text) if text else None
            except CellError as error:
                example = "2024-03-14" if variable.kind is VariableKind.DATE else "7.5"
                remedy = f"Write a {variable.kind} such as {example}"
                raise LibraryError(f"{variable.name}: {error.cause}", remedy) from error
            is_new_category = (
                variable.kind is VariableKind.CATEGORY
                and value not in self.list_distinct_values(variable.name)
            )
            identity = self._patients.get_patient(patient_key).identity
            if value and is_new_category and is_identifying_value(value, identity):
                self.update_variable(variable.name, replace(variable, is_identifying=True))
            self.save_values(patient_key, {variable.make_key(eye, day): value})

    def save_values(self, patient_key: int, values: Mapping[ValueKey, str | None]) -> None:
        """Store values that are already in their stored form. None deletes a value."""
        with self._db.transaction():
            before, changes = self.get_values(patient_key), []
            shareable_names = {v.name for v in self.list_variables() if not v.is_identifying}
            for key, value in values.items():
                if value == before.get(key):
                    continue
                row = [patient_key, key.name, key.eye or "", key.day.isoformat() if key.day else ""]
                if value is None:
                    self._db.execute(
                        "DELETE FROM variable_values "
                        f"WHERE (patient_key, variable_id, eye, day) = (?, {_VARIABLE_ID_SQL}, ?, ?)",
                        row,
                    )
                else:
                    sql = f"INSERT OR REPLACE INTO variable_values VALUES (?, {_VARIABLE_ID_SQL}, ?, ?, ?)"
                    self._db.execute(sql, [*row, value])
                # An identifying value is not logged, so that deleting its variable removes it.
                change = f"{before.get(key, 'none')} → {value or 'none'}"
                changes.append(f"{key}: {change if key.name in shareable_names else 'changed'}")
            if changes:
                self._audit.record_action(
                    AuditAction.EDIT_VALUES, "; ".join(changes), patient_key=patient_key
                )

    def parse_filter(self, text: str) -> VariableFilter:
        """Parse a condition such as `arm=A`, `arm=A|B`, `arm!=A`, `eGFR<60` or, for no value, `arm=`."""
        kinds = {variable.name: variable.kind for variable in self.list_variables()}
        condition = Condition.from_text(text, kinds)
        return VariableFilter.from_condition(
            condition, kinds[condition.name], self.list_distinct_values(condition.name)
        )

    def _require_unused_name(self, name: str, current_name: str | None = None) -> None:
        other_names = (variable.name for variable in self.list_variables() if variable.name != current_name)
        if existing_name := find_name(other_names, name):
            raise LibraryError(f"There is already a variable '{existing_name}'", "Specify another name")

    def _convert_values(self, name: str, kind: VariableKind) -> None:
        parser = ValueParser(kind)
        sql = f"UPDATE variable_values SET value = ? WHERE value = ? AND variable_id = {_VARIABLE_ID_SQL}"
        for text in self.list_distinct_values(name):
            try:
                self._db.execute(sql, [parser.parse_value(text), text, name])
            except CellError as error:
                raise LibraryError(f"{name}: {error.cause}", "Correct that value first") from error

    def _select_values(self, condition: str, parameters: list[Any]) -> dict[int, dict[ValueKey, str]]:
        values: dict[int, dict[ValueKey, str]] = defaultdict(dict)
        if has_variable_tables(self._db):
            sql = (
                "SELECT patient_key, name, eye, day, value FROM variable_values "
                f"JOIN variables USING (variable_id) WHERE {condition}"
            )
            for patient_key, name, eye, day, value in self._db.fetch_rows(sql, parameters):
                values[patient_key][ValueKey(name, Eye(eye) if eye else None, parse_stored_date(day))] = value
        return values


def _build_columns(variable: Variable) -> dict[str, object]:
    return {
        "name": variable.name,
        "level": variable.level,
        "kind": variable.kind,
        "identifying": variable.is_identifying,
    }
