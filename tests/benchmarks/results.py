"""How long the window takes to open a run of many epochs, and a sweep of many runs."""

import math
import random
import time

from gpumon.model.readings.origins import Origin
from gpumon.monitor.history.sink import history_path
from tests.benchmarks.bench import scripted_app, turn_event_loop
from tests.rig.results import fit_of, trial_of
from tests.rig.runs import ended_run, store
from tests.rig.window import buttons

_random = random.Random(1)
ORIGIN = Origin("fit()\n" * 500, "a" * 40, tuple(f"package{n} 1.0" for n in range(200)))


def fit(epochs):
    names = ("loss", "accuracy", "val_loss", "val_accuracy")
    decay = [math.exp(-5 * epoch / epochs) for epoch in range(epochs)]
    return fit_of(**{name: [each + _random.random() / 9 for each in decay] for name in names})


def long_run(epochs):
    return [ended_run(1, results=[fit(epochs)])]


def sweep(runs):
    words = (("--lr", str(n / 1e4), "--seed", str(n % 5)) for n in range(runs))
    return [
        ended_run(n + 1, *each, first=n * 105, results=[fit(100)], origin=ORIGIN)
        for n, each in enumerate(words)
    ]


def study(trials):
    return [ended_run(1, results=[trial_of(n, _random.random(), lr=n) for n in range(trials)])]


def timed(window, text, is_done):
    """Seconds from a click until the page has been painted."""
    began = time.perf_counter()
    buttons(window)[text].click()
    while not is_done():
        turn_event_loop()
        time.sleep(0.005)
    window.grab()
    return time.perf_counter() - began


def measure(updates):
    with scripted_app() as (app, _):
        store(*updates)
        window = app.open_window()
        page = window.history_page
        turn_event_loop()
        times = [timed(window, "History", page.runs.table.topLevelItemCount)]
        has_curves = len(updates) > 1
        times.append(
            timed(
                window,
                "Open",
                lambda: (
                    page.currentWidget() is not page.runs
                    and (not has_curves or page.sweep.chart.lines)
                ),
            )
        )
        if has_curves:
            times.append(
                timed(window, "Draw all", lambda: len(page.sweep.chart.lines) == len(updates))
            )
        return times, sum(f.stat().st_size for f in history_path().parent.glob("history*")) / 1e6


def main():
    measure(long_run(10))  # The first graphs of a start are slow for other reasons.
    for kind, sizes in ((long_run, (100, 10_000)), (sweep, (6, 500)), (study, (6, 500))):
        small, _ = measure(kind(sizes[0]))
        large, megabytes = measure(kind(sizes[1]))
        print(f"{kind.__name__} of {sizes[1]}: {megabytes:.1f} MB")
        for what, one, other in zip(
            ("the list", "opening", "all curves"), large, small, strict=False
        ):
            print(f"  {what}: {one:.2f} s, {one / other:.1f} times that of {sizes[0]}")


if __name__ == "__main__":
    main()
