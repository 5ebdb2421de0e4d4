"""This module follows the metrics of a training loop that the user has written."""

import ast
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Callable, NamedTuple, Optional

from gpumon.agent.companion.gpumon_companion import LIST_AT
from gpumon.agent.stacks.cpython.frames import RawFrame
from gpumon.agent.stacks.cpython.objects import UnreadableError
from gpumon.agent.stacks.progress.loop_code import increments
from gpumon.agent.stacks.progress.loop_counters import RunningLoop
from gpumon.agent.stacks.progress.values import Value, called
from gpumon.agent.stacks.results.loop_metrics import Kept, breaks_of, is_changed_after, kept_in
from gpumon.agent.stacks.results.sources import Source
from gpumon.model.training.library import LiveValue, number_in
from gpumon.model.training.logbook import Logbook
from gpumon.model.training.metric_names import is_a_metric, names_a_split, with_split_of

MAIN_MODULE = "__main__"
_MOST_TURNS_BACK = 20_000
"""The last turn in which a condition held is sought this far back, which takes about 0.3 s."""
_PAST_THE_END = 10**9
Names = Callable[[str], LiveValue]
Numbers = list[tuple[str, float]]


class Counter(NamedTuple):
    """This variable counts the loop's turns, which are its epochs or its steps."""

    name: str
    to_place: int
    """Adding this to the variable gives the place of the turn's metrics."""
    first: Optional[int]
    """The loop began at this place."""
    rises_at: int = 0
    """A `while` loop adds one to the variable at this line."""


def counter_of(running: RunningLoop, is_in_steps: bool) -> Optional[Counter]:
    loop, scope, done = running.loop, running.scope, running.turns.done
    if isinstance(loop, ast.For):
        name, rises_at = getattr(getattr(loop.target, "elts", [loop.target])[0], "id", ""), 0
    else:
        name = running.count.name or ""
        rises_at = getattr(increments(loop.body).get(name), "lineno", 0)
    value = scope.count(name)
    if value is None or done is None or not (rises_at or isinstance(loop, ast.For)):
        return None
    to_place = 0 if is_in_steps else done + 1 - (value - (0 < rises_at < scope.frame.line))
    if abs(to_place) > 1:
        return None  # The variable is no plain count, as in `for epoch in range(0, 90, 3)`.
    head = ast.walk(loop.iter) if isinstance(loop, ast.For) else ()
    ranges = [n for n in head if isinstance(n, ast.Call) and called(n) in ("range", "trange")]
    first = None
    if ranges:
        first = scope.number_of(ranges[0].args[0]) if len(ranges[0].args) > 1 else 0
    return Counter(name, to_place, None if first is None else int(first) + to_place, rises_at)


