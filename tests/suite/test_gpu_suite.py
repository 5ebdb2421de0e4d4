"""The suite for real cards: live on the simulated card, and its own workings on the CPU."""

import json
import subprocess
import sys

import pytest

from gpumon.resource_files import resource
from gpumon.suite.jobs import Device, Workspace
from gpumon.suite.parts import FAULTS, HEALTHY
from tests.rig.doctor import run_gpumon
from tests.rig.processes import needs
from tests.rig.suite import run_on_the_cpu, run_on_the_simulated_card, standin_answers

JOBS = resource("suite/jobs")
# Importing takes longer than the steps do, so one process runs many scripts.
A_FEW_STEPS_OF_EACH = """
import runpy, sys
import common

class Enough(BaseException): pass

def step_done(samples=0):
    steps.append(samples)
    if len(steps) >= 2: raise Enough

common.step_done = step_done
for script in sys.argv[2:]:
    for common.FIXED in {False, "FIXED" in open(script).read()}:
        steps = []
        try: runpy.run_path(script, run_name="__main__")
        except Enough: print("@ran", script)
"""


def rows_in(folder):
    parts = json.loads((folder / "results.json").read_text()).values()
    return [row for part in parts for rows in part["checks"].values() for row in rows]


@pytest.mark.cuda_builds
@pytest.mark.timeout(1500)  # The first run installs both frameworks.
@pytest.mark.parametrize(
    ("part", "script", "checks"),
    [
        ("healthy", "compute__torch", ["“Why?”", "watched"]),
        ("healthy", "compute__keras", ["“Why?”", "watched"]),
        ("pytorch-data", "input-wait__torch_dataset", ["cause", "line", "other lines", "twin"]),
        ("keras", "python-input__keras", ["cause", "line", "other lines", "twin"]),
    ],
)
def test_a_job_is_judged_rightly_while_it_trains_on_the_simulated_card(
    processes, tmp_path, part, script, checks
):
    flags = ["--small", "--part", part, "--only", script, "--out", tmp_path]
    run_on_the_simulated_card(processes, *flags)
    rows = {row["check"].removeprefix(f"{script}: "): row for row in rows_in(tmp_path)}
    assert [check for check in checks if rows.get(check, {}).get("result") != "passed"] == [], rows
    assert "The card was simulated" in (tmp_path / "results.md").read_text()


@pytest.mark.parametrize(
    "part",
    ["jax", "cost", *(pytest.param(p, marks=pytest.mark.slow) for p in ("driver", "sharing"))],
)
def test_a_part_runs_to_its_table_on_the_cpu(processes, driver, tmp_path, part):
    code = run_on_the_cpu(processes, driver, "--small", "--part", part, "--out", tmp_path)
    rows, table = rows_in(tmp_path), (tmp_path / "results.md").read_text()
    assert [row for row in rows if row["result"] == "FAILED"] == []
    assert any(row["result"] != "skipped" for row in rows)
    assert (code, table.count("\n| ")) == (0, len(rows) + 1)
    assert "nothing about a real card" in table
    assert list(tmp_path.glob("recordings/*.jsonl"))


def test_a_wrong_answer_fails_the_suite(processes, driver, tmp_path):
    """Here the card never shows the job."""
    flags = ["--cpu", "--small", "--python", sys.executable, "--only", "nvml", "--out", tmp_path]
    ran = run_gpumon("gpu-suite", *flags)
    assert ran.returncode == 1
    assert "FAILED   driver: gpumon sees the job on the card" in ran.stdout
    assert "NVML lists our job's pid: no" in ran.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "styles", [("torch", "lightning", "transformers"), ("jax", "keras", "tensorflow")]
)
def test_every_job_and_twin_takes_its_steps(tmp_path, styles):
    needs("lightning")
    workspace = Workspace([sys.executable], tmp_path / "jobs", Device.CPU)
    scripts = {path for style in styles for path in JOBS.glob(f"*__{style}*.py")}
    scripts = sorted(str(path) for path in scripts if not workspace.lacks(path.stem))
    assert scripts
    ran = subprocess.run(
        [sys.executable, "-c", A_FEW_STEPS_OF_EACH, "cpu", *scripts],
        cwd=tmp_path,
        env={"PYTHONPATH": str(JOBS), "HOME": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr[-3000:]
    assert all(f"@ran {script}" in ran.stdout for script in scripts)


def test_every_fault_and_every_healthy_job_is_in_a_part():
    faults = {path.stem for path in JOBS.glob("*__*.py") if "FIXED" in path.read_text()}
    assert faults == {script for scripts in FAULTS.values() for script in scripts}
    assert {path.stem for path in JOBS.glob("compute__*.py")} == set(HEALTHY)


def test_the_stand_in_still_answers_as_is_written_down(driver):
    """If not, run `python -m tests.rig.suite answers`."""
    written = json.loads(resource("suite/standin-answers.json").read_text())
    kinds = {field: kind for field, (kind, _) in standin_answers(driver).items()}
    assert kinds == {field: kind for field, (kind, _) in written.items()}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--part", "everything"], "The parts are: driver, "),
        (["--python", "/no/such/python"], "cannot be run"),
        (["--python", sys.executable, "--only", "nothing"], "No check has"),
        (["--python", sys.executable, "--out", "/dev/null/out"], "Not a directory"),
    ],
)
def test_bad_input_gets_one_line(driver, flags, cause):
    ran = run_gpumon("gpu-suite", *flags)
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (2, "", 1)
    assert cause in ran.stderr


def test_with_no_card_it_says_so():
    assert "needs an NVIDIA card" in run_gpumon("gpu-suite").stderr
