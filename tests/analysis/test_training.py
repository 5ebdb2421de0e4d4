"""These tests check the one answer to "is it training?" against what each made-up job does."""

from dataclasses import replace

import pytest

from gpumon.analysis.live.activity.training import Training
from gpumon.analysis.live.gpu.card_shares import Listing
from gpumon.analysis.live.reads import next_reads, with_reads_asked
from gpumon.analysis.live.snapshot import Read
from gpumon.analysis.live.update import with_result, with_sample
from gpumon.model.readings.gpus import GpuProcess
from gpumon.model.settings import Settings
from tests.rig.simulation import EPOCH, JOB, PANDAS, REFUSED, TRAINING, make_sample

NEIGHBOUR = (GpuProcess(7),)
FROM_A_TABLE = replace(JOB, known_to_train=True, frameworks=())


def training_after(seconds, stacks, **readings):
    job = None
    for second in range(seconds):
        sample = make_sample(EPOCH + second, **readings)
        listings = [Listing(gpu, in_wsl=False) for gpu in sample.gpus]
        job = with_sample(job, sample.jobs[0], sample, listings, Settings())
        reads = next_reads(job)
        job = with_reads_asked(job, reads)
        for read in reads:
            job = with_result(job, read, stacks if read is Read.STACKS else None)
    return job.training


@pytest.mark.parametrize(
    ("seconds", "stacks", "readings", "expected"),
    [
        pytest.param(30, TRAINING, {"gpu": 90}, Training.YES, id="on the GPU"),
        pytest.param(30, TRAINING, {"holds": False}, Training.YES, id="on the CPU"),
        pytest.param(30, REFUSED, {"gpu": 20}, Training.YES, id="unseen, with GPU load"),
        pytest.param(30, REFUSED, {"job": FROM_A_TABLE}, Training.LIKELY, id="a table, no load"),
        pytest.param(30, REFUSED, {"holds": False}, Training.PERHAPS, id="unseen and busy"),
        pytest.param(620, REFUSED, {"holds": False}, Training.LIKELY, id="unseen and long busy"),
        pytest.param(30, PANDAS, {"holds": False}, Training.NO, id="other work"),
        pytest.param(30, PANDAS, {"cores": 0.0}, Training.NO, id="idle"),
    ],
)
def test_how_sure_it_is(seconds, stacks, readings, expected):
    assert training_after(seconds, stacks, **readings) is expected


def test_a_neighbours_load_does_not_show_that_an_idle_job_trains():
    assert training_after(30, PANDAS, cores=0.0, gpu=95, others=NEIGHBOUR) is Training.NO
