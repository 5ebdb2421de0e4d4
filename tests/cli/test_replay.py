import json
import random
import subprocess
from pathlib import Path

import pytest

from gpumon import __version__
from gpumon.model.settings import Thresholds
from gpumon.monitor.folders import config_folder
from gpumon.monitor.replay import replay
from gpumon.monitor.state.views import AlertRaised
from tests.rig.processes import GPUMON

REAL_RUNS = sorted((Path(__file__).parents[3] / "shared/traces").glob("*.csv"))


def gpumon(*arguments):
    return subprocess.run([*GPUMON, *map(str, arguments)], capture_output=True, text=True)


@pytest.fixture
def starved(tmp_path):
    noise = random.Random(1)
    rows = [f"{1.7e9 + second},{noise.randint(4, 14)},2.4" for second in range(400)]
    path = tmp_path / "run.csv"
    path.write_text("\n".join(["time,gpu_percent,cpu_cores", *rows]))
    return path


def test_json_lines(starved):
    result = gpumon("replay", starved, "--json")
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.returncode, result.stderr) == (0, "")
    assert [event["event"] for event in events] == [
        "driver",
        "verdict",
        "verdict",
        "alert",
        "summary",
    ]
    alert, summary = events[-2:]
    assert (summary["seconds"], round(summary["mean_gpu_percent"])) == (399, 9)
    assert {"time", "host", "job_id", "pid", "job", "verdict", "reason"} <= alert.keys()
    assert (alert["host"], alert["job"], alert["verdict"]) == ("local", "run.csv", "underfed")
    assert 1.7e9 < alert["time"] <= 1.7e9 + 150


def test_for_people(starved):
    lines = gpumon("replay", starved).stdout.splitlines()
    assert "ALERT      run.csv is keeping the GPU waiting" in lines[-3]
    assert "Over 7 min, the GPU was 9 % busy on average" in lines[-2]
    assert lines[-1] == "1 alert."


def test_it_uses_the_user_s_thresholds_but_not_their_snooze(starved):
    config_folder().mkdir(parents=True)
    stored = {"thresholds": {"underfed_after_s": 300}, "snoozed_until": 4e9}
    (config_folder() / "settings.json").write_text(json.dumps(stored))
    last = json.loads(gpumon("replay", starved, "--json").stdout.splitlines()[-2])
    assert (last["event"], last["time"]) == ("alert", 1.7e9 + 299)


def test_a_bad_row_gives_one_line_and_no_verdicts(starved):
    starved.write_text(starved.read_text() + "\n1800000000,full,1\n")
    result = gpumon("replay", starved, "--json")
    assert (result.returncode, result.stdout) == (2, "")
    assert (
        result.stderr
        == f"gpumon: {starved}: row 402: gpu_percent is 'full', which is not a number\n"
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["replay", "/no/such\nfile.csv"], "no such file"),
        (["replay", "/"], "it is a folder"),
        (["replay"], "Missing argument"),
        (["watch", "--duration", "soon"], "--duration"),
        (["watch", "--duration", "nan"], "--duration"),
        (["--nonsense"], "--nonsense"),
    ],
)
def test_failure_is_exit_code_2_and_one_line(arguments, cause):
    result = gpumon(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize("command", [[], ["watch"], ["replay"]])
def test_help_and_version(command):
    assert gpumon(*command, "--version").stdout == f"gpumon {__version__}\n"
    assert f"Usage: {' '.join(['gpumon', *command])}" in gpumon(*command, "--help").stdout


@pytest.mark.parametrize("path", REAL_RUNS, ids=lambda path: path.stem)
def test_real_runs(path):
    """Skipped unless the recordings, which are not ours to ship, lie beside the checkout."""
    events = list(replay(path, Thresholds()))
    alerts = [event.time - events[0].time for event in events if isinstance(event, AlertRaised)]
    kind = path.name.partition("-")[0]
    assert len(alerts) in {"underfed": [1], "healthy": [0], "either": [0, 1]}[kind]
    assert kind != "underfed" or alerts[0] <= 150
