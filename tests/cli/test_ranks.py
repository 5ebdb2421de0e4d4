"""Distributed jobs over gloo, started by torchrun or by `spawn`."""

import json
import socket
import subprocess

import psutil
import pytest

from gpumon.agent.stacks.position_reader import PositionReader
from gpumon.agent.system import this_system
from tests.rig.hangs import HANGS, HEALTHY, Case, reached_at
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


@pytest.mark.slow
def test_ranks_that_the_script_spawns_are_found_too(processes, tmp_path):
    script = write(tmp_path / "train.py", SPAWNS)
    job = processes.job(script, tmp_path / "store", variables={"GLOO_SOCKET_IFNAME": "lo"})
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
