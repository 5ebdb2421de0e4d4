"""The same seconds, judged one by one and at the tray's slow pace."""

import contextlib
import math
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpumon.hosts.recordings.files import load_recording
from gpumon.model.readings.exits import ExitReport, ProcessExit, Status
from gpumon.model.readings.gpus import Throttle
from gpumon.model.readings.progress import Position
from gpumon.model.readings.samples import Sample
from gpumon.model.results.series import GPU_PERCENT
from gpumon.model.wire.protocol import Outage
from gpumon.monitor.history import actions
from gpumon.monitor.history.sink import HistorySink
from tests.analysis.test_stalls import frozen
from tests.rig.simulation import CARD, EPOCH, JOB, PANDAS, PID, Simulation
from tests.rig.suite_recordings import KEPT, unpacked

BUSY, AT_REST = {"gpu": [90, 75, 98]}, {"cores": 0.0, "holds": False}
HOT = replace(CARD, temperature_c=88, throttles=(Throttle.HEAT,))
WARM = replace(HOT, throttles=())
TROUBLES = {
    "underfed": (BUSY, {"gpu": 8}),
    "stalled": (BUSY, {"cores": 0.0, "profile": frozen("input-wait__torch.py")}),
    "cpu-only": (AT_REST, {"holds": False}),
    "gpu-throttled": (BUSY, {"gpu": 90, "card": HOT}),
    "throttled-now-and-then": (BUSY, {"gpu": 90, "card": [HOT, WARM, WARM]}),
    "ending": (BUSY, {"job": None}),
}


def both_paces(**options):
    fast, slow = Simulation(**options), Simulation(**options)
    slow.monitor.allow_slow_pace()
    return fast, slow


@pytest.mark.parametrize("trouble", TROUBLES)
@settings(max_examples=5)
@given(calm_s=st.integers(70, 200))
def test_no_alert_comes_more_than_five_seconds_later(trouble, calm_s):
    calm, troubled = TROUBLES[trouble]
    fast, slow = both_paces()
    for run in (fast, slow):
        run.exit_report = ExitReport(ProcessExit(PID, Status(1)))
        run.run(calm_s, **calm)
    assert slow.samples_sent < fast.samples_sent / 2
    for run in (fast, slow):
        run.run(200, **troubled)
    assert len(fast.alerted) == 1
    assert slow.alerted == fast.alerted
    assert slow.first_alert_at <= fast.first_alert_at + 5


@settings(max_examples=25)
@given(calm_s=st.integers(70, 80), on_s=st.integers(1, 4), off_s=st.integers(1, 9))
def test_a_cool_card_that_throttles_in_bursts_alerts_on_time(calm_s, on_s, off_s):
    """Its memory is too hot, which the card's one thermometer does not show."""
    cool = replace(WARM, temperature_c=68)
    bursts = [replace(cool, throttles=(Throttle.HEAT,))] * on_s + [cool] * off_s
    fast, slow = both_paces()
    for run in (fast, slow):
        run.run(calm_s, **BUSY).run(320, gpu=90, card=bursts)
    assert slow.alerted == fast.alerted == ["gpu-throttled"]
    # The first slow sample counts in full, which can be four throttled seconds too many.
    earliest = fast.first_alert_at - math.ceil(4 / on_s) * len(bursts)
    assert earliest <= slow.first_alert_at <= fast.first_alert_at + 5


def test_a_loss_that_turns_nan_is_told_a_minute_later_at_worst():
    """The loss is read once a minute at the slow pace, so the wait depends on when it turns."""
    waits = {}
    for turns_at in range(300, 360, 4):
        for pace, run in zip(("fast", "slow"), both_paces(), strict=True):
            run.position = lambda clock, turns_at=turns_at: Position(
                "loop",
                clock,
                10 * clock,
                10**6,
                loss=0.5 if clock < turns_at else None,
                loss_is_finite=clock < turns_at,
            )
            waits.setdefault(pace, []).append(run.run(480, **BUSY).first_alert_at - turns_at)
    assert max(waits["slow"]) <= max(waits["fast"]) + 60


def test_a_dip_brings_back_a_sample_each_second_and_recovery_slows_them_again():
    _, run = both_paces()
    run.run(100, **BUSY).run(10, gpu=20)
    before = run.samples_sent
    assert run.run(10, gpu=20).samples_sent == before + 10
    before = run.run(60, **BUSY).samples_sent
    assert run.run(50, **BUSY).samples_sent == before + 10


@pytest.mark.parametrize("path", sorted(KEPT.glob("simulated/compute__*.xz")), ids=lambda p: p.name)
def test_a_recorded_healthy_job_is_the_same_at_either_pace(path):
    with tempfile.TemporaryDirectory() as folder:
        recording = load_recording(unpacked(path, Path(folder)), None, ())
        samples = [each.message for each in recording.messages if isinstance(each.message, Sample)]
    fast, slow = both_paces(read_stacks=False)
    for sample in samples:
        fast.take(sample)
        slow.take(sample)
    assert slow.alerts == fast.alerts == []
    for job_id, view in fast.state.jobs.items():
        twin = slow.state.jobs[job_id]
        assert twin.assessment.verdict is view.assessment.verdict
        loads = [each.timeline.mean(GPU_PERCENT, len(samples)) for each in (view, twin)]
        assert loads[1] == pytest.approx(loads[0], abs=2)


def test_the_graphs_and_the_history_get_every_second():
    _, run = both_paces()
    with contextlib.closing(run.monitor):
        run.monitor.add_sink(HistorySink(lambda: run.monitor.settings, pytest.fail))
        run.run(300, gpu=[80, 100])
        timeline = run.state.jobs[JOB.id].timeline
    assert run.samples_sent < 100
    assert list(timeline.times) == [timeline.times[0] + n for n in range(len(timeline.times))]
    assert len(timeline.times) > 295
    assert not any(map(math.isnan, timeline.values[GPU_PERCENT]))
    readings = actions.open_run(1).readings
    assert [each.time for each in readings] == list(timeline.times)
    assert sum(each.of(GPU_PERCENT) for each in readings) / len(readings) == pytest.approx(
        90, abs=0.1
    )


def test_a_saved_recording_holds_ten_minutes_at_either_pace():
    for run in both_paces():
        samples = [each for each in run.run(2000, **BUSY).recording() if isinstance(each, Sample)]
        assert 595 <= sum(each.interval for each in samples) <= 600


def test_the_agent_is_told_the_user_s_threshold():
    run = Simulation()
    run.monitor.change_settings(run.monitor.settings.with_value("underfed_below_percent", 55))
    assert run.run(1).monitor.links[run.host].configuration.underfed_below_percent == 55


def test_an_outage_ends_the_slow_pace():
    _, run = both_paces()
    link = run.run(100, **BUSY).monitor.links[run.host]
    assert link.configuration.may_slow_down
    run.tell(Outage(EPOCH + 101, "It died."))
    assert not link.configuration.may_slow_down


def test_one_second_of_gpu_work_in_a_slow_sample_is_no_lasting_work():
    fast, slow = both_paces()
    for run in (fast, slow):
        run.run(100, cores=0.0).run(1, cores=0.0, gpu=60).run(60, cores=0.0)
        run.run(60, stacks=PANDAS)
    assert slow.found.id == fast.found.id
