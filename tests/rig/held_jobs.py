"""Reads the position of a job while it holds still."""

import json
import subprocess

from gpumon.agent.stacks.position_reader import PositionReader
from gpumon.agent.system import this_system
from tests.rig.processes import JOBS


def held_position(processes, command, folder=None, **variables):
    """Returns the position of a job that prints "holding" and waits, and ends that job."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    job = processes.start(command, variables, cwd=folder, **pipes)
    assert any(b"holding" in line for line in job.stdout)
    reader = PositionReader(this_system())
    try:
        return reader.read([job.pid])
    finally:
        processes.end(job)
        reader.read([])


def held_positions(processes, python, script, *arguments, **variables):
    """Returns the position at each hold of `progress/holds.py`, checked against the job's word."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    job = processes.start([python, JOBS / "progress" / script, *arguments], variables, **pipes)
    reader, positions, found, told = PositionReader(this_system()), {}, {}, {}
    for line in (line for line in job.stdout if "@hold " in line):
        case, truth = json.loads(line.partition("@hold ")[2])
        positions[case], told[case] = reader.read([job.pid]), truth
        found[case] = {name: getattr(positions[case], name) for name in truth}
        print(file=job.stdin, flush=True)
    assert job.wait() == 0
    reader.read([])
    assert told
    assert found == told
    return positions
