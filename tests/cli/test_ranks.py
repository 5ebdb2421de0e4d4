"""Distributed jobs over gloo, started by torchrun or by `spawn`."""

import json
import socket
import subprocess
import sys

import psutil
import pytest

from gpumon.agent.stacks.position_reader import PositionReader
from gpumon.agent.system import this_system
from tests.rig.hangs import HANGS, HEALTHY, ON_LOOPBACK, Case, reached_at, torchrun
from tests.rig.miniature import write
from tests.rig.processes import GPUMON, needs
from tests.rig.waiting import wait_for

SPAWNS = """
import sys, time, torch, torch.distributed as dist

def train(index):
    dist.init_process_group("gloo", f"file://{sys.argv[1]}", rank=index, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    for step, x in enumerate(torch.utils.data.DataLoader(torch.ones(10**6, 4), 16)):
        if step == 2:
            print("@reached 0", flush=True)
        if index == 1:
            time.sleep(0.1)
        model(x).sum().backward()

if __name__ == "__main__":
    torch.multiprocessing.spawn(train, nprocs=2)
"""

SPLITS_ITS_MODEL = """
import time, torch, torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (2,))
model = parallelize_module(torch.nn.Linear(4, 4), mesh, ColwiseParallel())
for step, x in enumerate(torch.utils.data.DataLoader(torch.ones(10**6, 4), 16)):
    model(x).sum().backward()
    time.sleep(0.05)
"""
# Each rank is a data-parallel group of its own, as each stage of a pipeline has one.
SPLITS_BOTH = """
import time, torch, torch.distributed as dist

dist.init_process_group("gloo")
group, _ = dist.new_subgroups(1)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4), process_group=group)
for step, x in enumerate(torch.utils.data.DataLoader(torch.ones(10**6, 4), 16)):
    model(x).sum().backward()
    time.sleep(0.05)
"""
LIGHTNING = """
import time, lightning, torch

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)

    def training_step(self, x):
        time.sleep(0.05)
        return self.layer(x).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)

trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", barebones=True)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(10**5, 4), 16))
"""
TRANSFORMERS = """
import time, torch, transformers

class Model(torch.nn.Linear):
    def forward(self, x):
        time.sleep(0.05)
        return {"loss": super().forward(x).sum()}

options = transformers.TrainingArguments(
    "out", use_cpu=True, ddp_backend="gloo", per_device_train_batch_size=16, disable_tqdm=True
)
transformers.Trainer(Model(4, 4), options, train_dataset=[{"x": torch.ones(4)}] * 10**5).train()
"""


@pytest.fixture(autouse=True)
def pytorch():
    needs("torch")


def why(pid):
    printed = subprocess.run([*GPUMON, "why", str(pid), "--json"], capture_output=True).stdout
    return json.loads(printed)


@pytest.mark.parametrize(
    ("rank", "workers"),
    [
        (1, 0),
        pytest.param(0, 0, marks=pytest.mark.slow),
        pytest.param(1, 2, marks=pytest.mark.slow),
    ],
)
def test_why_names_the_slow_rank_and_its_line(processes, tmp_path, rank, workers):
    slow = f"if rank == {rank}:\n    time.sleep(0.08)  # blamed"
    case = Case("input-wait", fetch=slow, workers=workers, ranks=2)
    job = case.start(processes, tmp_path / "train.py", 0.2)
    reached_at(job)
    report = why(psutil.Process(job.pid).children()[0].pid)
    main = report["findings"][0]
    assert (main["id"], main["rank"]) == (case.cause, rank)
    assert main["location"]["line"] == case.blamed_line
    assert f"wait for rank {rank}" in report["summary"]


@pytest.mark.slow
def test_why_blames_no_rank_when_they_keep_pace(processes, tmp_path):
    job = HEALTHY["training"]._replace(ranks=2).start(processes, tmp_path / "train.py", 0.2)
    reached_at(job)
    assert {finding["rank"] for finding in why(job.pid)["findings"]} == {None}


@pytest.mark.slow
def test_why_names_a_hung_rank_with_no_earlier_readings(processes, tmp_path):
    case = HANGS["rank-elsewhere"]
    job = case.start(processes, tmp_path / "train.py", 3)
    reached_at(job)
    (finding,) = why(job.pid)["findings"]
    assert (finding["id"], finding["rank"]) == (case.cause, case.rank)
    assert finding["location"]["line"] == case.blamed_line


def test_a_step_of_torchrun_counts_the_samples_of_every_rank(processes, tmp_path):
    job = HEALTHY["training"]._replace(ranks=2).start(processes, tmp_path / "train.py", 0.2)
    reached_at(job)
    watch = processes.watch()

    def sizes():
        jobs = (each for sample in watch.find("sample") for each in sample["jobs"])
        return {each["progress"]["batch_size"] for each in jobs if each["pid"] == job.pid} - {None}

    assert wait_for(sizes, "a batch size") == {2 * 8}


@pytest.mark.parametrize(
    ("package", "text", "samples"),
    [
        pytest.param("torch", SPLITS_ITS_MODEL, None, id="splits its model"),
        pytest.param("torch", SPLITS_BOTH, None, id="splits both", marks=pytest.mark.slow),
        pytest.param("lightning", LIGHTNING, 2 * 16, id="lightning", marks=pytest.mark.slow),
        pytest.param("transformers", TRANSFORMERS, 2 * 16, id="trainer", marks=pytest.mark.slow),
    ],
)
def test_samples_are_counted_only_where_each_rank_has_its_own(
    processes, tmp_path, package, text, samples
):
    needs(package)
    script = write(tmp_path / "train.py", text)
    job = processes.start([sys.executable, *torchrun(2), script], ON_LOOPBACK, cwd=tmp_path)
    reader = PositionReader(this_system())

    def under_way():
        found = reader.read([job.pid, *(each.pid for each in psutil.Process(job.pid).children())])
        return found if (found.step or 0) > 20 else None

    assert wait_for(under_way, "some steps").batch_size == samples


@pytest.mark.slow
def test_ranks_that_the_script_spawns_are_found_too(processes, tmp_path):
    script = write(tmp_path / "train.py", SPAWNS)
    job = processes.job(script, tmp_path / "store", variables=ON_LOOPBACK)
    assert why(job.pid)["findings"][0]["rank"] == 1
    pids = [job.pid, *(child.pid for child in psutil.Process(job.pid).children())]
    reader = PositionReader(this_system())
    assert wait_for(lambda: reader.read(pids).batch_size, "a batch size") == 2 * 16


@pytest.mark.slow
def test_ranks_that_a_shell_starts_are_read_together(processes, tmp_path):
    case = HANGS["rank-elsewhere"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2"}
    ranks = [
        case._replace(ranks=1).start(
            processes, tmp_path / f"train{rank}.py", 1, variables={**shared, "RANK": str(rank)}
        )
        for rank in range(2)
    ]
    reached_at(ranks[0])
    (finding,) = why(ranks[0].pid)["findings"]
    assert (finding["id"], finding["rank"]) == (case.cause, case.rank)
