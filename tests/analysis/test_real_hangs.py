"""Real jobs hang, and gpumon reads their real stacks. Only the clock and the loads are made up."""

from dataclasses import replace

import pytest

from gpumon.agent.stacks.job_processes import JobProcesses
from gpumon.agent.stacks.profiler import take_profile
from gpumon.agent.system import this_system
from gpumon.analysis.live.reads import STALL_CHECK_S
from gpumon.model.readings.jobs import Framework, FrameworkName
from tests.rig.hangs import HANGS, HEALTHY, reached_at
from tests.rig.processes import needs
from tests.rig.simulation import JOB, Simulation

PYTORCH_JOB = replace(JOB, frameworks=(Framework(FrameworkName.PYTORCH),))
QUICK = ("worker", "polling", "breakpoint", "rank-elsewhere", "validation", "debugger-in-use")


def cases(table):
    return [
        pytest.param(case, id=name, marks=() if name in QUICK else pytest.mark.slow)
        for name, case in table.items()
        if not case.needs_a_card
    ]


def watched(case, processes, tmp_path, seconds):
    needs("torch")
    job, system = case.start(processes, tmp_path / "train.py", 0.3), this_system()
    reached_at(job)

    def profile(_clock):
        return take_profile(JobProcesses(job.pid, None, system), STALL_CHECK_S, system)

    run = Simulation(PYTORCH_JOB).run(0 if case.before else 100, gpu=90)
    for _ in range(seconds):
        if run.run(1, cores=0.0, profile=profile).verdict == "stalled":
            break
    return run


@pytest.mark.parametrize("case", cases(HANGS))
def test_a_hang_alerts_with_its_wait_its_line_and_its_rank(case, processes, tmp_path):
    run = watched(case, processes, tmp_path, 1200)  # A busy machine may take a while to get there.
    assert (run.alerted, run.found.cause) == (["stalled"], case.cause), run.found
    finding = run.state.jobs[JOB.id].cause
    assert (finding.location.line, finding.rank) == (case.blamed_line, case.rank)
    assert f"train.py line {case.blamed_line}" in run.found.reason


@pytest.mark.parametrize("case", cases(HEALTHY))
def test_a_job_that_only_looks_like_a_hang_is_never_stalled(case, processes, tmp_path):
    run = watched(case, processes, tmp_path, 400)
    assert "stalled" not in run.alerted
    assert run.stall_checks >= 2
