"""Which messages a sweep sends, on a clock that the test turns."""

from dataclasses import replace

import pytest

from gpumon.model.readings.exits import ExitReport, ProcessExit, Status
from gpumon.model.readings.results import TrialState
from gpumon.monitor.alerts.messages import message_for
from gpumon.monitor.alerts.sweeps import NEXT_RUN_WITHIN_S
from gpumon.monitor.history.news import merged, news_in
from gpumon.monitor.state.views import AlertRaised
from tests.rig.made_up_loop import MadeUpLoop
from tests.rig.results import fit_of, trial_of
from tests.rig.simulation import EPOCH, JOB, PANDAS, Simulation, crowd

BUG = 'Traceback (most recent call last):\n  File "/p/train.py", line 7, in step\nKeyError: 3\n'


def start(run, *arguments):
    pid = 5000 + run.clock
    run.job = replace(JOB, id=f"{pid}-1", pid=pid, started=EPOCH + run.clock, arguments=arguments)


def end(run, code=0, results=(), gap_s=5):
    exit_status = ProcessExit(run.job.pid, Status.of(code))
    run.exit_report = ExitReport(exit_status, log_end=BUG * (code == 1), results=results)
    return run.run(gap_s, job=None)


def train(run, *arguments, code=0, seconds=200, gap_s=5, **curves):
    start(run, *arguments)
    return end(run.run(seconds, gpu=90), code, (fit_of(**curves),) if curves else (), gap_s)


def told(run):
    return [event for event in run.events if isinstance(event, AlertRaised)]


def test_a_crash_comes_at_once_and_the_finishes_as_one_summary():
    run = Simulation()
    train(run, "--lr", "0.1", "--data", "cats", loss=[0.1, 0.01], val_loss=[0.8, 0.9])
    train(run, "--lr", "3", "--data", "cats", code=1)
    crashed_at = run.clock
    train(run, "--lr", "0.01", "--data", "cats", loss=[0.9, 0.5], val_loss=[0.7, 0.6])
    train(run, "--lr", "0.001", "--data", "cats", loss=[0.9, 0.8], val_loss=[0.9, 0.8], gap_s=600)
    crash, summary = (each.statement for each in told(run))
    assert run.alerts[0][0] <= crashed_at
    assert crash.reason.startswith("It had --lr 3. At step, train.py line 7: KeyError")
    assert summary.headline == "The sweep of train.py has ended: 3 finished, 1 crashed"
    assert summary.reason.startswith("Best val_loss 0.600, with --lr 0.01, at epoch 2 of 2.")
    assert [item.headline for item in merged(news_in(run.events))] == [
        summary.headline,
        "train.py --lr 3 crashed",
    ]


def test_a_best_run_that_crashed_is_said_not_to_have_finished():
    run = Simulation()
    train(run, "--lr", "0.1", code=1, val_loss=[0.5, 0.4])
    train(run, "--lr", "0.01", seconds=600, gap_s=600, val_loss=[0.7, 0.6])
    assert told(run)[-1].statement.reason.startswith(
        "Best val_loss 0.400, with --lr 0.1, at epoch 2 of 2. That run did not finish."
    )


def test_a_lone_run_s_finish_leads_with_its_result_and_waits_only_for_a_next_run():
    run = Simulation()
    values = [0.5] * 16 + [0.913] + [0.91] * 8
    train(run, seconds=700, gap_s=100, accuracy=[0.99] * 25, val_accuracy=values)
    ((second, topic),), (alert,) = run.alerts, told(run)
    assert (topic, second <= 700 + NEXT_RUN_WITHIN_S + 3) == ("long-job-ended", True)
    assert message_for(alert, "").body.startswith(
        "Best val_accuracy 0.913, at epoch 17 of 25. It ran"
    )


def test_runs_far_apart_are_no_sweep():
    run = Simulation()
    for rate in ("0.1", "0.2"):
        train(run, "--lr", rate, seconds=700, gap_s=300)
    assert run.alerted == ["long-job-ended"] * 2


def test_runs_that_run_together_are_one_sweep():
    run = Simulation(long_job_minutes=1)
    run.exit_report = ExitReport(ProcessExit(0, Status(0)))
    for second in range(1, 400):
        sample = crowd(EPOCH + second, [n for n in (1, 2, 3) if second < 100 * n], gpu=30)
        jobs = [replace(j, job=replace(j.job, script="/a.py", name="a.py")) for j in sample.jobs]
        run.tell(replace(sample, jobs=tuple(jobs)))
    assert [each.statement.headline for each in told(run)] == [
        "The sweep of a.py has ended: 3 finished"
    ]


