"""This module asks Slurm for its queue, and shares the answer with the user's other gpumons."""

import contextlib
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Optional

from gpumon.atomic_files import make_private_folder, text_of, write_atomically
from gpumon.hosts.kinds.slurm import ClusterHost
from gpumon.model.errors import RefusedError, UserError
from gpumon.model.readings.slurm import Queue
from gpumon.model.wire import codec
from gpumon.monitor.folders import state_folder

ASK_EVERY_S = 31.0
"""No minute holds more than two questions to the controller, which all users share."""
_AFTER_A_REFUSAL_S = 600
"""A refused login is tried again this seldom, unless the user opens a connection to share."""


@dataclass(frozen=True)
class Asked:
    """This has neither a queue nor a failure while the answer is on its way."""

    time: float = 0.0
    queue: Optional[Queue] = None  # noqa: UP045 (the codec)
    failure: str = ""
    refused_at: float = 0.0


def file_for(host: str, kind: str) -> Path:
    return state_folder() / "clusters" / f"{zlib.crc32(host.encode()):08x}-{kind}.json"


def store(path: Path, record: object) -> None:
    """Write a record. Without the file gpumon still works, but forgets more when it quits."""
    with contextlib.suppress(OSError):
        make_private_folder(path.parent)
        write_atomically(path, codec.encode(record).encode())


class QueueReader:
    def __init__(self, host: ClusterHost, clock: Callable[[], float] = time.time) -> None:
        self._host, self._clock = host, clock
        self._file = file_for(host, "queue")
        self._latest = Asked()

    @property
    def is_due(self) -> bool:
        is_answered = self._latest.queue is not None or bool(self._latest.failure)
        return not (is_answered and self._is_fresh(self._latest))

    def read(self) -> Asked:
        """Return the latest answer, and ask for a new one if that is old. This may take seconds."""
        with contextlib.suppress(codec.WireError):
            shared: Asked = codec.decode(text_of(self._file), Asked)
            if self._is_fresh(shared) or shared.time > self._latest.time:
                self._latest = shared
        if not self._is_fresh(self._latest):
            before, now = self._latest, self._clock()
            store(self._file, Asked(now))
            self._latest = self._ask(before, now)
            store(self._file, self._latest)
        return self._latest

    def _is_fresh(self, asked: Asked) -> bool:
        return 0 <= self._clock() - asked.time < ASK_EVERY_S

    def _ask(self, before: Asked, now: float) -> Asked:
        login = self._host.login
        try:
            was_refused = 0 <= now - before.refused_at < _AFTER_A_REFUSAL_S
            if was_refused and login and not login.has_an_open_login():
                return replace(before, time=now)
            queue = self._host.read_queue()
        except UserError as error:
            refused_at = now if isinstance(error, RefusedError) else 0.0
            return Asked(self._clock(), failure=str(error), refused_at=refused_at)
        return Asked(self._clock(), queue)
