"""Several jobs on one card, where the driver tells their loads apart."""

import pytest

from gpumon.model.readings.gpus import GpuProcess
from tests.rig.simulation import Simulation


def rivals(*loads):
    return tuple(GpuProcess(900 + n, load_percent=load) for n, load in enumerate(loads))


@pytest.mark.parametrize("own", [4, [8, None], 0])
def test_the_one_that_starves_alerts_though_the_card_is_busy(own):
    run = Simulation().run(150, gpu=94, own=own, others=rivals(90))
    assert run.alerted == ["underfed"]
    assert run.found.headline == "train.py is barely using the GPU"
    assert run.found.reason.startswith(f"GPU {4 if own else 0} %")


@pytest.mark.parametrize(
    ("own", "others"),
    [(90, [4]), (48, [48]), (20, [78]), (24, [24, 24, 24]), (12, [12] * 7), (45, [45, 0, 0])],
)
def test_a_fair_share_of_a_busy_card_is_no_fault(own, others):
    run = Simulation().run(400, gpu=own + sum(others), own=own, others=rivals(*others))
    assert (run.verdict, run.alerts) == ("working", [])


def test_a_job_that_rests_beside_a_busy_one_is_idle():
    run = Simulation().run(400, gpu=90, own=0, cores=0.0, others=rivals(90))
    assert (run.verdict, run.alerts) == ("idle", [])


def test_a_desktop_s_light_load_does_not_excuse_a_starved_job():
    run = Simulation().run(150, gpu=28, own=20, others=rivals(4, 4))
    assert run.found.headline == "train.py is keeping the GPU waiting"


def test_programs_that_only_hold_the_card_do_not_excuse_a_starved_job():
    run = Simulation().run(150, gpu=45, own=5, others=rivals(40, *[0] * 6))
    assert run.alerted == ["underfed"]
