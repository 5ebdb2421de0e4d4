"""In WSL2 the driver lists no processes."""

from dataclasses import replace

import pytest

from gpumon.analysis.live.snapshot import Read
from gpumon.model.readings.samples import Machine
from gpumon.model.wire.protocol import Inspect
from gpumon.monitor.knowledge import knowledge
from tests.rig.simulation import JOB, PANDAS, REFUSED, TENSORFLOW_CPU, Simulation

IN_WSL = {"machine": Machine(8, 20.0, wsl=True), "complete": False, "holds": False, "memory": 900}


@pytest.mark.parametrize("device_open", [True, False, None])
def test_a_busy_job_on_an_idle_card_alerts_and_says_what_could_not_be_told(device_open):
    run = Simulation().run(600, gpu=2, gpu_device_open=device_open, **IN_WSL)
    assert (run.alerted, run.first_alert_at <= 150) == (["underfed"], True)
    assert "In WSL2 gpumon cannot tell" in run.found.reason


@pytest.mark.parametrize(("load", "alerts"), [(2, ["cpu-only"]), (90, [])])
def test_cpu_only_needs_an_idle_card_and_a_failed_check(load, alerts):
    run = Simulation().run(8, gpu=load, **IN_WSL)
    run.state.take_result(JOB.id, Read.SET_UP, knowledge().catalogue.finding("cudnn-missing"))
    assert run.run(400, gpu=load, **IN_WSL).alerted == alerts


@pytest.mark.parametrize("device_open", [True, False])
@pytest.mark.parametrize("load", [2, 90])
def test_a_cpu_only_build_is_cpu_only_at_any_load(load, device_open):
    run = Simulation(replace(JOB, frameworks=(TENSORFLOW_CPU,)))
    assert run.run(400, gpu=load, gpu_device_open=device_open, **IN_WSL).alerted == ["cpu-only"]


def test_a_windows_program_s_load_is_not_put_down_to_a_job_that_fails_a_check():
    run = Simulation().run(8, gpu=90, gpu_device_open=True, **IN_WSL)
    assert run.verdict == "working"
    run.state.take_result(JOB.id, Read.SET_UP, knowledge().catalogue.finding("cudnn-missing"))
    assert run.run(30, gpu=90, gpu_device_open=True, **IN_WSL).verdict == "unknown"


def test_once_the_list_is_trusted_it_decides():
    trusted = {**IN_WSL, "complete": True, "gpu_device_open": True}
    run = Simulation().run(60, gpu=90, **trusted)
    assert run.alerted == ["cpu-only"]
    assert run.run(60, gpu=90, **{**trusted, "holds": True}).verdict == "unknown"


def test_other_work_never_alerts_and_with_no_evidence_it_waits():
    assert Simulation().run(900, PANDAS, gpu=0, **IN_WSL).alerts == []
    assert Simulation().run(900, REFUSED, gpu=0, **IN_WSL).first_alert_at >= 600


@pytest.mark.parametrize("load", [35, 90])
def test_a_job_that_is_only_presumed_to_load_the_card_is_checked_once(load):
    run = Simulation().run(120, gpu=load, gpu_device_open=True, **IN_WSL)
    (checked_at,) = [second for second, question in run.asked if question is Inspect]
    assert 10 <= checked_at <= 45


def test_a_job_that_was_seen_to_take_memory_needs_no_check():
    run = Simulation().run(8, PANDAS, gpu_device_open=False, **IN_WSL)
    run.run(120, gpu=90, gpu_device_open=True, **{**IN_WSL, "memory": 5000})
    assert run.verdict == "working"
    assert Inspect not in {question for _, question in run.asked}
