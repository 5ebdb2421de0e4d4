from dataclasses import replace

import pytest

from gpumon.model.readings.gpus import GpuProcess
from tests.rig.simulation import CARD, OPENING_THE_GPU, PANDAS, REFUSED, TRAINING, Simulation

NEW_CARD = replace(CARD, name="NVIDIA GeForce RTX 5070", capability=120)
GROWING = [float(second // 4) for second in range(2000)]


@pytest.mark.parametrize("looks", [OPENING_THE_GPU, TRAINING, REFUSED])
def test_a_build_with_no_code_for_the_card(looks):
    run = Simulation().run(900, looks, card=NEW_CARD)
    assert run.alerted == ["compiling"]
    assert run.first_alert_at <= 45
    assert "RTX 5070 (compute capability 12.0)" in run.found.reason
    assert run.run(5, card=NEW_CARD, gpu=90).verdict == "working"


@pytest.mark.parametrize("holds", [True, False])
def test_a_growing_cache_outranks_the_other_faults(holds):
    assert Simulation().run(900, holds=holds, compile_cache_mib=GROWING).alerted == ["compiling"]


def test_a_brief_write_to_the_cache_is_normal():
    run = Simulation().run(60, compile_cache_mib=[0.0] * 4 + [3.0] * 4 + [5.0] * 52)
    assert run.alerts == []


def test_a_few_stray_kernels_in_the_cache_are_normal():
    run = Simulation().run(60, compile_cache_mib=[size / 1000 for size in GROWING])
    assert run.alerts == []


def test_a_job_that_rests_is_not_compiling():
    assert Simulation().run(300, REFUSED, card=NEW_CARD, cores=0.0).alerts == []


def test_a_long_import_does_not_count_towards_the_wait_for_the_card():
    run = Simulation().run(18, OPENING_THE_GPU, card=NEW_CARD, holds=False)
    run.run(8, OPENING_THE_GPU, card=NEW_CARD).run(60, card=NEW_CARD, gpu=90)
    assert run.alerts == []


def test_another_program_may_be_the_one_that_fills_the_cache():
    readings = {"holds": False, "others": (GpuProcess(7),), "compile_cache_mib": GROWING}
    assert Simulation().run(300, PANDAS, **readings).alerts == []


def test_code_for_an_earlier_minor_version_runs_as_it_is():
    assert Simulation().run(100, OPENING_THE_GPU, card=replace(CARD, capability=89)).alerts == []


def test_nothing_compiles_for_a_job_that_has_not_opened_the_gpu():
    assert Simulation().run(100, card=NEW_CARD, holds=False).alerted == ["cpu-only"]


def test_other_work_is_not_compiling():
    assert Simulation().run(900, PANDAS, card=NEW_CARD).alerts == []


def test_it_is_over_once_the_gpu_has_worked():
    assert Simulation().run(200, card=NEW_CARD, gpu=6).alerted == ["underfed"]
    assert Simulation().run(30, card=NEW_CARD, gpu=90).run(90, card=NEW_CARD).alerts == []


def test_light_but_steady_work_is_not_compiling_where_no_stack_can_show_it():
    run = Simulation(read_stacks=False).run(200, card=NEW_CARD, gpu=6)
    assert "compiling" not in run.alerted


def test_a_kernel_that_runs_now_and_then_does_not_end_the_wait():
    run = Simulation().run(120, REFUSED, card=NEW_CARD, gpu=[0] * 19 + [2])
    assert [verdict for _, verdict in run.changes] == ["starting", "compiling"]


def test_a_short_cell_in_a_notebook_that_has_long_held_the_card_is_not_compiling():
    run = Simulation().run(300, REFUSED, card=NEW_CARD, cores=0.0).run(12, REFUSED, card=NEW_CARD)
    assert "compiling" not in {verdict for _, verdict in run.changes}
