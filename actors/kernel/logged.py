"""Any value as JSON can hold it, for the event log."""

import json
from collections.abc import Collection, Iterable, Mapping
from math import isfinite
from typing import Any


def as_json(value: Any) -> Any:
    """A copy that shares nothing which could change, and is the same in every process."""
    match value:
        case None | bool():
            return value
        case int():
            return int(value)
        case float():
            return float(value) if isfinite(value) else None
        case str():
            return str.__str__(value)  # a member of an enum gives its value, not its name
        case bytes() | bytearray():
            return value.hex()
        case Mapping():
            return as_object((key, as_json(each)) for key, each in value.items())
        case set() | frozenset():  # the order of their text differs between processes
            return sorted(map(as_json, value), key=repr)
        case list() | tuple():
            return list(map(as_json, value))
    if hasattr(value, "tolist") and not isinstance(value, type):  # NumPy's and pandas's
        plain = value.tolist()
        return repr(value) if type(plain) is type(value) else as_json(plain)
    return repr(value)


def as_object(items: Iterable[tuple[Any, Any]], taken: Collection[str] = ()) -> dict[str, Any]:
    """Keys become text. One that would replace another, or is `taken`, gets `_` after it."""
    made: dict[str, Any] = {}
    for key, value in items:
        name = _as_key(key)
        while name in made or name in taken:
            name += "_"
        made[name] = value
    return made


def _as_key(key: Any) -> str:
    plain = as_json(key)
    return plain if isinstance(plain, str) else json.dumps(plain)