def test_a_run_that_fails_before_its_first_step_is_told_in_a_sweep():
    run = train(Simulation(), "--model", "small")
    start(run, "--model", "huge")
    end(run.run(6, holds=False, stacks=PANDAS), code=1)
    assert [each.statement.reason[:20] for each in told(run)] == ["It had --model huge."]


def test_what_is_held_back_is_told_when_gpumon_quits():
    run = train(Simulation(), seconds=700)
    assert run.alerts == []
    assert [each.topic for each in run.monitor.tell_what_is_held_back()] == ["long-job-ended"]


def test_a_message_has_only_the_arguments_that_are_safe():
    run = Simulation()
    train(run, "--lr", "0.1", "--note", "quillfeather", seconds=400, val_loss=[0.5])
    train(run, "--lr", "0.2", "--note", "marmalade", seconds=400, code=1, gap_s=100)
    bodies = [message_for(each, "").body for each in told(run)]
    assert [("--lr 0.2" in bodies[0]), ("--lr 0.1" in bodies[1])] == [True, True]
    assert not any(word in "".join(bodies) for word in ("quillfeather", "marmalade"))


def test_the_fastest_has_the_most_samples_a_second_though_it_has_the_fewest_steps():
    loop = MadeUpLoop(is_watched=True, load=90)
    run = loop.simulation
    for size, step_s in ((16, 0.1), (256, 0.4)):
        start(run, "--batch-size", str(size))
        loop.done, loop.step_s = 0, step_s
        loop.seen_as = lambda position, size=size: replace(position, batch_size=size)
        for _ in range(400):
            loop._advance(1)
            run.run(1, gpu=90)
        end(run)
    run.run(100, job=None)
    assert "Fastest: 640 samples a second, with --batch-size 256." in told(run)[0].statement.reason


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_trial_that_fails_is_told_once_with_its_parameters(goes_on):
    run = Simulation().run(20, gpu=90).run(1, gpu=90, results=(trial_of(0, 0.5, lr=0.1),))
    run.run(1, gpu=90, results=(trial_of(1, None, TrialState.FAILED, lr=3.0),))
    if goes_on:
        run.run(1, gpu=90, results=(trial_of(2, 0.6, lr=0.2),)).run(50, gpu=90)
    else:
        end(run, code=1)
    (alert,) = told(run)
    assert alert.statement.headline == (
        "Trial 1 of train.py failed" if goes_on else "train.py crashed"
    )
    assert "lr=3.0" in alert.statement.reason


def test_processes_that_share_a_study_tell_of_a_failed_trial_once():
    run = Simulation()
    trials = {20: trial_of(0, 0.5), 21: trial_of(1, None, TrialState.FAILED), 22: trial_of(2, 0.6)}
    for second in range(1, 40):
        sample = crowd(EPOCH + second, [1, 2, 3], gpu=30)
        news = (trials[second],) if second in trials else ()
        run.tell(replace(sample, jobs=tuple(replace(j, results=news) for j in sample.jobs)))
    assert [each.statement.part for each in told(run)] == ["trial 1"]


def test_a_run_that_idled_for_hours_before_it_trained_is_not_held_back_longer():
    run = Simulation()
    start(run)
    run.run(5, gpu=90).run(4000, gpu=0, cores=0).run(700, gpu=90)
    end(run, gap_s=NEXT_RUN_WITHIN_S + 5)
    assert run.alerted[-1] == "long-job-ended"


def test_a_short_argument_is_hidden_only_where_it_is_quoted():
    run = Simulation()
    train(run, "a", code=1, gap_s=100)
    body = message_for(told(run)[0], "").body
    assert "At step, train.py line 7: KeyError" in body
    assert "It had a." not in body


def test_a_sweep_of_cross_validations_says_which_fit_it_goes_by():
    run = Simulation()
    for rate in ("0.1", "0.2"):
        start(run, "--lr", rate)
        folds = tuple(fit_of(key, val_loss=[float(rate)]) for key in "ab")
        end(run.run(400, gpu=90), results=folds)
    run.run(100, job=None)
    assert "That goes by the last fit of each run." in told(run)[0].statement.reason
