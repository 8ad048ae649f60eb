"""Dataclasses to and from JSON-compatible values, under the keys of `declare_stored_keys`. NaN is null."""

import math
from collections.abc import Mapping
from dataclasses import is_dataclass
from datetime import date, datetime
from enum import Enum
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from octdr_desktop.domain.stored_keys import get_stored_keys


def serialize_dataclass(value: Any) -> Any:
    """Convert `value` recursively. NumPy arrays are returned unchanged, for the caller to store."""
    if is_dataclass(value):
        keys = get_stored_keys(type(value))
        return {key: serialize_dataclass(getattr(value, name)) for name, key in keys.items()}
    if isinstance(value, Mapping):
        return {serialize_dataclass(key): serialize_dataclass(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [serialize_dataclass(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, date):
        return value.isoformat()
    return value.value if isinstance(value, Enum) else value


def deserialize_dataclass(value_type: Any, data: Any) -> Any:
    """Invert `serialize_dataclass`. A missing key takes the field's default; an unknown key is a KeyError.

    The only supported union is `X | None`.
    """
    origin, arguments = get_origin(value_type), get_args(value_type)
    if data is None:
        return math.nan if value_type is float else None
    if isinstance(data, np.ndarray):
        return data
    if origin is UnionType:
        return deserialize_dataclass(arguments[0], data)
    if origin is Mapping:
        return {arguments[0](key): deserialize_dataclass(arguments[1], item) for key, item in data.items()}
    if origin is tuple:
        return tuple(deserialize_dataclass(arguments[0], item) for item in data)
    if isinstance(value_type, type) and is_dataclass(value_type):
        values = {}
        for key, item in data.items():
            name, field_type = _get_fields_by_key(value_type)[key]
            values[name] = deserialize_dataclass(field_type, item)
        return value_type(**values)
    return value_type.fromisoformat(data) if value_type in (date, datetime) else value_type(data)


@cache
def _get_fields_by_key(record_type: type) -> dict[str, tuple[str, Any]]:
    """Return each field's name and annotated type by stored key."""
    hints = get_type_hints(record_type)
    return {key: (name, hints[name]) for name, key in get_stored_keys(record_type).items()}
