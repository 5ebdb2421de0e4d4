"""The scripts in jobs/why/, and profiles recorded from them.

`python -m tests.rig.profiles [--python PATH --as keras2] [SCRIPT...]` records them again.
"""

import argparse
import contextlib
import lzma
import re
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from gpumon.agent.stacks.job_processes import JobProcesses
from gpumon.agent.stacks.profiler import take_profile
from gpumon.agent.system import this_system
from gpumon.model.readings.profiles import Profile
from gpumon.model.wire import codec
from tests.rig.processes import JOBS, Processes
from tests.rig.simulation import JOB, PID

SCRIPTS = sorted((JOBS / "why").glob("*__*.py"))
RECORDINGS = Path(__file__).parent / "recorded"


def cause_of(script):
    return script.stem.partition("__")[0]


def blamed_line(script):
    lines = script.read_text().splitlines()
    return next((number for number, line in enumerate(lines, 1) if "# blamed" in line), None)


def recordings(name):
    """By script, with " fixed" after the name of a twin."""
    path = RECORDINGS / f"{name}.xz"
    lines = lzma.decompress(path.read_bytes()).decode().splitlines() if path.exists() else []
    return {key: codec.decode(text, Profile) for key, text in (line.split("\t") for line in lines)}


def save_recordings(name, profiles):
    text = "".join(f"{key}\t{codec.encode(profiles[key])}\n" for key in sorted(profiles))
    (RECORDINGS / f"{name}.xz").write_bytes(lzma.compress(text.encode()))


def as_the_simulated_job(script):
    """A real profile of that script, as if it were the simulated job's."""
    profile = recordings("current")[script]
    processes = tuple(replace(process, pid=PID) for process in profile.processes)
    threads = tuple(replace(thread, pid=PID) for thread in profile.threads)
    return replace(profile, name=JOB.name, processes=processes, threads=threads)


def record(script, arguments, python, seconds=5):
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Processes()) as processes:
        job = processes.job(script, *arguments, launcher=[python], variables={"TMPDIR": scratch})
        time.sleep(1)
        return take_profile(JobProcesses(job.pid, None, this_system()), seconds, this_system())


def portable(profile):
    def moved(file):
        file = re.sub(r"^/.*?/lib/python3", "/env/lib/python3", file)
        file = re.sub(r"^/.*/(__autograph_generated)", r"/tmp/\1", file)
        return file.replace(str(JOBS / "why"), "/project")

    stacks = [
        replace(stack, frames=[replace(frame, file=moved(frame.file)) for frame in stack.frames])
        for stack in profile.stacks
    ]
    sources = [replace(source, file=moved(source.file)) for source in profile.sources]
    return replace(profile, stacks=stacks, sources=tuple(sources))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--as", dest="name", default="current")
    parser.add_argument("scripts", nargs="*", type=Path, default=SCRIPTS)
    options = parser.parse_args()
    known = recordings(options.name)
    RECORDINGS.mkdir(exist_ok=True)
    for script in options.scripts:
        for arguments in [[], ["fixed"]] if "FIXED" in script.read_text() else [[]]:
            key = " ".join([script.name, *arguments])
            known[key] = portable(record(script.resolve(), arguments, options.python))
            print(key, sum(process.reads for process in known[key].processes), "reads", flush=True)
        save_recordings(options.name, known)


if __name__ == "__main__":
    main()
