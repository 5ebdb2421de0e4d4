"""Made-up runs, written into the history by the real writer."""

import contextlib

from gpumon.history.updates import RunUpdate
from gpumon.history.writer import HistoryWriter
from gpumon.model.readings.profiles import Pace
from gpumon.model.results.endings import Outcome
from gpumon.model.results.runs import Entry, Identity, Reading, StoredEnding
from gpumon.monitor.history.sink import history_path

START = 1_790_000_000


def run_update(
    first=0,
    seconds=300,
    name="train.py",
    pid=42,
    gpu=8.0,
    host="local",
    rate=None,
    size=None,
    **more,
):
    job = Identity(host, pid, START, name, f"/home/quillfeather/{name}")
    readings = [
        Reading(START + n, 1, gpu + n % 3 - 1, 2.4, 7000, 2000, 0, 90)
        for n in range(first, first + seconds)
    ]
    verdict = "underfed" if gpu < 30 else "working"
    kinds = ["verdict", "alert"] if gpu < 30 else ["verdict"]
    entries = [
        Entry(START + first + 120, kind, verdict, f"{name} is {verdict}", "", "", 110)
        for kind in kinds
    ]
    environment = {"TensorFlow": "2.22.0", "Card": "RTX 3070"}
    return RunUpdate(job, environment, readings, entries, Pace(rate, batch_size=size), **more)


def ended_run(pid, *arguments, outcome=Outcome.FINISHED, first=0, seconds=100, **more):
    ending = StoredEnding(
        outcome, START + first + seconds, f"It {outcome.value}", "", lasted_s=seconds
    )
    more = {"gpu": 90, "ending": ending, "ended": True, "arguments": arguments, **more}
    return run_update(first, seconds, pid=pid, **more)


def let_time_pass(now, limits=(3650, 1000)):
    """The history believes a reading of the clock once a later one bears it out."""
    store(now=now, limits=limits)
    store(now=now + 7 * 86400, limits=limits)


def store(*everything, now=START, limits=(3650, 1000), complaints_are_fine=False):
    complaints = []
    writer = HistoryWriter(history_path(), lambda: limits, complaints.append, lambda: now)
    with contextlib.closing(writer):
        for each in everything:
            writer.add(each)
            writer.write()
        writer.write()
    assert complaints_are_fine or complaints == []
    return complaints


def thin(now):
    """Leaves no room at all."""
    return store(now=now, limits=(0, 0), complaints_are_fine=True)
