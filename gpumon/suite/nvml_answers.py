"""This script prints each NVML result that the reader gets. It runs apart, as NVML can crash."""

import ctypes
import json
import time
from collections.abc import Callable, Iterator
from typing import Any

import pynvml as nvml

from gpumon.agent.gpu.reader import Reader
from gpumon.agent.gpu.report import Wanted

Answers = dict[str, tuple[str, str]]
"""Each field of each call maps to the type of its value, and the value as text."""


def main() -> None:
    answers: Answers = {}
    for name in dir(nvml):
        if name.startswith(("nvmlDeviceGet", "nvmlSystemGet")) and "Handle" not in name:
            setattr(nvml, name, _recording(name, getattr(nvml, name), answers))
    reader = Reader()
    reader.read(Wanted(in_detail=True))
    time.sleep(1)  # NVML's sample buffers return only what is new since the last reading.
    reader.read(Wanted(in_detail=True))
    print(json.dumps(answers))


def _recording(name: str, call: Callable[..., Any], answers: Answers) -> Callable[..., Any]:
    """Wrap an NVML call to record its results. An empty list never overwrites an earlier one."""

    def recorded(*arguments: Any) -> Any:
        key = name.removeprefix("nvml")
        numbers = [str(each) for each in arguments if isinstance(each, int)]
        if numbers and len(numbers[0]) < 10:  # This is a sensor's id. A longer one is a time.
            key += f"({numbers[0]})"
        try:
            answer = call(*arguments)
        except nvml.NVMLError as error:
            answers.setdefault(key, (type(error).__name__, str(error)))
            raise
        for field, value in _fields(key, answer):
            if value != [] or field not in answers:
                answers[field] = (type(value).__name__, _shown(value))
        return answer

    return recorded


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, ctypes.Union):
        yield name, value.uiVal
        return
    yield name, value
    if isinstance(value, tuple):
        for number, part in enumerate(value):
            yield from _fields(f"{name}[{number}]", part)
    elif isinstance(value, list | ctypes.Array) and len(value):
        yield from _fields(f"{name}[last]", value[-1])
    elif isinstance(value, ctypes.Structure | nvml.nvmlFriendlyObject):
        declared = [field[0] for field in getattr(value, "_fields_", ())]
        for field in declared or vars(value):
            yield from _fields(f"{name}.{field}", getattr(value, field))


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple | ctypes.Array):
        return f"{len(value)} items"
    return str(value) if isinstance(value, int | float | str | bytes | None) else "a record"
