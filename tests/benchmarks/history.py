"""The size of a month's history, and how long the window takes over it."""

import random
import time

from gpumon.history.updates import RunUpdate
from gpumon.model.results.runs import Identity, Reading
from gpumon.model.settings import Settings
from gpumon.monitor.history.sink import history_path
from tests.benchmarks.bench import scripted_app, turn_event_loop
from tests.rig.runs import store
from tests.rig.window import buttons, shown_text

DAY_S = 86_400
_random = random.Random(1)


def noisy(second):
    load, cores = _random.uniform(0, 100), _random.uniform(0, 16)
    return Reading(second, 1, load, cores, 23_000, 30_000, cores * 20, _random.randint(60, 350))


def record(days, ending):
    """A run a day, written and tidied by the real writer, with the default limits."""
    limits = (Settings().history_days, Settings().history_mb)
    for hour in range(ending - days * DAY_S, ending, 3600):
        day = (ending - 1 - hour) // DAY_S
        job = Identity("local", day + 1, ending - day * DAY_S, "train.py", "/train.py")
        readings = [noisy(second) for second in range(hour, hour + 3600)]
        store(RunUpdate(job, readings=readings), now=hour + 3600, limits=limits)
    return sum(file.stat().st_size for file in history_path().parent.glob("history*")) / 1e6


def timed(window, text, until):
    """Seconds until it shows, and the longest that the window was busy meanwhile."""
    began = turned = time.perf_counter()
    longest, shown = 0, False
    buttons(window)[text].click()
    while not shown:
        shown = until in shown_text(window)
        turn_event_loop()
        longest = max(longest, time.perf_counter() - turned)
        turned = time.perf_counter()
        time.sleep(0.02)
    return time.perf_counter() - began, longest


def main():
    for days in (3, 30):
        with scripted_app() as (app, _):
            megabytes, window = record(days, int(time.time())), app.open_window()
            turn_event_loop()
            print(f"{days} days of training: {megabytes:.0f} MB")
            for what, text, until in (
                ("the list", "History", f"{days} runs"),
                ("a 24-hour run", "Open", "Began 2"),
            ):
                seconds, longest = timed(window, text, until)
                print(f"  {what}: {seconds:.2f} s; busy for at most {longest * 1000:.0f} ms")


if __name__ == "__main__":
    main()
