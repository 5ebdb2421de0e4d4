"""The stacks in public reports of hangs each get their wait and their line."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from gpumon.model.readings.profiles import (
    Frame,
    ThreadStack,
)
from tests.rig.made_up_stacks import (
    IN_A_STEP,
    Run,
    profile_of,
)
from tests.rig.simulation import CARD

REPORTS = sorted((Path(__file__).parents[3] / "shared/hangs").glob("*.json"))
# The wait that each report's right answer describes, by the report's number.
REPORTED_WAITS = {
    "collective-hang": (1, 2, 3, 5, 6),
    "gpu-hang": (4, 7),
    "loader-hang": (8, 9, 10),
    "lock-wait": (11, 12),
    "prompt-wait": (13, 14),
    "logger-hang": (15, 16),
    "slow-compile": (17,),
}


@pytest.mark.skipif(not REPORTS, reason="needs the shared reports")
@pytest.mark.parametrize("path", REPORTS, ids=lambda path: path.stem)
def test_a_hang_from_a_public_report_is_named(path):
    report, number = json.loads(path.read_text()), int(path.name[:2])
    roots = {"S/": "/env/lib/python3.11/site-packages/", "L/": "/env/lib/python3.11/", "P/": "/p/"}
    frames = tuple(
        Frame(each["function"], roots.get(each["file"][:2], "<") + each["file"][2:], each["line"])
        for each in report["frames"]
    )
    load = report["load"]
    card = replace(CARD, power_w=load["watts"], power_limit_w=load["limit_watts"])
    run = Run().train(0 if report["hangs_from_the_start"] else 300)
    # The reports give no source code, and 12 and 16 are outside any loop.
    step = None if number in (12, 16) else run.step
    ranks = 4 if number == 1 else 1
    hung = replace(
        profile_of(*[[frames] * 4] * ranks, step=step, cores=load["cpu_cores"]), sources=()
    )
    readings = {"gpu": load["gpu_percent"], "cores": load["cpu_cores"], "card": card}
    read = replace(IN_A_STEP, threads=(ThreadStack(frames),))
    run.run(2000 if number == 17 else 220, read, profile=lambda _: hung, **readings)
    assert run.alerted == ["stalled"]
    assert number in REPORTED_WAITS[run.found.cause]
    own = next(frame for frame in frames if frame.is_users)
    assert (run.finding.location.file, run.finding.location.line) == (own.file, own.line)
