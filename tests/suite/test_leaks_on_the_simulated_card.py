"""Real PyTorch jobs fill the simulated card: two by a leak, and one with its allocator's cache.

The live test leaves a recording in its folder. Those in `recorded/leaks` were made that way.
"""

import json
import subprocess

import pytest

from gpumon.model.settings import Thresholds
from gpumon.monitor.replay import replay
from gpumon.monitor.state.views import AlertRaised, ConditionChanged, JobEnded, Sampled
from tests.rig.processes import JOBS
from tests.rig.simulated_card import simulated_card
from tests.rig.suite_recordings import KEPT, unpacked

KINDS = ("leak", "uneven-leak", "healthy")
CONDITION = "gpu-memory-running-out"


def check(kind, recording):
    events = list(replay(recording, Thresholds()))
    samples = [each.sample for each in events if isinstance(each, Sampled) and each.jobs]
    (ended,) = [each for each in events if isinstance(each, JobEnded)]
    changes = [e for e in events if isinstance(e, ConditionChanged) and e.condition.id == CONDITION]
    alerts = [each for each in events if isinstance(each, AlertRaised) and each.topic == CONDITION]
    assert max(gpu.memory_used_mib for each in samples for gpu in each.gpus) > 0.97 * 8192
    if kind == "healthy":
        assert (ended.ending.outcome, changes) == ("finished", [])
        return
    assert (ended.ending.cause, len(alerts)) == ("gpu-oom", 1)
    assert "Its GPU memory had grown by" in ended.ending.reason
    assert ended.ending.advice.startswith("Look for tensors that are kept")
    warning, died_at = changes[0], samples[-1].time
    assert died_at - warning.time > (died_at - samples[0].time) / 2
    assert all(each.time >= died_at for each in changes[1:])
    if kind == "leak":  # With uneven batches, the cache that is given back puts the end off.
        assert warning.condition.seconds_left == pytest.approx(died_at - warning.time, rel=0.3)


@pytest.mark.parametrize("kind", KINDS)
def test_recorded(kind, tmp_path):
    check(kind, unpacked(KEPT.parent / f"leaks/{kind}.jsonl.xz", tmp_path))


@pytest.mark.slow
@pytest.mark.cuda_builds
@pytest.mark.timeout(4500)  # Each job runs for about 20 minutes.
@pytest.mark.parametrize("kind", KINDS)
def test_live(kind, processes, tmp_path, monkeypatch):
    for name, value in {"MEMORY_MIB": "8192", "SLEEP": "1", "SPEED": "0.25"}.items():
        monkeypatch.setenv(f"SIMGPU_{name}", value)
    recording, is_healthy = tmp_path / f"{kind}.jsonl", kind == "healthy"
    with simulated_card() as card, (tmp_path / "errors").open("w") as errors:
        watch = processes.watch(card.variables, "--record", recording)
        watch.wait("driver")
        command = [card.pytorch, JOBS / "fills_the_card.py", kind, 1100 if is_healthy else 3600]
        job = processes.start(command, card.variables, stdout=subprocess.PIPE, stderr=errors)
        truth = json.loads(job.communicate()[0].splitlines()[-1])
        watch.wait("ended", pid=job.pid)
        processes.end(watch.process)
    assert ("torch.OutOfMemoryError" in (tmp_path / "errors").read_text()) != is_healthy
    assert truth["fullest"] > 0.97
    assert truth["flushes"] > 0
    assert bool(watch.find("condition", id=CONDITION)) != is_healthy
    check(kind, recording)
