"""A week at full speed, with jobs coming and going: does anything grow?"""

import contextlib
import gc
import subprocess
import sys

import psutil

from gpumon.agent.sampler import Sampler
from gpumon.agent.system import this_system
from gpumon.history import writer
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import Configure
from tests.benchmarks.bench import bench, scripted_app, turn_event_loop
from tests.rig.driver import CARD
from tests.rig.simulation import EPOCH, crowd

DAY_S = 86_400
JOB_S = 1800


def report(what, day, processes):
    gc.collect()
    print(
        f"{what}, day {day}: {sum(p.memory_info().rss for p in processes) / 2**20:6.1f} MiB, "
        f"{sum(p.num_fds() for p in processes)} handles, "
        f"{sum(p.num_threads() for p in processes)} threads",
        flush=True,
    )


def app_week():
    """One job runs all week. Beside it a new one begins each half hour, and every other starves."""
    writer.WRITE_WITHIN_S = 0.05  # Or hours of samples would queue up between two writes.
    with scripted_app() as (app, host):
        for second in range(7 * DAY_S):
            short = [second // JOB_S + 2] if second % JOB_S < JOB_S - 60 else []
            loads = lambda number: 5 if number % 4 == 0 else 90  # noqa: E731
            host.deliver(crowd(EPOCH + second, [1, *short], loads, cards=2))
            turn_event_loop()
            if second % 3600 == 0:
                window = app.open_window()
            elif second % 3600 == 120:
                window.close()
            if second % DAY_S == DAY_S - 1:
                host.asked.clear()
                report("app", second // DAY_S + 1, [psutil.Process()])


def agent_week():
    """Real processes, sampled every 10 s, with the driver crashing once in each job's time."""
    with bench() as (_, driver, processes), contextlib.ExitStack() as stack:
        now, job = [0.0], None
        sampler = stack.enter_context(contextlib.closing(Sampler(this_system(), lambda: now[0])))
        for second in range(0, 7 * DAY_S, 10):
            now[0] = second
            if second % JOB_S == 0:
                processes.close()
                job = processes.job("obey.py")
            if second % JOB_S in (0, 60, 70):
                fault = ["fault crash=1"] * (second % JOB_S == 60)
                driver.set(f"{CARD} util=90", f"proc pid={job.pid} mem=3000 sm=90", *fault)
            codec.encode(sampler.sample(Configure()))
            if second % DAY_S == DAY_S - 10:
                readers = [p for p in psutil.Process().children() if p.pid != job.pid]
                report("agent", second // DAY_S + 1, [psutil.Process(), *readers])


if __name__ == "__main__":
    if sys.argv[1:]:
        {"app": app_week, "agent": agent_week}[sys.argv[1]]()
    else:
        command = [sys.executable, "-m", "tests.benchmarks.week"]
        halves = [subprocess.Popen([*command, half]) for half in ("app", "agent")]
        sys.exit(max([half.wait() for half in halves]))
