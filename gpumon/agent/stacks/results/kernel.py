"""This module reads from a notebook's kernel which cell is running, and how the last one ended."""

import re
from dataclasses import replace
from typing import Optional

from gpumon.agent.stacks.progress.values import Value
from gpumon.agent.stacks.variables import Variables
from gpumon.model.readings.exits import CellEnd
from gpumon.model.readings.jobs import JobReading

SHELL_MODULE = "IPython.core.interactiveshell"
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_TRACEBACK_CHARS = 24_000


class Kernel:
    """A cell's number is its execution count, which the notebook shows beside it as [7]."""

    def __init__(self, variables: Variables) -> None:
        self._sys = Value(variables.objects, variables.module("sys"))
        module = Value(variables.objects, variables.module(SHELL_MODULE))
        self._shell = module.at("InteractiveShell._instance")
        self._hook = self._shell.at("displayhook._trait_values")
        self._history = self._shell.at("_trait_values.history_manager._trait_values")
        self._running: Optional[int] = None
        self._last_error = 0

    def code_of(self, number: int) -> str:
        return self._history.again().at(f"input_hist_raw.{number}").text or ""

    def amend(self, reading: JobReading) -> JobReading:
        """Add the running cell to a reading, and the end of the last if no companion notes it."""
        inputs = self._history.again().at("input_hist_raw").length
        if not inputs or not self._hook:
            return reading
        before, latest = self._running, inputs - 1
        # Editors run code of their own between cells, which gets no number.
        count = self._hook.again().at("exec_result.execution_count").count
        is_nested = before == latest and bool(self._hook.again().at("exec_result"))
        self._running = latest if count is not None or is_nested else None
        end = reading.cell_end
        if before not in (None, self._running) and before and not reading.notes_its_cells:
            end = self._end_of(before, is_the_latest=before == latest)
        if before != self._running:
            self._last_error = self._sys.again().at("last_value").address
        return replace(reading, notes_its_cells=True, cell_end=end, cell=self._running or 0)

    def _end_of(self, number: int, is_the_latest: bool) -> CellEnd:
        error = self._sys.again().at("last_value")
        if error.address == self._last_error:
            return CellEnd()
        # IPython 9 keeps each cell's error. Before it, only the last is kept, and not for long.
        errors = self._history.again().at("exceptions")
        kept = {key.count: each for key, each in zip(errors.dict_keys(), errors.members())}
        if number in kept:
            return CellEnd(traceback=_text_of(kept[number].at("traceback")) or "Error: ")
        if kept and not is_the_latest and any((count or 0) > number for count in kept):
            return CellEnd()
        text = _text_of(self._shell.again().at("_last_traceback"))
        named = re.search(r"In ?\[(\d+)\]|<ipython-input-(\d+)", text)
        if not is_the_latest and not (named and str(number) in named.groups()):
            return CellEnd(is_outcome_known=False)
        return CellEnd(traceback=text or f"{error.class_name}: ")


def _text_of(traceback: Value) -> str:
    text = "\n".join(each.text or "" for each in traceback.members())
    return _COLOURS.sub("", text)[-_TRACEBACK_CHARS:]
