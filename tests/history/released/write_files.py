"""Adds to a history with a release's own code, which must be the first on the module path.

With 2a64f26, it turned a copy of `history-1.sqlite` into `history-1-repeats.sqlite`. With bb306fd,
it turned a copy of that into `history-2.sqlite`. Usage: python write_files.py 1|2 FILE
"""

import contextlib
import sqlite3
import sys
from importlib import import_module
from pathlib import Path

START = 1_790_000_000
NOW = START + 9 * 86_400 + 100


def write_with_first_release(path):
    runs, news = import_module("gpumon.model.runs"), import_module("gpumon.history.writing").News
    scribe = import_module("gpumon.history.scribe").Scribe
    train = runs.Identity("local", 42, START, "train.py", "/home/quillfeather/train.py")
    later = runs.Identity("lab", 43, START, "später.py", "/home/quillfeather/später.py")
    with contextlib.closing(scribe(path, lambda: (3650, 500), sys.exit, lambda: NOW)) as writer:
        writer.add(news(train, ended=True))  # The new writer takes the runs over.
        writer.add(news(later))
        writer.close()
        for job, second, kind, name, headline in (
            (train, 130, "finding", "python-input", "superseded"),
            (train, 130, "finding", "column-major", "found only once"),
            (train, 400, "finding", "python-input", "the latest by time"),
            (train, 300, "finding", "python-input", "superseded"),
            (train, 410, "notice", "hot", "first notice"),
            (train, 420, "notice", "hot", "second notice"),
            (train, 500, "alert", "underfed", "second alert"),
            (later, 777_650, "finding", "python-input", "superseded"),
            (later, 777_650, "finding", "python-input", "the later of two at one time"),
        ):
            entry = runs.Entry(START + second, kind, name, headline)
            writer.add(news(job, entries=[entry], ended=job is train))


def write_with_second_release(path):
    runs = import_module("gpumon.model.runs")
    history = import_module("gpumon.history.writer").HistoryWriter
    made_up = import_module("tests.rig.runs")
    crashed = import_module("gpumon.model.endings").Outcome.CRASHED
    update = made_up.run_update(
        9 * 86_400,
        60,
        "sweep.py",
        pid=44,
        rate=2.5,
        ended=True,
        arguments=("--lr", "1e-3"),
        ending=runs.StoredEnding(crashed, NOW, "sweep.py crashed", "It ran out of memory.", "", 1),
        diagnosis=runs.Diagnosis("python-input", "The GPU waits for data"),
        progress=import_module("gpumon.model.progress").RunProgress(150, 2, 10),
    )
    update.entries += [
        runs.Entry(NOW - 50, "finding", "python-input", "found in a third run"),
        runs.Entry(NOW - 40, "comparison", "rerun", "No faster than the last run"),
    ]
    with contextlib.closing(history(path, lambda: (3650, 500), sys.exit, lambda: NOW)) as writer:
        writer.add(update)
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        import_module("gpumon.history.queries").set_label(connection, 3, "Baseline", "Keep it.")


if __name__ == "__main__":
    write = write_with_first_release if sys.argv[1] == "1" else write_with_second_release
    write(Path(sys.argv[2]))