class OwnLoop(Source):
    """This reads the loop's frame directly, which costs a hundredth of a dump of the stacks."""

    def __init__(
        self,
        running: RunningLoop,
        counter: Counter,
        frame: RawFrame,
        is_running: Callable[[RawFrame], bool],
        logbook: Logbook,
    ) -> None:
        self._loop, self._scope, self._counter = running.loop, running.scope, counter
        self._frame, self._is_running, self._logbook = frame, is_running, logbook
        self.kept = kept_in(self._loop, counter.name, self._scope.source)
        self.logbooks = (logbook,)
        self.length = logbook.about.length
        self._first, self._knows_its_start = counter.first, counter.first is not None
        """This turn is known to have run. Before it, a variable may have had a starting value."""
        self._turn: Optional[int] = None
        self._lists: dict[Kept, int] = {}
        """These are the lists' addresses, as a notebook's next cell may use the same names."""
        self._taken: dict[Kept, int] = {}
        """This many of a list's items have been dealt with."""
        self._last_items: dict[Kept, str] = {}
        """The numbers in the last of those items tell the list from a later one in its place."""
        self._with_gaps: set[Kept] = set()
        """These have held something that cannot be read, such as a tensor."""
        self._searched: dict[Kept, int] = {}
        """A variable or a list has been dealt with up to this turn."""
        self._names: dict[Kept, set[str]] = {each: set() for each in self.kept}
        self._is_in_a_module = self._scope.frame.name.startswith("<")
        self._variables = self._scope.variables
        self._globals = Value(self._variables.objects, self._variables.module_of(self._scope.frame))
        is_main = self._globals.address == self._variables.module(MAIN_MODULE)
        own = [self._globals.other(name).text for name in frame.code.variables]
        paths = [(counter.name,), *(each.path for each in self.kept if not each.is_a_list)]
        self._global_paths = [".".join(path) for path in paths if is_main and path[0] not in own]
        """The companion can still find these at the exit."""

    @property
    def paths_to_note(self) -> Sequence[str]:
        return [*self._global_paths, *(f"{LIST_AT}{each}" for each in self._lists.values())]

    def poll(self) -> None:
        try:
            line, names = self._frame.line, self._live_names()
            if line and self._loop.lineno <= line <= (self._loop.end_lineno or 0):
                self._read_in_the_loop(line, names)
            elif line or not self._is_running(self._frame):
                self._read_after_the_loop(names, has_succeeded=line is not None)
        except UnreadableError:
            self.is_alive = False

    def finish(self, has_succeeded: bool = False) -> None:
        with contextlib.suppress(UnreadableError):
            self.poll()
            if not self._is_running(self._frame):
                self._read_after_the_loop(self._live_names(), has_succeeded)

    def take_exit(self, noted: Sequence[LiveValue], has_succeeded: bool) -> None:
        main = next((each for each in noted if each.is_a(MAIN_MODULE)), None)
        if main is not None:
            turn = self._take_last_values(main.at, has_succeeded) if self._global_paths else None
            self._take_last_items(lambda address: main.at(f"{LIST_AT}{address}"), turn)

    def _live_names(self) -> Names:
        own = {} if self._is_in_a_module else self._frame.variables()
        module, objects = self._globals.again(), self._variables.objects

        def look_up(name: str) -> LiveValue:
            if name in own and objects:
                return module.other(objects.cell_contents(own[name]))
            return module.at(name)

        return look_up

    def _turn_at(self, line: int, names: Names) -> Optional[int]:
        counter, value = self._counter, names(self._counter.name).count
        return None if value is None else value + counter.to_place - (0 < counter.rises_at < line)

    def _read_in_the_loop(self, line: int, names: Names) -> None:
        turn = self._turn_at(line, names)
        if turn is None or line < self._loop.body[0].lineno or line == self._counter.rises_at:
            return  # The counter is just changing.
        if self._turn is not None and turn < self._turn:
            self.is_alive, self._lists = False, {}  # The loop has begun again, for another fit.
            return
        done = {each: _turns_done(each, turn, line, names) for each in self.kept}
        values = {each: _follow(each.path, names) for each in self.kept}
        lengths = {each: value.length for each, value in values.items() if each.is_a_list}
        numbers = {e: _numbers(e.name, v) for e, v in values.items() if not e.is_a_list}
        later, names = self._frame.line or 0, self._live_names()  # The job has run on meanwhile.
        done_later = {each: _turns_done(each, turn, later, names) for each in self.kept}
        if turn != self._turn_at(later, names) or not self._is_running(self._frame):
            return
        if self._first is None:
            self._first, self._knows_its_start = turn, turn <= 1
        self._turn, self.place = turn, turn - 1
        for kept, turns in done.items():
            if turns is None or turns != done_later[kept]:
                continue
            if kept.is_a_list:
                if kept not in self._lists:
                    self._align(kept, lengths[kept] or 0, turns)
                self._lists[kept] = values[kept].address
                self._take_list(kept, values[kept], turn + 1)
            elif turns >= self._first:
                self._take_variable(kept, turns, numbers[kept])
        listed = {each.name for each in self.kept if each.is_a_list}
        self.is_sampled = any(each.name not in listed for each in self.kept)

    def _align(self, kept: Kept, length: int, done: int) -> None:
        """Find which of a list's items is this fit's first, by counting back from its last."""
        lowest = 0 if self._logbook.about.is_in_steps and self._first == 0 else 1
        places = list(islice(self._turns_with_a_value(kept, range(done, lowest - 1, -1)), length))
        self._taken[kept] = length - len(places)
        self._searched[kept] = places[-1] - 1 if places else done

    def _take_list(self, kept: Kept, items: LiveValue, until: int) -> None:
        new = [_numbers(kept.name, item) for item in items.members(self._taken[kept])]
        if not items.is_referenced:
            return  # Its function has just returned.
        places = self._turns_with_a_value(kept, range(self._searched[kept] + 1, until + 1))
        for numbers, place in zip(new, places):
            self._add(kept, place, numbers, follows_on=True)
            self._last_items[kept] = repr(numbers)
            self._taken[kept], self._searched[kept] = self._taken[kept] + 1, place
        self._note_the_end(kept, self._searched[kept])

    def _take_variable(self, kept: Kept, done: int, numbers: Numbers) -> None:
        since = self._searched.get(kept, (self._first or 0) - 1)
        if done <= since:
            return
        given = self._turns_with_a_value(kept, range(done, since, -1))
        place = next(given, None)
        follows_on = self._knows_its_start and next(given, None) is None
        if place is not None:
            self._add(kept, place, numbers, follows_on)
        self._searched[kept] = done
        self._note_the_end(kept, done)

    def _turns_with_a_value(self, kept: Kept, turns: range) -> Iterator[int]:
        if kept.condition is None:
            yield from turns
            return
        missed = 0
        for turn in turns:
            scope = self._scope.with_number(self._counter.name, turn - self._counter.to_place)
            missed = 0 if scope.number_of(kept.condition) else missed + 1
            if missed > _MOST_TURNS_BACK:
                return
            if not missed:
                yield turn

    def _add(self, kept: Kept, place: int, numbers: Numbers, follows_on: bool) -> None:
        if not numbers:
            self._with_gaps.add(kept)
        for name, number in numbers:
            if any(name in self._names[each] for each in self.kept[: self.kept.index(kept)]):
                continue  # A list comes before a variable of the same name.
            column = self._logbook.add(name, place, number)
            if column:
                column.is_whole &= follows_on and kept not in self._with_gaps
                self._names[kept].add(name)

    def _note_the_end(self, kept: Kept, done: int) -> None:
        if done == self.length and not self._logbook.about.is_in_steps:
            self._mark_final(kept)

    def _mark_final(self, kept: Kept) -> None:
        for name in self._names[kept] & self._logbook.columns.keys():
            self._logbook.columns[name].is_final = True

    def _read_after_the_loop(self, names: Names, has_succeeded: bool) -> None:
        """Take what the loop has left. A function's variables are gone once it has returned."""

        def has_its_variables() -> bool:
            return self._is_in_a_module or self._is_running(self._frame)

        with self._logbook.kept_only_if(has_its_variables):
            turn = self._take_last_values(names, has_succeeded)
        self._take_last_items(self._globals.other, turn if has_its_variables() else None)
        self.is_alive = False

    def _take_last_items(
        self, list_at: Callable[[int], LiveValue], last_turn: Optional[int]
    ) -> None:
        """Take the rest of each list by its address, as it can outlive the loop's function."""
        for kept, address in list(self._lists.items()):
            items = list_at(address)
            if kept in self._last_items:
                last = _numbers(kept.name, items.at(str(self._taken[kept] - 1)))
                is_the_same = bool(last) and repr(last) == self._last_items[kept]
            else:
                is_the_same = last_turn is not None and not self._is_changed_later(kept)
            if is_the_same and items.length is not None and items.is_referenced:
                self._take_list(kept, items, last_turn or self.length or _PAST_THE_END)
                if items.is_referenced:
                    self._mark_final(kept)
                    del self._lists[kept]  # What is added to it later belongs to another fit.

    def _take_last_values(self, names: Names, has_succeeded: bool) -> Optional[int]:
        """Take the variables and return the last turn, unless they are those of another fit."""
        turn, source = self._turn_at(_PAST_THE_END, names), self._scope.source
        if source is None or self._turn is None or turn is None:
            return None
        if not self._turn <= turn <= (self.length or turn):
            return None
        has_succeeded &= not source.is_in_a_try(self._loop.lineno)
        if not self._logbook.about.trial:
            ended_at = turn if has_succeeded else turn - 1
            self._logbook.about = replace(self._logbook.about, ended_at=ended_at)
        for kept in self.kept:
            value = _follow(kept.path, names)
            is_overwritten = kept.phase is not None and kept.phase.own != kept.phase.names[-1]
            if value and not (kept.is_a_list or is_overwritten or self._is_changed_later(kept)):
                self._take_last(kept, turn, _numbers(kept.name, value), has_succeeded)
        return turn

    def _is_changed_later(self, kept: Kept) -> bool:
        source, loop = self._scope.source, self._loop
        return source is None or is_changed_after(loop, kept, source.block_around(loop.lineno))

    def _take_last(self, kept: Kept, turn: int, numbers: Numbers, has_succeeded: bool) -> None:
        """Take a variable's last value, if it is clear whether the last turn got as far as it."""
        columns = self._logbook.columns
        is_known = bool(numbers) and all(n in columns and columns[n].last == v for n, v in numbers)
        got_there = has_succeeded and all(at > kept.settled_after for at in breaks_of(self._loop))
        is_next = kept.is_set_at_once and self._searched.get(kept) == turn - 1 and not is_known
        if got_there or is_next:
            self._take_variable(kept, turn, numbers)
        if got_there or is_next or is_known:
            self._mark_final(kept)


def _turns_done(kept: Kept, turn: int, line: int, names: Names) -> Optional[int]:
    return kept.turns_done(turn, line, names(kept.phase.variable).text if kept.phase else None)


def _follow(path: Sequence[str], names: Names) -> LiveValue:
    value = names(path[0])
    for key in path[1:]:
        value = value.parts.get(key) or value.at(key)
    return value


def _numbers(name: str, value: LiveValue) -> Numbers:
    """Return a variable's number, or those in its dict, with the names to show them under."""
    number = number_in(value)
    found = [(name, number)] if number is not None and is_a_metric(name) else []
    for key, part in value.parts.items() if value.is_a("dict") else ():
        if part.real is not None and is_a_metric(key):
            found.append((with_split_of(name, key), part.real))
        elif part.real is not None and is_a_metric(name) and names_a_split(key):
            found.append((f"{key}_{name}", part.real))
    return found
