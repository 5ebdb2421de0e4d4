"""This module turns records into JSON lines and back, guided by their type annotations.

A record is written as an object with named fields, or as a row: a list of its fields' values.
Only the named form may be stored, as a row can be read only by the release that wrote it.
"""

import dataclasses
import json
from enum import Enum
from functools import cache
from operator import attrgetter
from typing import Any, Callable, Union, get_args, get_origin, get_type_hints

_TAG = "type"
_LARGEST = 1e11
"""No reading or time comes near this. The limit also refuses NaN and Infinity."""
_Decoder = Callable[[Any], Any]


class WireError(ValueError):
    """A line is not the record that was expected."""


def encode(record: object) -> str:
    return _dumps(record, _named_fields)


def row_of(record: Any) -> tuple[Any, ...]:
    kind: type = type(record)
    return _row_getter(kind)(record)


def encode_row(record: object, fields_of: Callable[[Any], Any] = row_of) -> str:
    """Write a record without its fields' names. `fields_of` is called for each record inside."""
    return _dumps(record, fields_of)


def decode(line: str, expected: Any, prepare: Callable[[Any], Any] = lambda values: values) -> Any:
    """Build `expected`, a record type or a union of them. Unknown fields are ignored.

    `prepare` may change the parsed JSON first, and may put finished records into it.
    """
    try:
        return _decoder(expected)(prepare(json.loads(line)))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise WireError(f"{type(error).__name__}: {error}") from error


def _dumps(record: object, fields_of: Callable[[Any], Any]) -> str:
    return json.dumps(record, default=fields_of, separators=(",", ":"), check_circular=False)


def _named_fields(record: object) -> dict[str, Any]:
    return {_TAG: type(record).__name__, **vars(record)}


@cache
def _row_getter(kind: Any) -> Callable[[Any], tuple[Any, ...]]:
    return attrgetter(*(field.name for field in dataclasses.fields(kind)))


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
    ready = {name: _types_that_need_no_decoding(hint) for name, hint in hints.items()}
    declared = dataclasses.fields(kind)
    defaults = {f.name: f.default for f in declared if f.default is not dataclasses.MISSING}

    def build(values: Any) -> Any:
        # The record is filled in directly, as a frozen record's constructor takes twice as long.
        record = object.__new__(kind)
        state = record.__dict__
        state.update(defaults)
        for name, value in zip(fields, values) if type(values) is list else values.items():
            if name in fields:
                state[name] = value if type(value) in ready[name] else fields[name](value)
        # Only the constructor knows whether a missing field has a factory, or is an error.
        return record if len(state) == len(fields) else kind(**state)

    return build


def _types_that_need_no_decoding(annotation: Any) -> set[Any]:
    members = get_args(annotation) if get_origin(annotation) is Union else (annotation,)
    plain = (str, int, bool, type(None))
    return {each for each in members if each in plain or dataclasses.is_dataclass(each)}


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
