import math
from dataclasses import replace

from gpumon.model.results.series import CPU_CORES, GPU_PERCENT
from gpumon.model.results.timeline import KEPT_ROWS, Timeline
from gpumon.model.results.verdicts import Verdict
from gpumon.model.wire.protocol import Outage
from gpumon.monitor.state.views import DriverChanged, JobEnded
from tests.rig.simulation import CARD, EPOCH, HUNG, JOB, Simulation, make_sample


def test_a_snoozed_alert_comes_when_the_snooze_ends():
    assert Simulation(snoozed_until=EPOCH + 200).run(300, holds=False).alerts == [(200, "cpu-only")]


def test_a_muted_script_is_judged_but_never_alerts():
    run = Simulation(muted_scripts=(JOB.script,)).run(300, holds=False)
    assert (run.verdict, run.alerts) == ("cpu-only", [])
    namesake = replace(JOB, script="/other/train.py")
    assert Simulation(namesake, muted_scripts=(JOB.script,)).run(60, holds=False).alerts


def test_each_kind_of_alert_can_be_turned_off():
    run = Simulation(silenced_verdicts=("cpu-only",)).run(100, holds=False).run(200, gpu=5)
    assert run.alerted == ["underfed"]


def test_a_new_job_with_an_old_pid_starts_afresh():
    run = Simulation().run(60, holds=False)
    run.job = replace(JOB, id=f"{JOB.pid}-2")
    assert run.run(2, holds=False).verdict == "starting"
    assert run.run(60, holds=False).alerted == ["cpu-only", "cpu-only"]
    assert [view.job.id for view in run.state.ended] == [JOB.id]


def test_an_ended_job_is_kept_for_a_day():
    run = Simulation().run(60, gpu=90).run(3, job=None)
    assert sum(isinstance(event, JobEnded) for event in run.events) == 1
    assert (run.state.jobs, run.state.ended[0].ended_at) == ({}, EPOCH + 60)
    run.tell(make_sample(EPOCH + 61 + 86_400, job=None))
    assert run.state.ended == []


def test_a_failing_driver_leaves_a_gap_and_the_cpu_graph_goes_on():
    run = Simulation().run(20, gpu=90).run(1, driver=HUNG, cores=2.0)
    view, card = run.state.jobs[JOB.id], run.state.cards[CARD.uuid]
    assert (card.gpu, view.card, run.verdict) == (None, None, "unknown")
    for timeline in (view.timeline, card.timeline):
        assert math.isnan(timeline.values[GPU_PERCENT][-1])
    assert view.timeline.values[CPU_CORES][-1] == 2


def test_an_outage_blanks_the_readings_and_does_not_repeat_an_alert():
    run = Simulation().run(60, holds=False)
    events = run.tell(Outage(EPOCH + 61, "It died."))
    assert isinstance(events[0], DriverChanged)
    assert (run.verdict, run.state.jobs[JOB.id].reading.cpu_cores) == ("unknown", None)
    assert run.state.cards[CARD.uuid].gpu is None
    assert (run.run(60, holds=False).verdict, run.alerted) == ("cpu-only", ["cpu-only"])


def test_a_fault_s_band_reaches_back_over_its_evidence():
    run = Simulation().run(300, gpu=90).run(200, gpu=5)
    timeline = run.state.jobs[JOB.id].timeline
    assert timeline.verdict_at(EPOCH + 270) is Verdict.WORKING
    assert timeline.verdict_at(EPOCH + 310) is Verdict.UNDERFED


def test_a_timeline_keeps_an_hour_and_stays_in_order_when_the_clock_is_set_back():
    timeline = Timeline()
    for second in [*range(9000), *range(8000, 8010)]:
        timeline.add(second, {CPU_CORES: 1.0})
        timeline.note_verdict(Verdict.IDLE)
    assert list(timeline.times) == list(range(int(timeline.times[0]), 8010))
    assert timeline.bands[-1].end == 8009
    assert KEPT_ROWS <= len(timeline.times) < KEPT_ROWS + 400


def test_the_load_from_before_a_long_outage_is_not_shown_as_current():
    run = Simulation().run(60, gpu=95)
    run.tell(Outage(EPOCH + 61, "It died."))
    run.clock += 3600
    assert "GPU 40 %" in run.run(5, gpu=40).found.reason
