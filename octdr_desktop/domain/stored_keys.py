"""Explicit keys for persisted dataclasses, so that renaming a field cannot change the stored format."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

_KEYS_BY_TYPE: dict[type, Mapping[str, str]] = {}


def declare_stored_keys[T](keys: str = "", /, **keys_by_field: str) -> Callable[[type[T]], type[T]]:
    """Class decorator that maps every field of a dataclass to its key in stored data.

    `keys` lists, separated by spaces, the keys that equal their field's name. A field with another name is a
    keyword: `@declare_stored_keys("point", is_certain="certain")`. A released key must never change.
    """
    declared = {key: key for key in keys.split()} | keys_by_field

    def register_type(record_type: Any) -> Any:
        field_names = [field.name for field in fields(record_type)]
        if set(field_names) != set(declared) or len(set(declared.values())) < len(declared):
            raise TypeError(
                f"{record_type.__name__} must declare one distinct stored key for each of {field_names}, "
                f'got {declared}. Declare a renamed field as new_name="stored_key".'
            )
        _KEYS_BY_TYPE[record_type] = {name: declared[name] for name in field_names}
        return record_type

    return register_type


def get_stored_keys(record_type: type) -> Mapping[str, str]:
    """Return each field's stored key by field name, in field order."""
    if record_type not in _KEYS_BY_TYPE:
        raise TypeError(f"{record_type.__name__} cannot be stored without @declare_stored_keys")
    return _KEYS_BY_TYPE[record_type]
