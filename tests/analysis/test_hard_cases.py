"""Readings that resemble one verdict and call for another."""

import random
from dataclasses import replace

import pytest

from gpumon.model.readings.gpus import GpuProcess
from gpumon.model.readings.jobs import Framework, FrameworkName
from tests.rig.simulation import (
    CARD,
    IMPORTING,
    JOB,
    PANDAS,
    PID,
    REFUSED,
    Simulation,
    stack,
)

TORCH = replace(JOB, frameworks=(Framework(FrameworkName.PYTORCH, "2.5", cuda_build=True),))
IN_THE_LOADER = stack("read PIL/Image.py", "_next_data torch/utils/data/dataloader.py")
BACKWARD = stack("backward torch/_tensor.py")
DESKTOP = (GpuProcess(9, compute=True, graphics=True),)
IN_WSL = {"holds": False, "complete": False}


@pytest.mark.parametrize(("memory", "alert"), [(900, "cpu-only"), (1400, "underfed")])
def test_in_wsl_the_card_s_memory_tells_whether_a_job_opened_it(memory, alert):
    run = Simulation().run(8, IMPORTING, memory=900, gpu_device_open=False, **IN_WSL)
    assert run.run(200, gpu=4, memory=memory, gpu_device_open=True, **IN_WSL).alerted == [alert]


def test_in_wsl_a_job_met_late_on_a_near_empty_card_is_not_guessed_at():
    run = Simulation().run(300, memory=900, gpu_device_open=True, **IN_WSL)
    assert run.found.headline == "train.py is busy while the GPU idles"
    assert "cannot tell whether it keeps the GPU waiting, or has not opened it" in run.found.reason


def test_in_a_container_a_stranger_s_work_is_not_credited():
    busy = {"gpu": 95, "others": (GpuProcess(77777),), **IN_WSL}
    run = Simulation().run(8, IMPORTING, gpu_device_open=False, **busy)
    assert run.run(200, gpu_device_open=True, **busy).verdict == "unknown"


def test_a_job_that_only_listed_a_new_card_is_not_compiling():
    new_card = replace(CARD, capability=120)
    run = Simulation().run(100, holds=False, gpu_device_open=True, card=new_card)
    assert run.alerted == ["cpu-only"]


@pytest.mark.parametrize("seed", range(5))
def test_a_hand_written_loop_that_is_nearly_always_in_its_loader_is_underfed(seed):
    looks = random.Random(seed).choices([BACKWARD, IN_THE_LOADER], [1, 19], k=99)
    run = Simulation(TORCH).run(150, looks, gpu=[8, 15, 12], others=DESKTOP)
    assert run.alerted == ["underfed"]


def test_a_pass_over_a_loader_with_no_step_is_not_training():
    assert Simulation(TORCH).run(400, IN_THE_LOADER, holds=False).alerts == []


def test_underfed_is_on_time_without_stacks_on_a_card_that_also_draws_the_desktop():
    assert Simulation().run(150, REFUSED, gpu=20, others=DESKTOP).alerted == ["underfed"]


@pytest.mark.parametrize("looks", [PANDAS, IMPORTING])
def test_letting_go_of_the_gpu_between_folds_is_not_training_on_the_cpu(looks):
    assert Simulation().run(200, gpu=95).run(30, looks, holds=False).alerts == []


def test_without_stacks_long_work_after_the_gpu_was_released_is_not_training_on_the_cpu():
    assert Simulation().run(200, REFUSED, gpu=95).run(700, REFUSED, holds=False).alerts == []


def test_a_long_compilation_that_touches_the_gpu_now_and_then_is_not_underfed():
    compiling = stack("backend_compile jax/_src/compiler.py")
    assert Simulation().run(400, compiling, gpu=[4] + [0] * 19).alerts == []


def test_rare_steps_inside_a_training_loop_are_underfed():
    assert Simulation().run(150, gpu=[4] + [0] * 19).alerted == ["underfed"]


def test_a_neighbour_s_busy_card_does_not_hide_a_starved_one():
    holders = (GpuProcess(PID), GpuProcess(7, load_percent=95))
    second = replace(CARD, uuid="GPU-b", index=1, load_percent=95, processes=holders)
    assert Simulation().run(150, gpu=[0, 20, 0, 15], more_cards=(second,)).alerted == ["underfed"]


def test_cpu_only_lifts_when_the_job_changes_pace_and_has_moved_on():
    run = Simulation().run(60, holds=False, cores=6.0)
    assert run.run(120, holds=False, cores=2.0).verdict == "cpu-only"
    assert run.run(120, PANDAS, holds=False, cores=0.9).verdict != "cpu-only"
    assert run.alerted == ["cpu-only"]


def test_a_driver_that_answers_only_every_third_second_still_gives_a_verdict():
    run = Simulation().run(150, gpu=[12, 8, 20, 5], answers=[True, False, False])
    assert run.alerted == ["underfed"]


def test_a_pass_over_a_loader_long_after_the_last_step_is_not_training():
    run = Simulation(TORCH).run(8, BACKWARD, holds=False).run(300, PANDAS, holds=False)
    assert run.run(400, IN_THE_LOADER, holds=False).alerts == []


def test_in_a_container_a_card_with_no_memory_in_use_is_held_by_nobody():
    run = Simulation().run(60, memory=5, gpu_device_open=True, **IN_WSL)
    assert run.alerted == ["cpu-only"]
