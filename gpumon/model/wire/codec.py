"""Records as JSON lines, and back, led by the records' own type annotations."""

import dataclasses
import json
from enum import Enum
from functools import cache
from typing import Any, Callable, Union, get_args, get_origin, get_type_hints

from gpumon.model.readings.jobs import Job

_MOST_REUSED = 600
_TAG = "type"
_LARGEST = 1e11
"""No reading or time comes near it. Python's JSON also takes NaN and Infinity."""
_Decoder = Callable[[Any], Any]


class WireError(ValueError):
    """A line is not the record that was expected."""


def encode(record: object) -> str:
    return json.dumps(record, default=_tagged_fields, separators=(",", ":"), check_circular=False)


def decode(line: str, expected: Any) -> Any:
    """Build `expected`, a record type or a union of them. Unknown fields are ignored."""
    try:
        return _decoder(expected)(json.loads(line))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise WireError(f"{type(error).__name__}: {error}") from error


def _tagged_fields(record: object) -> dict[str, Any]:
    return {_TAG: type(record).__name__, **vars(record)}


@cache
def _decoder(annotation: Any) -> _Decoder:
    if get_origin(annotation) is Union:
        return _union_decoder(get_args(annotation))
    if get_origin(annotation) is tuple:
        item = _decoder(get_args(annotation)[0])
        return lambda values: tuple(map(item, values))
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return _record_decoder(annotation)
    if issubclass(annotation, Enum):
        return annotation  # type: ignore[no-any-return]
    return _number if annotation is float else _scalar_decoder(annotation)


def _record_decoder(kind: Any) -> _Decoder:
    hints = get_type_hints(kind)
    fields = {name: _decoder(hint) for name, hint in hints.items()}
    plain = {name: _types_taken_as_they_are(hint) for name, hint in hints.items()}
    declared = dataclasses.fields(kind)
    defaults = {f.name: f.default for f in declared if f.default is not dataclasses.MISSING}
    latest: dict[str, tuple[Any, Any]] = {}

    def build(values: Any) -> Any:
        """As pickle does it, since a frozen record's own constructor takes twice as long."""
        record = object.__new__(kind)
        state = record.__dict__
        state.update(defaults)
        for name, value in values.items():
            if name in fields:
                state[name] = value if type(value) in plain[name] else fields[name](value)
        # Only the constructor knows whether what is missing has a factory, or is an error.
        return record if len(state) == len(fields) else kind(**state)

    def reuse(values: Any) -> Any:
        """A job is the same in every sample."""
        known = latest.get(values["id"])
        if known is None or known[0] != values:
            if len(latest) >= _MOST_REUSED:
                latest.clear()
            known = latest[values["id"]] = values, build(values)
        return known[1]

    return reuse if kind is Job else build


def _types_taken_as_they_are(annotation: Any) -> set[type]:
    members = get_args(annotation) if get_origin(annotation) is Union else (annotation,)
    return {str, int, bool, type(None)}.intersection(members)


def _union_decoder(members: tuple[Any, ...]) -> _Decoder:
    present = [member for member in members if member is not type(None)]
    if len(present) == 1:
        only = _decoder(present[0])
        return lambda value: None if value is None else only(value)
    by_tag = {member.__name__: _decoder(member) for member in present}
    return lambda value: by_tag[value[_TAG]](value)


def _number(value: Any) -> Any:
    if type(value) not in (int, float) or not -_LARGEST < value < _LARGEST:
        raise ValueError(f"expected a number, got {value!r:.40}")
    return value


def _scalar_decoder(kind: type) -> _Decoder:
    def check(value: Any) -> Any:
        if type(value) is not kind:
            raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
        return value

    return check
