"""Reads a job each time that it holds still and says where it is, with `progress/holds.py`."""

import json
import subprocess

from gpumon.agent.stacks.position_reader import PositionReader
from gpumon.agent.system import this_system
from tests.rig.processes import JOBS


def held_positions(processes, python, script, *arguments, **variables):
    """Returns the position that was read at each hold, and checks it against the job's word."""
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
