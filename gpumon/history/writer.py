"""The writer stores runs on a thread of its own, so that a slow disk delays nothing else."""

import contextlib
import os
import queue
import threading
import time
from collections.abc import Callable
from pathlib import Path

from gpumon.history import retention, updates
from gpumon.history.database import DamagedError, Database, HistoryError
from gpumon.history.updates import RunUpdate
from gpumon.model.results.runs import Identity

WRITE_WITHIN_S = 4.5
"""A sample is written this soon after it was taken, so that a killed gpumon loses under 5 s."""
_NEW_LIMITS_WAIT_S = 600
"""New limits wait, so that the user can undo a slip in the settings before it deletes anything."""
# These values are heuristics. They keep writes few and short, and memory small while writes fail.
_SHORTEST_WAIT_S = 0.25
_TRIM_EVERY_S = 3600
_TRIM_STEPS_AT_ONCE = 12
_RETRY_AFTER_S = 30
_MOST_UNWRITTEN_JOBS = 200
_MOST_UNWRITTEN_READINGS = 600
_MOST_UNWRITTEN_ENTRIES = 50


class HistoryWriter:
    def __init__(
        self,
        path: Path,
        limits: Callable[[], tuple[int, int]],
        complain: Callable[[str], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`limits` returns days and megabytes. `complain` is called on the writer's thread."""
        self._database = Database(path, repairs=True)
        self._limits, self._complain, self._clock = limits, complain, clock
        self._name = os.urandom(8).hex()
        self._inbox: queue.SimpleQueue[RunUpdate] = queue.SimpleQueue()
        self._unwritten: dict[Identity, RunUpdate] = {}
        self._known_limits, self._trim_at = limits(), 0.0
        self._failed_at: float | None = None
        self._has_written = self._has_reported_size = False
        self._oldest_unwritten = 0.0
        self._endings_added = self._endings_written = 0
        self._has_updates, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def add(self, update: RunUpdate) -> None:
        self._inbox.put(update)
        self._endings_added += update.ended
        if not self._has_updates.is_set():
            times = [each.time for each in update.entries] + [each.time for each in update.readings]
            self._oldest_unwritten = min(times, default=self._clock())
            self._has_updates.set()

    @property
    def seconds_until_due(self) -> float:
        waited_s = self._clock() - self._oldest_unwritten
        return min(max(WRITE_WITHIN_S - waited_s, _SHORTEST_WAIT_S), WRITE_WITHIN_S)

    @property
    def has_written_every_ending(self) -> bool:
        """Return whether the ended runs are stored. An idle job's samples never stop coming."""
        return self._endings_written == self._endings_added

    def close(self) -> None:
        self._stopping.set()
        self._has_updates.set()
        if self._thread.is_alive():
            self._thread.join()
        else:
            self._finish()

    def write(self) -> None:
        now, endings = self._clock(), self._endings_added
        self._drain_inbox()
        if self._failed_at is not None and abs(now - self._failed_at) < _RETRY_AFTER_S:
            return
        self._try_writing(now)
        if not any(each.ended for each in self._unwritten.values()):
            self._endings_written = endings

    def _try_writing(self, now: float) -> None:
        try:
            self._write_all(now)
            self._trim(now)
        except DamagedError as error:
            if error.should_report:
                self._complain(str(error))
        except HistoryError as error:
            if self._failed_at is None:
                self._complain(f"{error} gpumon goes on watching, but records nothing meanwhile.")
            self._failed_at = now
        else:
            self._failed_at = None

    def _work(self) -> None:
        while not self._stopping.is_set():
            if self._has_updates.wait(2 * WRITE_WITHIN_S):
                self._stopping.wait(self.seconds_until_due)
                self._has_updates.clear()
            self.write()
        self._finish()

    def _finish(self) -> None:
        # This is the last chance, so it retries at once. A repair uses up the first try.
        for _try in range(2):
            self._drain_inbox()
            self._try_writing(self._clock())
        if self._failed_at is not None and any(each.readings for each in self._unwritten.values()):
            self._complain("The history still cannot be written, so its last minutes are lost.")
        if self._has_written:
            with contextlib.suppress(HistoryError), self._database.use(to_write=True) as connection:
                updates.release(connection, self._name)
        self._database.close()

    def _drain_inbox(self) -> None:
        while not self._inbox.empty():
            update = self._inbox.get()
            known = self._unwritten.get(update.job)
            if known is None:
                known = self._unwritten[update.job] = RunUpdate(update.job)
            known.environment.update(update.environment)
            known.readings += update.readings
            known.leap_s += update.leap_s
            known.entries += update.entries
            known.results += update.results
            known.origin = update.origin or known.origin
            known.arguments = update.arguments or known.arguments
            known.pace = update.pace or known.pace
            known.diagnosis = update.diagnosis or known.diagnosis
            known.progress = update.progress or known.progress
            if update.ending and (update.ending.was_training or known.ending is None):
                known.ending = update.ending
            known.ended = update.ended or (known.ended and not update.readings)
        if self._failed_at is not None:
            self._unwritten = dict(list(self._unwritten.items())[-_MOST_UNWRITTEN_JOBS:])
            for known in self._unwritten.values():
                del known.readings[:-_MOST_UNWRITTEN_READINGS]
                del known.entries[:-_MOST_UNWRITTEN_ENTRIES]

    def _write_all(self, now: float) -> None:
        if not self._unwritten:
            return
        with self._database.use(to_write=True) as connection:
            waiting = self._unwritten.values()
            left = [
                each for each in waiting if not updates.write(connection, each, self._name, now)
            ]
        self._has_written = True
        self._unwritten = {each.job: each for each in left}
        for each in left:
            each.readings, each.results, each.origin, each.leap_s = [], [], None, 0
            del each.entries[:-_MOST_UNWRITTEN_ENTRIES]

    def _trim(self, now: float) -> None:
        limits = self._limits()
        if limits != self._known_limits:
            self._known_limits, self._trim_at = limits, now + _NEW_LIMITS_WAIT_S
        is_early = now < self._trim_at <= now + _TRIM_EVERY_S
        if is_early or self._stopping.is_set() or not self._database.path.exists():
            return
        for _step in range(_TRIM_STEPS_AT_ONCE):  # More steps would delay new samples.
            with self._database.use(to_write=True) as connection:
                more = retention.trim_one_step(connection, now, *limits)
                is_too_large = not more and retention.is_too_large(connection, limits[1])
            if is_too_large and not self._has_reported_size:
                self._has_reported_size = True
                self._complain(
                    f"The history is larger than its limit of {limits[1]} MB, and gpumon deletes "
                    "no run for that. Raise the limit in Settings, or delete runs in History."
                )
            if not more:
                self._trim_at = now + _TRIM_EVERY_S
                self._database.shrink()
                return
