"""Ranks wait for one that hangs, has ended or is slow."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.report import explain_hang, explain_time
from gpumon.model.readings.gpus import GpuProcess
from gpumon.model.readings.profiles import (
    Frame,
)
from gpumon.monitor.knowledge import knowledge
from tests.rig.made_up_stacks import (
    BACKWARD,
    FORWARD,
    IN_A_STEP,
    ITEM,
    LOG,
    PYTORCH_JOB,
    SAVE,
    SCORE,
    WAITING,
    Run,
    at,
    profile_of,
)
from tests.rig.simulation import CARD, EPOCH, JOB, PID, Simulation, make_sample


def test_ranks_on_another_machine_get_time_to_validate():
    profile = replace(profile_of(*[[at(BACKWARD)] * 4] * 2), ranks=4, ranks_started=2)
    run = Run().train(100)
    assert run.run(800, profile=lambda _: profile, gpu=100).alerts == []
    assert run.run(250, profile=lambda _: profile, gpu=100).found.cause == "collective-hang"


def test_a_rank_that_has_ended_is_named():
    profile = replace(profile_of(*[[at(BACKWARD)] * 4] * 2), ranks=3, ranks_started=3)
    run = Run().train(100).run(220, profile=lambda _: profile, gpu=100)
    assert (run.finding.rank, "Rank 2 has ended." in run.found.reason) == (2, True)


def test_the_rank_that_is_elsewhere_is_named():
    ranks = [at(ITEM), at(ITEM), at(LOG), at(ITEM)]
    run = Run().train(100).stay(220, *ranks, gpu=100, card=WAITING)
    assert (run.found.cause, run.finding.rank) == ("logger-hang", 2)
    assert (
        "Rank 2 is at train.py line 7. Ranks 0, 1 and 3 wait at train.py line 4."
        in run.found.reason
    )


def test_no_rank_is_blamed_when_all_wait_at_one_line():
    run = Run().train(100).stay(220, at(BACKWARD), at(BACKWARD), gpu=100)
    assert (run.found.cause, run.finding.rank) == ("collective-hang", None)


def test_ranks_may_wait_for_one_that_saves():
    assert Run().train(300).stay(500, at(SAVE), at(BACKWARD), gpu=100).alerts == []


def test_a_slow_rank_is_judged_by_its_own_card():
    waits, slow = [at(ITEM)] * 9 + [at(FORWARD)], [at(SCORE)] * 7 + [at(FORWARD), at(ITEM)] * 2
    gpu = GpuSide(True, 100, cards=2, loads_by_pid={PID: 100, PID + 1: 25})
    report = explain_time(profile_of(waits * 10, slow * 10, seconds=6), gpu, knowledge())
    main = report.findings[0]
    assert (main.rank, main.location.line, main.severity.is_fault) == (1, SCORE, True)
    assert report.summary.startswith("The other ranks wait for rank 1.")


def test_a_slow_rank_is_found_unasked_although_the_others_keep_their_cards_at_full_load():
    waits, slow = [at(ITEM)] * 9 + [at(FORWARD)], [at(SCORE)] * 7 + [at(FORWARD), at(ITEM)] * 2
    profile = profile_of(waits * 10, slow * 10, seconds=6)
    rank_1 = (GpuProcess(PID + 1, memory_mib=6000),)
    its_card = replace(CARD, uuid="GPU-b", index=1, load_percent=25, processes=rank_1)
    run = Simulation(PYTORCH_JOB)
    run.run(0, IN_A_STEP, profile=lambda _: profile)
    for run.clock in range(1, 240):
        sample = make_sample(EPOCH + run.clock, job=run.job, gpu=100, more_cards=(its_card,))
        run.tell(replace(sample, jobs=(replace(sample.jobs[0], pids=(PID, PID + 1)),)))
    (condition,) = run.state.jobs[JOB.id].conditions
    assert condition.id == "could-be-faster"
    assert "(train.py line 6), in rank 1" in condition.reason


@given(
    ranks=st.lists(
        st.lists(st.tuples(st.integers(1, 9), st.integers(0, 4)), min_size=1, max_size=3),
        min_size=1,
        max_size=3,
    ),
    load=st.sampled_from([None, 0, 100]),
    cores=st.sampled_from([0.0, 1.0]),
)
def test_a_hang_needs_every_rank_to_stay_at_one_line_even_if_stacks_are_cut_off(ranks, load, cores):
    forked = Frame("_bootstrap", "/env/lib/python3.11/multiprocessing/process.py")
    stacks = [[(*at(line)[:kept], forked) for line, kept in samples] for samples in ranks]
    report = explain_hang(profile_of(*stacks, cores=cores), GpuSide(True, load), knowledge(), 200)
    lines = [{f.line for frames in each for f in frames if f.is_users} for each in stacks]
    assert report is None or all(len(each) <= 1 for each in lines)
