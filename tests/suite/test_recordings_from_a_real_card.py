"""These recordings were made on an H100, with PyTorch 2.11 and driver 580."""

import pytest

from gpumon.model.settings import Thresholds
from gpumon.monitor.replay import replay
from gpumon.monitor.state.views import JobEnded, Sampled
from gpumon.suite.verdicts import complaints
from tests.rig.suite_recordings import KEPT, unpacked


def events_of(name, folder):
    return list(replay(unpacked(KEPT.parent / f"{name}.jsonl.xz", folder), Thresholds()))


def test_each_of_two_jobs_on_one_card_gets_its_own_cause(tmp_path):
    """One asks for 512 GiB at line 10. The other has a bad label, and notices at line 17."""
    ended = [each for each in events_of("h100/two-crashes", tmp_path) if isinstance(each, JobEnded)]
    causes = [(each.ending.cause, each.ending.location.line) for each in ended]
    assert causes == [("gpu-oom", 10), ("device-assert", 17)]


def test_a_healthy_job_is_followed_at_the_slow_pace(tmp_path):
    events = events_of("h100/slow-pace", tmp_path)
    slow = [e for e in events if isinstance(e, Sampled) and e.jobs and e.sample.interval > 4][1:]
    assert len(slow) > 50
    assert complaints(events) == []
    # The suite's own recording of the same job, made meanwhile, has a sample for each second.
    whole = events_of("suite/H100-80GB-HBM3/compute__torch", tmp_path)
    loads = {
        round(e.sample.time): e.sample.gpus[0].load_percent
        for e in whole
        if isinstance(e, Sampled) and e.sample.gpus
    }
    for each in slow:
        end = round(each.sample.time)
        same_seconds = [loads[second] for second in range(end - 4, end + 1) if second in loads]
        mean = sum(same_seconds) / len(same_seconds)
        assert each.jobs[0].use.load_percent == pytest.approx(mean, abs=2)
