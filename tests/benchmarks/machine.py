"""A machine with so many cards, jobs and processes, and loads that change every second."""

import random
import subprocess
import threading
from typing import NamedTuple

import psutil

from tests.rig.driver import CARD


class SetUp(NamedTuple):
    gpus: int
    jobs: int
    processes: int
    list_ms: float = 0
    """The driver takes this much CPU time for each list of a card's processes."""


NO_JOB, SMALL, LARGE = SetUp(1, 0, 130), SetUp(1, 2, 130), SetUp(8, 50, 1190)


class BusyMachine:
    def __init__(self, setup, driver, processes):
        self._setup, self._driver = setup, driver
        self._pids = [processes.job("obey.py").pid for _ in range(setup.jobs)]
        for _ in range(setup.processes - len(psutil.pids())):
            processes.start(["sleep", "infinity"], stdin=subprocess.DEVNULL)
        self._random, self._stopping = random.Random(1), threading.Event()
        self._change()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def close(self):
        self._stopping.set()
        self._thread.join()

    def _run(self):
        while not self._stopping.wait(1):
            self._change()

    def _change(self):
        lines, card = [], f"{CARD} list_ms={self._setup.list_ms}"
        for index in range(self._setup.gpus):
            load, pids = self._random.randint(70, 100), self._pids[index :: self._setup.gpus]
            lines.append(f"{card} util={load} mem_used={1000 * len(pids)}")
            lines += [f"proc pid={pid} mem=1000 sm={load // len(pids)}" for pid in pids]
        self._driver.set(*lines)
