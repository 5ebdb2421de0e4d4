"""The supervisor runs the driver reader, and closes it when it fails or the card may sleep."""

import queue
import time
from dataclasses import dataclass, replace
from typing import Callable, Optional

from gpumon.agent.gpu.report import Report, Wanted
from gpumon.agent.system.interface import System
from gpumon.children import LineChild, describe_exit, module_command
from gpumon.model.readings.gpus import Driver, DriverState, Gpu, LostCard, NvmlError
from gpumon.model.wire import codec

_STALE_AFTER_S = 3.0
"""An answer that is older than this is dropped, as it would be shown as current."""
_HUNG_AFTER_S = 5.0
"""The driver counts as hung after this long. A healthy call takes milliseconds."""
_KILL_STARTING_AFTER_S = 14.0
"""Starting a card can take seconds, so a reader that has never answered gets this long."""
_RETRY_AFTER_S = 8.0
"""A failed reader is restarted after this long, which shows a recovery within 20 s."""
_MOST_STUCK_READERS = 3
"""A reader that is stuck in the kernel cannot be killed, so no more are started beyond this."""

_HUNG = Driver(DriverState.FAILING, "The NVIDIA driver is not responding: a call to it hangs.")
_SLOW = Driver(DriverState.FAILING, "The NVIDIA driver takes seconds to answer each call.")
_ASLEEP = Driver(
    DriverState.ASLEEP, "No job is busy, so gpumon has stopped reading the GPU to let it sleep."
)
_JETSON = Driver(
    DriverState.FAILING, "This is a Jetson, whose GPU gpumon cannot read. Jobs can still use it."
)
_CARD_IS_LOST = (NvmlError.GPU_IS_LOST, NvmlError.RESET_REQUIRED)
_NO_DRIVER = (NvmlError.LIBRARY_NOT_FOUND, NvmlError.DRIVER_NOT_LOADED)
_LINGER_S = 15.0
"""NVML stays open this long after its last use, so that a short pause restarts no reader."""
_BUS_CHECK_EVERY_S = 30.0
"""A card's power state is read only this often, as it matters only for long rests."""
_PEEK_EVERY_S = 120.0
"""An awake card is read this often, seldom enough that the reads never keep it awake."""


@dataclass(frozen=True)
class GpuReadings:
    driver: Optional[Driver]
    gpus: tuple[Gpu, ...] = ()


