"""Speed and time left as `watch` gives them for a real job that pauses, slows down and crashes."""

import bisect
import json
import signal
import subprocess
import threading
import time
from itertools import pairwise

from tests.benchmarks.bench import bench
from tests.rig.driver import CARD
from tests.rig.processes import GPUMON, LOAD_JAX

STEPS, EPOCHS = 400, 250
SCRIPT = f"""{LOAD_JAX}
import pathlib, sys, time

def order():
    return pathlib.Path(sys.argv[1]).read_text()

def train_step():
    while order() == "wait":
        time.sleep(0.2)
    time.sleep(float(order()))
    print(time.time(), flush=True)

print(flush=True)
for epoch in range({EPOCHS}):
    for step in range({STEPS}):
        train_step()
"""
PHASES = (
    ("A steady start", "0.05", 90, 150),
    ("A wait in the loop", "wait", 0, 120),
    ("Going on after it", "0.05", 90, 60),
    ("Three times slower", "0.15", 31, 60),
    ("Suspended", "stop", 0, 40),
    ("Going on, twice as fast", "0.075", 62, 60),
    ("Twice as fast, at the same load", "0.037", 62, 100),
)
"""Each has its name, the seconds for a step or another order, the GPU's load, and its seconds."""


def run_job():
    """Return the times of the steps and of the phases, the progress shown, and the stored run."""
    with bench() as (folder, driver, processes):
        (folder / "train.py").write_text(SCRIPT)

        def tell(order):
            (folder / "new").write_text(order)
            (folder / "new").replace(folder / "order")

        def runs():
            return json.loads(subprocess.check_output([*GPUMON, "history", "--json"]))

        tell(PHASES[0][1])
        watch = processes.watch()
        job, steps, times = processes.job(folder / "train.py", folder / "order"), [], []
        threading.Thread(target=lambda: steps.extend(map(float, job.stdout)), daemon=True).start()
        for _, order, load, seconds in PHASES:
            job.send_signal(signal.SIGSTOP if order == "stop" else signal.SIGCONT)
            if order != "stop":
                tell(order)
            driver.set(
                f"{CARD} util={load} mem_used=7000", f"proc pid={job.pid} mem=7000 sm={load}"
            )
            times.append(time.time())
            time.sleep(seconds)
        times.append(time.time())
        tell("crash")
        watch.wait("ended", pid=job.pid)
        processes.end(watch.process)
        samples = watch.find("sample")
        shown = [(s["time"], j["progress"]) for s in samples for j in s["jobs"]]
        return steps, times, shown, runs()[0]


def is_right(progress, done, rate):
    if not rate:
        return progress["steps_per_second"] is None and progress["seconds_left"] is None
    speed, left_s = progress["steps_per_second"] or 0, progress["seconds_left"] or 0
    return max(abs(speed / rate - 1), abs(left_s * rate / (STEPS * EPOCHS - done) - 1)) <= 0.15


def main():
    steps, times, shown, run = run_job()
    print("| Phase | Within 15 % after |\n|---|---|")
    for (name, *_), (began, ended) in zip(PHASES, pairwise(times), strict=True):
        rate = sum(began + 1 < step < ended - 1 for step in steps) / (ended - began - 2)
        during = [each for each in shown if began <= each[0] < ended - 1]
        wrong = [at for at, it in during if not is_right(it, bisect.bisect(steps, at), rate)]
        after_s = max(wrong, default=began - 1) + 1 - began
        print(f"| {name} | {'never' if began + after_s >= ended - 1 else f'{after_s:.0f} s'} |")
    counts = [progress["step"] for _, progress in shown if progress["step"] is not None]
    print(f"\nThe step fell {sum(b < a for a, b in pairwise(counts))} times.")
    print(f"It crashed at step {len(steps)}, in epoch {len(steps) // STEPS + 1}.")
    print(f"The history has {run['progress']}, at {run['steps_per_second']:.1f} steps a second.")


if __name__ == "__main__":
    main()
