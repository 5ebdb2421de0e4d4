"""Other threads hand work to the monitor's thread through the inbox."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from gpumon.model.errors import UserError
from gpumon.monitor.error_log import note_unexpected
from gpumon.monitor.state.views import Event

_T = TypeVar("_T")
Task = Callable[[], Iterable[Event | None] | None]
"""A task returns its events. A long one yields None wherever it can be paused."""


class Inbox:
    def __init__(self, wake: Callable[[], None] | None) -> None:
        """Make an inbox that calls `wake`, from any thread, when there is something to run."""
        self._wake, self.is_closed = wake, False
        self._tasks: queue.SimpleQueue[Task] = queue.SimpleQueue()
        self._under_way: Iterator[Event | None] = iter(())

    def post(self, task: Task) -> None:
        """Add a task, from any thread."""
        self._tasks.put(task)
        wake = self._wake  # Another thread may clear it meanwhile.
        if wake:
            wake()

    def tell(self, event: Event) -> None:
        self.post(lambda: [event])

    def in_background(
        self, work: Callable[[], _T], done: Callable[[_T], None], failed: Callable[[str], None]
    ) -> None:
        """Run `work` on a new thread, then call `done` or `failed` on the monitor's thread."""

        def run() -> None:
            try:
                finish: Callable[[], None] = partial(done, work())
            except UserError as error:
                finish = partial(failed, str(error))
            except Exception as error:
                finish = partial(failed, note_unexpected(error))

            def task() -> None:
                finish()  # Whatever a callback returns is no event.

            self.post(task)

        threading.Thread(target=run, daemon=True).start()

    def run_tasks(self, wait_s: float, may_pause: bool) -> Iterator[Event]:
        """Wait up to `wait_s` for a task, then run tasks until none is left or one pauses."""
        while True:
            for event in self._under_way:
                if event is not None:
                    yield event
                elif may_pause:
                    self.post(lambda: None)  # So that it is taken up again.
                    return
            try:
                task = self._tasks.get(timeout=wait_s)
            except queue.Empty:
                return
            self._under_way, wait_s = iter(task() or ()), 0

    def close(self) -> None:
        self.is_closed = True
        self._wake = None  # Background work may still end, with nobody left to wake.
