"""What gpumon concludes from each mix of evidence, and which endings alert."""

import re
from dataclasses import replace

import pytest

from gpumon.model.readings.exits import ExitReport, Note, ProcessExit, Status
from gpumon.model.readings.gpus import Driver, DriverState, LostCard
from gpumon.model.readings.samples import Machine
from gpumon.model.wire.protocol import AgentLeft
from gpumon.monitor.alerts.sweeps import NEXT_RUN_WITHIN_S
from gpumon.monitor.state.views import JobEnded
from tests.rig.simulation import EPOCH, JOB, PANDAS, PID, Simulation, make_sample

WINDOWS = {"machine": Machine(8, 9.0, 9000, 32_768, windows=True)}
FULL = {"machine": Machine(8, 9.0, 32_000, 32_768)}
BUG = 'Traceback (most recent call last):\n  File "/p/train.py", line 7, in step\nKeyError: 3\n'
LAUNCHER = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"
WORKER_KILLED = "RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.\n"


def report(code=None, note=None, **more):
    return ExitReport(ProcessExit(PID, None if code is None else Status.of(code), note), **more)


def worker(code, note=None, **more):
    return (ProcessExit(7, Status.of(code), note, **more),)


def end(run, exit_report, **readings):
    run.exit_report = exit_report
    run.run(3, job=None, **readings)
    return [event.ending for event in run.events if isinstance(event, JobEnded)][-1]


@pytest.mark.parametrize(
    ("evidence", "readings", "outcome", "cause"),
    [
        (report(), {}, "unknown", None),
        (report(is_alive=True), {}, "unknown", None),
        (report(log_end=BUG), {}, "crashed", "script-error"),
        (report(log_end=BUG + "Epoch 2/9\nEpoch 3/9\n"), {}, "unknown", None),
        (report(log_end="KeyboardInterrupt\n"), {}, "stopped", None),
        (report(ran_out_of_ram=True), {}, "killed", "out-of-ram"),
        (report(-9, ran_out_of_ram=True), {}, "killed", "out-of-ram"),
        (report(-9, ran_out_of_ram=False), {}, "killed", "killed"),
        (report(-9, ran_out_of_ram=False), FULL, "killed", "out-of-ram"),
        (report(-9, log_end=BUG), {}, "killed", "killed"),
        (report(-15, was_ended_by_user=True), {}, "stopped", None),
        (report(-1), {}, "killed", "killed"),
        (report(0, ran_out_of_ram=True), {}, "finished", None),
        (report(1, log_end=BUG, ran_out_of_ram=True), {}, "crashed", "script-error"),
        (report(1, log_end=WORKER_KILLED, ran_out_of_ram=True), {}, "killed", "out-of-ram"),
        (report(1, workers=worker(-9), ran_out_of_ram=True), {}, "killed", "out-of-ram"),
        (report(1, workers=worker(-9), ran_out_of_ram=False), {}, "killed", "killed"),
        (report(1, Note(LAUNCHER), workers=worker(1, Note(BUG))), {}, "crashed", "script-error"),
        (report(1, workers=worker(-2)), {}, "stopped", None),
        (report(0, workers=worker(-11)), {}, "finished", None),
        (report(0, workers=worker(-9, did_the_work=True)), {}, "finished", None),
        (report(0, workers=worker(1, did_the_work=True)), {}, "crashed", "script-error"),
        (report(0, workers=worker(1, did_the_work=True, seconds_before=60)), {}, "finished", None),
        (report(0xC0000005), WINDOWS, "crashed", "native-crash"),
        (report(0xC000013A), WINDOWS, "stopped", None),
        (report(0xC0000005, ran_out_of_ram=True), WINDOWS, "crashed", "out-of-ram"),
        (report(0xFFFFFFFF), WINDOWS, "killed", "killed"),
        (report(1, Note()), WINDOWS, "killed", "killed"),
        (report(1, Note(BUG, reached_exit=True)), WINDOWS, "crashed", "script-error"),
    ],
)
def test_the_outcome_and_its_cause(evidence, readings, outcome, cause):
    run = Simulation().run(6, gpu=90, **readings)
    ending = end(run, evidence, **readings)
    assert (ending.outcome.value, ending.cause) == (outcome, cause)
    assert run.alerted == ["job-failed"] * (outcome in ("crashed", "killed"))
    assert len(ending.reason.split(". ")) >= (1 if outcome == "finished" else 2)


def test_a_rank_s_error_comes_before_its_launcher_s():
    evidence = report(1, Note(LAUNCHER), workers=worker(1, Note(BUG)))
    ending = end(Simulation().run(6, gpu=90), evidence)
    assert (ending.error, ending.location.line) == ("KeyError: 3", 7)
    assert "Its worker, process 7, ended first" in ending.reason


