"""One prompt gives a reader for one job's life. Here the prompt grants no more than we have."""

import os
import threading

import psutil
import pytest

from gpumon.agent.jobs import identity
from gpumon.agent.stacks import py_spy
from gpumon.agent.stacks.job_reader import JobReader
from gpumon.agent.system import this_system
from gpumon.model.errors import UserError
from gpumon.model.readings.jobs import Job, JobReading
from gpumon.model.wire.protocol import ProfileJob
from tests.rig.miniature import write
from tests.rig.processes import is_gone
from tests.rig.waiting import wait_for


@pytest.fixture(autouse=True)
def prompt(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    path = write(
        tmp_path / "bin/pkexec", f'#!/bin/sh\necho >>{tmp_path}/asked\nshift; exec env -i "$@"'
    )
    path.chmod(0o755)
    return path


@pytest.fixture
def reader():
    started = JobReader(this_system())
    yield started
    started.close()


def profile(reader, job, **more):
    return reader.profile(ProfileJob(job.pid, None, 0.5, **more), threading.Event())


def has_a_reader(reader, job):
    reading = JobReading(Job("1", job.pid, 0, "", ""), (job.pid,))
    return reader.amended([reading])[0].is_read_as_administrator


def readers():
    everyone = psutil.process_iter(["cmdline"])
    return [
        p for p in everyone if "gpumon.agent.stacks.elevated_reader" in (p.info["cmdline"] or ())
    ]


def test_it_reads_that_job_only_for_as_long_as_it_lives(reader, processes, monkeypatch, tmp_path):
    job, other = processes.job("spin.py"), processes.job("spin.py")
    assert profile(reader, job, elevated=True).stacks
    wait_for(lambda: has_a_reader(reader, job))
    monkeypatch.setattr(py_spy, "dump", lambda *_: py_spy.Dump(denied=True))
    assert profile(reader, job).stacks
    assert profile(reader, job, elevated=True).stacks
    assert len(reader.stacks([job.pid, other.pid]).threads) == 1
    assert (reader.stacks([other.pid]).refused, has_a_reader(reader, other)) == (True, False)
    assert (tmp_path / "asked").read_text() == "\n"

    (process,) = readers()
    processes.end(job)
    wait_for(lambda: is_gone(process) and not has_a_reader(reader, job))


def test_it_ends_with_gpumon(reader, processes):
    job = processes.job("spin.py")
    profile(reader, job, elevated=True)
    wait_for(lambda: has_a_reader(reader, job))
    (process,) = readers()
    reader.close()
    wait_for(lambda: is_gone(process))
    assert job.poll() is None


def test_if_it_is_killed_gpumon_reads_as_before(reader, processes):
    job = processes.job("spin.py")
    profile(reader, job, elevated=True)
    wait_for(lambda: has_a_reader(reader, job))
    (process,) = readers()
    process.kill()
    assert profile(reader, job).stacks


def test_a_prompt_that_is_declined(reader, processes, prompt):
    prompt.write_text("#!/bin/sh\nexit 126")
    with pytest.raises(UserError, match="Permission was not given"):
        profile(reader, processes.job("spin.py"), elevated=True)


def test_in_wsl_it_goes_through_wsl_exe(reader, processes, wsl, monkeypatch):
    wsl.run("Ubuntu")
    monkeypatch.setenv("WSL_DISTRO_NAME", "Ubuntu")
    assert profile(reader, processes.job("spin.py"), elevated=True).stacks
    assert wsl.visits == ["Ubuntu running as root"]


def test_slow_reads_give_way_to_one_recording(processes, tmp_path, monkeypatch):
    """As on Windows, where starting py-spy can take seconds."""
    slow = write(tmp_path / "py-spy", f'#!/bin/sh\nsleep 1; exec {py_spy.find_py_spy()} "$@"')
    slow.chmod(0o755)
    monkeypatch.setattr(py_spy, "find_py_spy", lambda: str(slow))
    job = processes.job("spin.py")
    found = JobReader(this_system()).profile(ProfileJob(job.pid, None, 3), threading.Event())
    assert found.processes[0].reads > 8
    assert found.sources[0].file.endswith("spin.py")


def test_the_clock_may_have_been_set_since_the_agent_started(reader, processes, monkeypatch):
    """WSL sets it after each sleep."""
    booted = identity._BOOTED - 30
    monkeypatch.setattr(identity, "_BOOTED", booted)
    monkeypatch.setattr(identity, "_ORIGIN", booted)
    assert profile(reader, processes.job("spin.py"), elevated=True).stacks