class GpuSupervisor:
    def __init__(self, system: System, clock: Callable[[], float] = time.monotonic) -> None:
        self._system = system
        self._clock = clock
        self._driver: Optional[Driver] = None
        self._reader: Optional[LineChild] = None
        self._lines: queue.SimpleQueue[tuple[float, Optional[str]]] = queue.SimpleQueue()
        self._stuck: list[LineChild] = []
        self._asked_at: Optional[float] = None
        self._has_answered = False
        self._late_answers = 0
        self._retry_at = 0.0
        self._seen_a_card = False
        self._lost_cards: dict[Optional[int], LostCard] = {}
        self.latest_report: Optional[Report] = None
        self._wanted = Wanted()

    def read(self, wait_s: float, wanted: Optional[Wanted] = None) -> GpuReadings:
        """Return fresh readings or none, and never block for much longer than `wait_s`."""
        self._wanted = wanted or Wanted()
        if self._asked_at is None and self._clock() >= self._retry_at:
            self._ask()
        gpus = () if self._asked_at is None else self._collect(self._asked_at, wait_s)
        if self._driver and self._lost_cards:
            lost = tuple(self._lost_cards.values())
            return GpuReadings(replace(self._driver, lost_cards=lost), gpus)
        return GpuReadings(self._driver, gpus)

    @property
    def is_settled(self) -> bool:
        """Return whether no answer is awaited, and there is no fault that may soon clear."""
        is_failing = self._driver is None or self._driver.state is DriverState.FAILING
        return self._asked_at is None and not is_failing

    def sleep(self) -> GpuReadings:
        """Close NVML, as merely holding it open keeps a laptop's card awake."""
        self.close()
        self._driver = _ASLEEP
        return GpuReadings(_ASLEEP)

    def close(self) -> Optional[int]:
        reader, self._reader, self._asked_at = self._reader, None, None
        code = reader.close(timeout_s=0.2) if reader else None
        if reader and code is None:
            self._stuck.append(reader)
        return code

    def _ask(self) -> None:
        if self._reader is None:
            self._stuck = [reader for reader in self._stuck if reader.alive]
            if len(self._stuck) >= _MOST_STUCK_READERS:
                return
            lines = self._lines = queue.SimpleQueue()
            self._has_answered = False
            try:
                self._reader = LineChild(
                    module_command("gpumon.agent.gpu.reader"),
                    lambda line: lines.put((self._clock(), line)),
                )
            except OSError as error:
                self._fail(f"The process that reads the GPU could not start: {error}.")
                return
            if self._driver is _ASLEEP:
                self._driver = None
        self._reader.send(codec.encode_row(self._wanted))
        self._asked_at = self._clock()

    def _collect(self, asked_at: float, wait_s: float) -> tuple[Gpu, ...]:
        try:
            answered_at, line = self._lines.get(timeout=wait_s)
        except queue.Empty:
            self._note_silence(self._clock() - asked_at)
            return ()
        if line is None:
            code = self.close()
            how = "" if code is None else f" ({describe_exit(code)})"
            self._fail(f"The NVIDIA driver's library crashed{how}.")
            return ()
        slow = self._has_answered and answered_at - asked_at > wait_s
        self._asked_at, self._has_answered = None, True
        report: Report = codec.decode(line, Report)
        self.latest_report, self._driver = report, self._describe(report)
        self._note_lost_cards(report)
        if not report.gpus:
            self._retry_at = self._clock() + _RETRY_AFTER_S
            # A library that did load stays loaded, and only a new process sees an upgrade.
            if not any(fault.code == NvmlError.LIBRARY_NOT_FOUND for fault in report.faults):
                self.close()
        elif slow:
            self._ask()  # So that the next tick has an answer too.
        fresh = self._clock() - asked_at <= _STALE_AFTER_S
        self._late_answers = 0 if fresh or not report.gpus else self._late_answers + 1
        if self._late_answers >= 2:
            self._driver = _SLOW
        return report.gpus if fresh else ()

    def _note_lost_cards(self, report: Report) -> None:
        """Remember a lost card until it answers again, as its job may take long to fail."""
        for gpu in report.gpus:
            self._lost_cards.pop(gpu.index, None)
            self._lost_cards.pop(None, None)
        for fault in report.faults:
            is_new = fault.code in _CARD_IS_LOST and fault.gpu_index not in self._lost_cards
            if is_new or fault.xids:
                self._lost_cards[fault.gpu_index] = LostCard(fault.gpu_index, fault.xids)

    def _note_silence(self, waited_s: float) -> None:
        if waited_s >= _HUNG_AFTER_S:
            self._driver = _HUNG
            if self._has_answered or waited_s >= _KILL_STARTING_AFTER_S:
                self.close()

    def _fail(self, reason: str) -> None:
        self._driver = Driver(DriverState.FAILING, reason)
        self._retry_at = self._clock() + _RETRY_AFTER_S

    def _describe(self, report: Report) -> Driver:
        version = report.driver_version
        self._seen_a_card = self._seen_a_card or bool(report.gpus)
        if not report.faults:
            if report.gpus:
                return Driver(DriverState.OK, "The NVIDIA driver is answering.", version)
            if self._seen_a_card or self._system.cards():
                return Driver(DriverState.FAILING, "The NVIDIA driver lists no GPU.", version, True)
            return Driver(DriverState.ABSENT, "The NVIDIA driver lists no GPU.", version)
        code = report.faults[0].code
        if code in _NO_DRIVER and not self._seen_a_card:
            cards = self._system.cards()
            if any(card.is_a_jetson for card in cards or ()):
                return _JETSON
            # CUDA packages put the library on machines with no card, so the bus has the last word.
            if cards == [] or (cards is None and code == NvmlError.LIBRARY_NOT_FOUND):
                missing = "loaded" if code == NvmlError.DRIVER_NOT_LOADED else "installed"
                reason = f"No NVIDIA card was found, and NVIDIA's driver is not {missing}."
                return Driver(DriverState.ABSENT, reason)
        reason = " ".join(fault.describe() for fault in report.faults)
        blocks = not report.gpus and code in (*_NO_DRIVER, NvmlError.VERSION_MISMATCH)
        return Driver(DriverState.FAILING, reason, version, blocks)


class RestPolicy:
    def __init__(self, system: System) -> None:
        self._system = system
        self._needed_at: Optional[float] = None
        self._next_check = 0.0
        self._resting = False

    def should_rest(self, now: float, needed: bool) -> bool:
        """Return whether to close NVML, which is `needed` for a busy job or an open window."""
        if needed:
            self._needed_at, self._resting, self._next_check = now, False, now + _LINGER_S
        elif now >= self._next_check:
            self._check_cards(now)
        return self._resting

    def _check_cards(self, now: float) -> None:
        cards = self._system.cards() or []
        self._next_check = now + _BUS_CHECK_EVERY_S
        if self._system.hides_a_card_that_can_sleep():
            self._resting = True  # There is no telling when a look would be free.
            return
        self._resting = any(card.can_sleep for card in cards)
        # While something else keeps the card awake, a look is free, and may find a job that uses
        # no known framework. Only a brief one: otherwise we would become that something.
        peek_is_due = self._needed_at is None or now - self._needed_at >= _PEEK_EVERY_S
        if self._resting and peek_is_due and all(card.awake for card in cards):
            self.should_rest(now, needed=True)
