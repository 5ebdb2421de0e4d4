"""This sink keeps the computer from going to sleep by itself while one of its jobs trains."""

import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Sequence

from gpumon.model.results.sweeps import LONGEST_GAP_S
from gpumon.monitor.state.views import Event, Sampled

_LETTING_GO_TAKES_S = 10


class StayAwake:
    def __init__(
        self, is_needed: Callable[[], bool], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._is_needed, self._clock = is_needed, clock
        self._needed_until = -math.inf
        self._is_asked = False
        self._orders: queue.SimpleQueue[bool | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._follow_orders, daemon=True)
        self._is_free = threading.Event()
        self._is_free.set()
        self.is_allowed = True
        self.is_active = False
        """The system has agreed to stay awake."""
        self.has_failed = False
        """The system was asked to, and offers no way."""

    def send(self, events: Sequence[Event]) -> None:
        if not any(isinstance(event, Sampled) for event in events):
            return
        # The idle timer may have run out long ago, so sleep could come between a sweep's runs.
        if self._is_needed():
            self._needed_until = self._clock() + LONGEST_GAP_S
        self._ask(self.is_allowed and self._clock() < self._needed_until)

    def let_go(self) -> None:
        """Stop at once, and do not wait for a sweep's next run."""
        self._needed_until = -math.inf
        self._ask(False)

    def wait_until_let_go(self) -> None:
        """Wait on any thread, as a desktop refuses to sleep while it is asked to stay awake."""
        self._is_free.wait(_LETTING_GO_TAKES_S)

    def close(self) -> None:
        self._orders.put(None)
        if self._thread.is_alive():
            self._thread.join()

    def _ask(self, is_wanted: bool) -> None:
        if is_wanted != self._is_asked:
            self._is_asked = is_wanted
            self._orders.put(is_wanted)
            if self._thread.ident is None:
                self._thread.start()

    def _follow_orders(self) -> None:
        """Do the asking on this thread, as a desktop can take seconds to answer."""
        from wakepy import keep

        order = self._orders.get()
        while order is not None:
            self._is_free.clear()
            try:
                with keep.running(on_fail="pass") as mode:
                    self.is_active, self.has_failed = bool(mode.active), not mode.active
                    order = self._orders.get()
            except Exception as error:  # The desktop may have gone, and its promise with it.
                logging.getLogger(__name__).warning("Staying awake failed: %s", error)
                order = order and self._orders.get()
            self.is_active = self.has_failed = False
            self._is_free.set()
            order = None if order is None else self._orders.get()
