"""From samples to what the history says of them."""

import contextlib
import time
from dataclasses import replace

import pytest

from gpumon.hosts.kinds import host_named
from gpumon.model.readings.gpus import GpuProcess, Throttle
from gpumon.model.results.series import GPU_PERCENT
from gpumon.monitor.history import actions, exports
from gpumon.monitor.history.run_clock import RunClock
from gpumon.monitor.history.sink import HistorySink
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.settings.store import SettingsFile
from tests.rig.scripted import ScriptedHost
from tests.rig.simulation import CARD, JOB, make_sample

DAY = 86_400
NEIGHBOUR = (GpuProcess(99, memory_mib=100),)


def recorded(samples, host_name="local"):
    monitor, host = Monitor(SettingsFile()), ScriptedHost()
    host.host = host_named(host_name)
    with contextlib.closing(monitor):
        monitor.add_sink(HistorySink(lambda: monitor.settings, pytest.fail))
        monitor.add_host(host)
        for sample in samples:
            host.deliver(sample)
            monitor.poll()
    (run,) = actions.find_runs()
    return actions.open_run(run.id)


def seconds(count):
    return range(int(time.time()), int(time.time()) + count)


def test_an_idle_job_is_not_credited_with_its_neighbour_s_load():
    whole = recorded(make_sample(t, gpu=95, cores=0.0, others=NEIGHBOUR) for t in seconds(90))
    assert whole.bands[-1].verdict.value == "idle"
    assert {reading.of(GPU_PERCENT) for reading in whole.readings[-20:]} == {None}


def test_the_whole_card_s_load_is_called_that():
    whole = recorded(make_sample(t, gpu=95, others=NEIGHBOUR) for t in seconds(20))
    assert whole.run.environment["GPU load"].startswith("The whole card's")


def test_a_leap_of_the_clock_counts_only_once_it_has_lasted():
    leaps = [0] * 20 + [30 * DAY] + [0] * 20 + [2 * DAY] * 70
    times = seconds(len(leaps))
    whole = recorded(make_sample(t + leap, gpu=95) for t, leap in zip(times, leaps, strict=True))
    parts = [actions.open_run(1, (first, first + 999)).readings for first in (0, 2 * DAY)]
    assert list(map(len, parts)) == [101, 10]
    assert whole.run.last_seen == times[-1] + 2 * DAY
    assert whole.run.duration_s == len(leaps)


@pytest.mark.parametrize("off_by", [7200, -7200, 400 * DAY])
@pytest.mark.parametrize(
    "wrong", [range(50, 62), range(12), range(20, 100), range(108, 120)], ids=str
)
def test_a_run_lasts_as_long_as_its_samples_whatever_the_clock_says(off_by, wrong):
    times = (t + off_by * (n in wrong) for n, t in enumerate(seconds(120)))
    whole = recorded(make_sample(t, gpu=95) for t in times)
    assert (whole.run.duration_s, whole.run.gpu_seconds) == (120, 120)


def test_the_machine_s_sleep_is_a_gap_at_once():
    clock = RunClock(1000.0, now=5.0)
    clock.advance(4600.0, interval=1.0, now=3605.0)
    assert (clock.second, clock.leap_s) == (4600, 0)


def test_a_report_leaves_out_the_user_of_a_remote_machine(tmp_path):
    job = replace(JOB, script="/scratch/ottoline/train.py")
    samples = [make_sample(t, gpu=95, job=job) for t in seconds(3)]
    theirs = replace(samples[0].machine, user="ottoline")
    whole = recorded((replace(sample, machine=theirs) for sample in samples), "lab")
    exports.export(whole, tmp_path / "report.html", None)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("/scratch/" in page, "ottoline" in page) == (True, False)


def test_a_run_keeps_the_alert_of_its_hot_card():
    hot = replace(CARD, throttles=(Throttle.HEAT,))
    whole = recorded(make_sample(t, gpu=95, card=hot) for t in seconds(40))
    assert (whole.entries[-1].name, whole.run.alert) == ("gpu-throttled", None)
