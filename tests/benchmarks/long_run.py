"""Opening and exporting one very long run, against a short one."""

import contextlib
import os
import subprocess
import time

from gpumon.history.updates import RunUpdate
from gpumon.model.results.runs import Identity
from tests.benchmarks.bench import scripted_app, turn_event_loop
from tests.benchmarks.history import DAY_S, noisy, timed
from tests.rig.processes import GPUMON
from tests.rig.runs import store


def record(hours, ending):
    """Through the real writer, so that all but its last week is thinned."""
    job = Identity("local", 1, ending - hours * 3600, "train.py", "/train.py")
    for hour in range(job.started, ending, 3600):
        readings = [noisy(second) for second in range(hour, hour + 3600)]
        store(RunUpdate(job, readings=readings), now=hour + 3600)


def export(suffix):
    """Seconds and peak megabytes. A child of this process would start with its peak."""
    target = os.path.join(os.environ["XDG_DATA_HOME"], f"run{suffix}")
    began, peak = time.perf_counter(), 0
    with subprocess.Popen([*GPUMON, "export", "1", target]) as process:
        while process.poll() is None:
            with (
                contextlib.suppress(OSError, IndexError),
                open(f"/proc/{process.pid}/status") as file,
            ):
                peak = int(file.read().split("VmHWM:")[1].split()[0])
            time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - began, peak / 1000


def main():
    for hours in (1, 30 * DAY_S // 3600):
        with scripted_app() as (app, _):
            record(hours, int(time.time()))
            window = app.open_window()
            turn_event_loop()
            timed(window, "History", "1 run")
            seconds, longest = timed(window, "Open", "Began 2")
            print(
                f"{hours} hours: opens in {seconds:.2f} s; busy for {longest * 1000:.0f} ms at most"
            )
            for suffix in (".html", ".csv"):
                print("  {}: {:.1f} s, {:.0f} MB".format(suffix, *export(suffix)), flush=True)


if __name__ == "__main__":
    main()
