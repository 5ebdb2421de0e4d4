from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.model.readings.gpus import Driver, DriverState, Gpu, GpuProcess, Throttle
from gpumon.model.readings.samples import Machine
from tests.rig.simulation import (
    ABSENT,
    CARD,
    FAILED,
    HUNG,
    JOB,
    OK,
    PANDAS,
    PID,
    REFUSED,
    TRAINING,
    Simulation,
)

RIVAL = GpuProcess(7)
DESKTOP = GpuProcess(8, compute=True, graphics=True)


def test_working_is_said_with_its_numbers_and_needs_no_stacks():
    run = Simulation().run(600, gpu=93, cores=1.1)
    assert run.found.headline == "train.py is using the GPU"
    assert run.found.reason == "GPU 93 % on the RTX 3070, CPU 1.1 cores."
    assert (run.stack_reads, [verdict for _, verdict in run.changes]) == (
        0,
        ["starting", "working"],
    )


def test_on_windows_it_explains_task_manager():
    run = Simulation().run(10, gpu=93, machine=Machine(windows=True), others=(DESKTOP,))
    assert "Task Manager may still show 0 %" in run.found.reason


def test_it_is_judged_by_the_busiest_card_that_it_holds():
    second = Gpu("GPU-b", 1, "Second", load_percent=95, processes=(GpuProcess(PID, memory_mib=1),))
    run = Simulation().run(300, gpu=0, more_cards=(second,))
    assert "95 % on the Second" in run.found.reason
    assert run.state.jobs[JOB.id].use.memory_mib == 6001


def test_a_busy_card_that_it_does_not_hold_is_no_credit():
    second = Gpu("GPU-b", 1, "Second", load_percent=95, processes=(RIVAL,))
    assert Simulation().run(150, gpu=5, more_cards=(second,)).verdict == "underfed"


@pytest.mark.parametrize(
    ("readings", "verdict"),
    [
        ({"others": (RIVAL,)}, "unknown"),
        ({"others": (RIVAL,), "own": 60}, "working"),
        ({"others": (RIVAL,), "own": [95, None]}, "working"),
        ({"others": (RIVAL,), "cores": 0.0}, "idle"),
        ({"others": (DESKTOP,), "cores": 0.0}, "idle"),
        ({"others": (replace(RIVAL, load_percent=95),)}, "starting"),
        ({"others": (replace(DESKTOP, load_percent=95),)}, "starting"),
    ],
)
def test_on_a_shared_card_others_work_is_not_credited(readings, verdict):
    run = Simulation().run(300, gpu=95, **readings)
    assert (run.verdict, run.alerts) == (verdict, [])


def test_a_game_that_ran_before_the_job_is_not_credited():
    run = Simulation().run(8, gpu=95, holds=False, others=(DESKTOP,))
    assert run.run(60, gpu=95, others=(DESKTOP,)).verdict == "unknown"


@pytest.mark.parametrize("listed", [(), (GpuProcess(31337),)])
def test_in_wsl_or_a_container_an_open_device_stands_in_for_the_list(listed):
    readings = {"holds": False, "complete": False, "others": listed, "gpu_device_open": True}
    assert Simulation().run(60, gpu=90, **readings).verdict == "working"
    assert Simulation().run(150, gpu=8, **readings).alerted == ["underfed"]


def test_a_missed_reading_does_not_change_the_verdict():
    run = Simulation().run(20, gpu=90).run(300, gpu=90, driver=[OK, replace(OK, version="late")])
    assert [verdict for _, verdict in run.changes] == ["starting", "working"]


def test_an_idle_notebook_says_what_it_holds():
    run = Simulation(replace(JOB, name="lab.ipynb")).run(60, cores=0.0)
    assert (run.verdict, run.stack_reads) == ("idle", 0)
    assert "holds 5.9 GB" in run.found.reason
    assert "Restart its kernel" in run.found.advice
    (note,) = run.state.cards[CARD.uuid].conditions_of_jobs
    assert note.in_full == "lab.ipynb is idle, but holds 5.9 GB of GPU memory."


def test_a_bare_context_is_not_worth_freeing():
    run = Simulation().run(60, cores=0.0, holds=False, others=(GpuProcess(PID, memory_mib=300),))
    assert (run.verdict, run.state.cards[CARD.uuid].conditions_of_jobs) == ("idle", ())


def test_brief_spells_of_heat_far_apart_do_not_add_up_to_an_alert():
    hot = replace(CARD, throttles=(Throttle.HEAT,), temperature_c=87)
    assert Simulation().run(900, gpu=95, card=[hot] * 10 + [CARD] * 50).alerts == []


@pytest.mark.parametrize(
    ("throttle", "temperature", "load", "noted"),
    [
        (Throttle.HEAT, 87, 95, True),
        (Throttle.HEAT, 87, 0, False),
        (Throttle.POWER_CAP, 87, 95, False),
        (Throttle.HARDWARE, 90, 95, True),
        (Throttle.HARDWARE, 50, 95, False),
    ],
)
def test_heat_is_pointed_out_only_under_load(throttle, temperature, load, noted):
    card = replace(CARD, throttles=(throttle,), temperature_c=temperature)
    run = Simulation().run(5, gpu=load, card=card)
    assert [n.id for n in run.state.cards[CARD.uuid].conditions] == ["gpu-throttled"] * noted
    assert run.run(30, gpu=load).state.cards[CARD.uuid].conditions == ()


ANY_PHASE = st.fixed_dictionaries(
    {
        "seconds": st.integers(1, 60),
        "stacks": st.sampled_from([TRAINING, PANDAS, REFUSED, FAILED]),
        "gpu": st.none() | st.integers(0, 100),
        "cores": st.none() | st.floats(0, 64),
        "holds": st.booleans(),
        "complete": st.booleans(),
        "others": st.sampled_from([(), (RIVAL,), (DESKTOP,)]),
        "driver": st.sampled_from([OK, OK, HUNG, ABSENT, None, Driver(DriverState.ASLEEP, "")]),
        "gpu_device_open": st.none() | st.booleans(),
    }
)


@given(st.lists(ANY_PHASE, min_size=1, max_size=8))
def test_any_readings_get_a_verdict_in_words(phases):
    run = Simulation()
    for phase in phases:
        alerts = len(run.alerts)
        found = run.run(**phase).found
        assert "train.py" in found.headline
        assert found.reason.endswith(".")
        assert "None" not in found.reason
        assert "nan" not in found.reason
        assert phase["driver"] != ABSENT or len(run.alerts) == alerts


def test_the_idle_first_seconds_of_a_healthy_run_need_no_stacks():
    assert Simulation().run(6, gpu=0).run(100, gpu=90).stack_reads == 0


def test_other_work_stops_counting_as_a_start_after_ten_minutes():
    run = Simulation().run(300, PANDAS)
    assert (run.verdict, run.run(320, PANDAS).verdict) == ("starting", "idle")


def test_with_no_cpu_reading_a_recovery_shows_soon_and_a_low_load_is_no_work():
    run = Simulation(replace(JOB, frameworks=(), known_to_train=True)).run(300, gpu=5, cores=None)
    assert run.found.headline == "train.py leaves the GPU mostly idle"
    assert run.run(20, gpu=90, cores=None).verdict == "working"
