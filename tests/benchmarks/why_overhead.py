"""What one "Why?" costs: its CPU time, and the speed of a job that keeps two cores busy."""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import threading
import time

from gpumon.hosts.kinds import LOCAL
from gpumon.monitor.monitor import Monitor
from gpumon.suite.cost import processes_of
from tests.benchmarks.bench import bench
from tests.rig.driver import CARD
from tests.rig.processes import GPUMON, JOBS

ROUNDS, PAUSE_S = 10, 5
JOB = """
import os, sys
sys.path.insert(0, sys.argv[1])
from common import data, dense, train_step_of
import tensorflow as tf
train_step, batch = train_step_of(dense(units=1024)), [*map(tf.constant, data(rows=1024))]
for step in range(10**9):
    train_step(*batch)
    os.write(1, b".")
"""


def cpu_seconds(job):
    """Of this thread, of its agent with all that it has run, and of commands that have ended."""
    running = [each for each in processes_of(os.getpid())[1:] if each.pid != job.pid]
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.thread_time() + sum(ended[:2]) + sum(sum(p.cpu_times()[:4]) for p in running)


def measure(name, job, steps, ask, pause):
    def rate(during):
        began, before, cpu = time.monotonic(), len(steps), cpu_seconds(job)
        during()
        took = time.monotonic() - began
        return (len(steps) - before) / took, took, cpu_seconds(job) - cpu

    rounds, before = [], rate(pause)[0]
    for _ in range(ROUNDS):
        (during, took, cpu), after = rate(ask), rate(pause)[0]
        rounds.append((during / statistics.fmean([before, after]), took, cpu))
        before = after
    ratios, times, cpus = zip(*rounds, strict=True)
    print(
        f"{name}: {statistics.median(cpus):.2f} CPU s; the job runs at "
        f"{statistics.median(ratios):.3f} of its usual {after:.0f} steps a second "
        f"({min(ratios):.2f} to {max(ratios):.2f}); slowest answer {max(times):.1f} s",
        flush=True,
    )


def in_the_app(job, steps):
    with contextlib.closing(Monitor(None)) as monitor:

        def ask():
            asking = monitor.ask_why(LOCAL, job.pid, None, lambda _: None)
            while asking.running:
                monitor.poll(wait_s=1)
            assert asking.report.samples >= 80

        def pause():
            until = time.monotonic() + PAUSE_S
            while time.monotonic() < until:
                monitor.poll(wait_s=max(0, until - time.monotonic()))

        ask()
        measure("in the running app", job, steps, ask, pause)


def as_a_command(job, steps):
    def ask():
        subprocess.run([*GPUMON, "why", str(job.pid)], stdout=subprocess.DEVNULL)

    ask()
    measure("as a command", job, steps, ask, lambda: time.sleep(PAUSE_S))


def main():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with bench() as (folder, driver, processes):
        (folder / "train.py").write_text(JOB)
        command = [sys.executable, folder / "train.py", JOBS / "why"]
        job = processes.start(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        driver.set(f"{CARD} util=90 mem_used=1000", f"proc pid={job.pid} mem=1000 sm=90")
        steps = []
        job.stdout.read(100)
        threading.Thread(
            target=lambda: steps.extend(iter(lambda: job.stdout.read(1), b"")), daemon=True
        ).start()
        cores = sum(processes_of(job.pid)[0].cpu_times()[:2])
        time.sleep(PAUSE_S)
        cores = (sum(processes_of(job.pid)[0].cpu_times()[:2]) - cores) / PAUSE_S
        print(f"the job uses {cores:.1f} of 2 cores")
        in_the_app(job, steps)
        as_a_command(job, steps)


if __name__ == "__main__":
    main()
