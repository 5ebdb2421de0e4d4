"""What ten times the processes or jobs cost, and how long they keep the window from answering."""

import contextlib
import time

from gpumon.agent.sampler import Sampler
from gpumon.agent.system import this_system
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import Configure
from tests.benchmarks.bench import bench, scripted_app, turn_event_loop
from tests.benchmarks.machine import BusyMachine, SetUp
from tests.rig.simulation import EPOCH, crowd
from tests.rig.window import buttons

TICKS = 240
PAGES = ("Self-test", "Read a log", "History", "Settings", "Overview")


def agent_ms(setup):
    with contextlib.ExitStack() as stack:
        _, driver, processes = stack.enter_context(bench())
        stack.enter_context(contextlib.closing(BusyMachine(setup, driver, processes)))
        sampler = stack.enter_context(contextlib.closing(Sampler(this_system())))
        while len(sampler.sample(Configure()).jobs) < setup.jobs:
            pass
        began = time.thread_time()
        for _ in range(TICKS):
            codec.encode(sampler.sample(Configure()))
        return (time.thread_time() - began) / TICKS * 1000


def milliseconds(act):
    began = time.perf_counter()
    act()
    turn_event_loop()
    return (time.perf_counter() - began) * 1000


def window_ms(jobs):
    """The mean time that a sample takes, the longest turn of the event loop, and each click."""
    with scripted_app() as (app, host):
        window, taken, clicks = app.open_window(), [], []
        for second in range(TICKS):
            sample = crowd(EPOCH + second, range(1, jobs + 1), gpu=70 + second % 30, cards=8)
            host.deliver(sample)
            taken.append([milliseconds(lambda: None) for _ in range(jobs // 100 + 2)])
        for text in PAGES:
            clicks.append(milliseconds(buttons(window)[text].click))
        first = milliseconds(lambda: window.subject_list.setCurrentRow(1))  # It builds the graphs.
        clicks.append(milliseconds(lambda: window.subject_list.setCurrentRow(jobs)))
        for text in ("1 hour", "1 min"):
            clicks.append(milliseconds(buttons(window)[text].click))
        steady = taken[TICKS // 2 :]
        return sum(map(sum, steady)) / len(steady), max(map(max, steady)), first, max(clicks)


def main():
    base = agent_ms(SetUp(1, 5, 130))
    print(f"agent, 130 processes, 5 jobs:   {base:6.2f} ms a sample")
    for setup in (SetUp(1, 5, 1300), SetUp(1, 50, 175)):
        cost = agent_ms(setup)
        named = f"{setup.processes} processes, {setup.jobs} jobs:"
        print(f"agent, {named:<25}{cost:6.2f} ms a sample ({cost / base:.1f})", flush=True)
    previous = None
    for jobs in (5, 50, 500):
        mean, longest, first, click = window_ms(jobs)
        print(
            f"window, {jobs:>3} jobs: {mean:6.1f} ms a sample ({mean / (previous or mean):.1f}), "
            f"busy for at most {longest:.0f} ms; the first job's page opens in {first:.0f} ms, "
            f"and other clicks take at most {click:.0f} ms",
            flush=True,
        )
        previous = mean


if __name__ == "__main__":
    main()
