"""A kernel that never ends, live on the simulated card."""

import json

import pytest

from tests.rig.doctor import run_gpumon
from tests.rig.hangs import HANGS, reached_at
from tests.rig.miniature import write
from tests.rig.simulated_card import simulated_card

SOONER = '{"thresholds": {"stalled_after_s": 60}}'


@pytest.mark.cuda_builds
@pytest.mark.timeout(1500)  # The first run installs both frameworks.
def test_a_kernel_that_never_ends_alerts_at_full_load_and_why_agrees(
    processes, tmp_path, monkeypatch
):
    case = HANGS["kernel"]
    write(tmp_path / "xdg_config_home/gpumon/settings.json", SOONER)
    with simulated_card() as card:
        for name, value in card.variables.items():
            monkeypatch.setenv(name, value)
        watch = processes.watch()
        job = case.start(processes, tmp_path / "train.py", 10, card.pytorch)
        reached_at(job)
        why = json.loads(run_gpumon("why", job.pid, "--json").stdout)
        alert = watch.wait("alert", pid=job.pid)
        (finding,) = watch.wait("findings", pid=job.pid)["findings"]
        load = watch.let_pass(1)["gpus"][0]["load_percent"]
        processes.close()
    assert (alert["verdict"], alert["cause"], load) == ("stalled", case.cause, 100)
    assert [each["id"] for each in why["findings"]] == [case.cause]
    assert finding["location"]["line"] == case.blamed_line