def test_a_kill_for_ram_says_how_it_had_grown():
    run = Simulation().run(0)
    for second in range(1, 1300):
        ram = 2000 + second // 240 * 1229
        sample = make_sample(EPOCH + second, gpu=90, machine=Machine(8, 9.0, ram, 9000))
        run.tell(replace(sample, jobs=(replace(sample.jobs[0], ram_mib=ram),)))
    run.clock = 1300
    ending = end(run, report(-9, ran_out_of_ram=True))
    assert ending.headline == "train.py was killed: RAM ran out"
    assert "It had grown by 1.2 GB every 4 min, to 8.0 GB." in ending.reason


def test_a_leak_is_still_named_if_the_job_hung_at_its_end():
    run = Simulation().run(0)
    for run.clock in range(1, 341):
        sample = make_sample(EPOCH + run.clock, gpu=90 * (run.clock <= 300))
        ram = 2000 + min(run.clock, 300) * 1024 / 12
        run.tell(replace(sample, jobs=(replace(sample.jobs[0], ram_mib=ram),)))
    reason = end(run, report(-9, ran_out_of_ram=True)).reason
    assert float(re.search(r"by (\S+) GB a minute", reason)[1]) == pytest.approx(5, rel=0.1)


@pytest.mark.parametrize(("last_mib", "is_said"), [(8000, True), (2200, False)])
def test_a_kill_after_one_leap_in_ram_says_where_it_began(last_mib, is_said):
    run = Simulation().run(20, gpu=90)
    sample = make_sample(EPOCH + 21, gpu=90)
    run.tell(replace(sample, jobs=(replace(sample.jobs[0], ram_mib=last_mib),)))
    run.clock = 21
    ending = end(run, report(-9, ran_out_of_ram=True))
    assert ("It had grown from 2.0 GB" in ending.reason) is is_said


@pytest.mark.parametrize(
    ("readings", "log", "alerts"),
    [
        ({"gpu": 0, "cores": 0.0}, BUG, False),
        ({"gpu": 0, "holds": False, "stacks": PANDAS}, BUG, False),
        ({"gpu": 0, "cores": 0.0}, "RuntimeError: CUDA out of memory. Tried to allocate", True),
    ],
    ids=["idle", "other work", "at its first step"],
)
def test_only_a_job_that_was_training_alerts(readings, log, alerts):
    run = Simulation().run(30, **readings)
    assert end(run, report(1, log_end=log)).outcome.value == "crashed"
    assert run.alerted == ["job-failed"] * alerts


@pytest.mark.parametrize(
    ("seconds", "code", "settings", "alerts"),
    [(130, 0, {}, 1), (30, 0, {}, 0), (130, -2, {}, 0), (130, 0, {"notify_when_ended": False}, 0)],
)
def test_the_finish_of_a_long_job_alerts(seconds, code, settings, alerts):
    run = Simulation(long_job_minutes=2, **settings).run(seconds, gpu=90)
    end(run, report(code))
    run.run(NEXT_RUN_WITHIN_S, job=None)
    assert run.alerted == ["long-job-ended"] * alerts


def test_a_machine_that_shuts_down_leaves_the_outcome_unknown():
    run = Simulation().run(20, gpu=90)
    (ended,) = [event for event in run.tell(AgentLeft()) if isinstance(event, JobEnded)]
    assert (ended.ending.outcome.value, "shut down" in ended.ending.reason) == ("unknown", True)


def test_without_the_companion_a_cell_s_outcome_is_unknown():
    run = Simulation(replace(JOB, is_notebook=True), long_job_minutes=1)
    run.run(300, gpu=0, cores=0.0).run(70, gpu=90).run(200, gpu=0, cores=0.0, stacks=PANDAS)
    (ending,) = [event.ending for event in run.events if isinstance(event, JobEnded)]
    assert (ending.outcome.value, ending.is_of_a_cell) == ("unknown", True)
    assert (ending.lasted_s, run.alerted) == (pytest.approx(70, abs=5), ["long-job-ended"])


def test_a_short_pause_does_not_end_a_cell():
    run = Simulation(replace(JOB, is_notebook=True))
    run.run(70, gpu=90).run(18, gpu=0, cores=0.0, stacks=PANDAS).run(30, gpu=90)
    assert not [event for event in run.events if isinstance(event, JobEnded)]


@pytest.mark.parametrize(
    ("lost", "evidence", "cause", "said"),
    [
        (LostCard(0, (79,)), report(1), "driver-failing", "(Xid 79)"),
        (LostCard(), report(1), "driver-failing", "stopped answering"),
        (LostCard(), None, "driver-failing", "stopped answering"),
        (LostCard(), report(1, log_end=BUG), "script-error", "stopped answering"),
        (LostCard(1, (79,)), report(1), "script-error", "Look for its error"),
    ],
)
def test_a_lost_card_explains_the_crash_of_its_own_job_minutes_later(lost, evidence, cause, said):
    driver = Driver(DriverState.FAILING, "The GPU is lost.", lost_cards=(lost,))
    run = Simulation().run(60, gpu=90).run(120, driver=driver)
    ending = end(run, evidence, driver=driver)
    assert (ending.cause, said in ending.reason) == (cause, True)
