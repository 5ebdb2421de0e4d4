import queue
import sys

import psutil
import pytest

from gpumon.hosts.agent_connection import AgentConnection, Timeouts
from gpumon.hosts.kinds import LOCAL
from gpumon.model.readings.samples import Sample
from gpumon.model.wire.protocol import (
    Configure,
    ListProcesses,
    Outage,
    Reply,
    Request,
)
from tests.rig.processes import LOAD_JAX, is_gone, tell
from tests.rig.waiting import PATIENCE_S, wait_for


@pytest.fixture
def start():
    hosts = []

    def start(host):
        heard = queue.SimpleQueue()
        hosts.append(host)
        host.start(heard.put)

        def next_of(kind):
            while not isinstance(message := heard.get(timeout=PATIENCE_S), kind):
                pass
            return message

        return next_of

    yield start
    for host in hosts:
        host.stop()


def agent_process():
    (agent,) = [c for c in psutil.Process().children() if "gpumon.agent.server" in c.cmdline()]
    return agent


def test_a_killed_agent_is_reported_and_comes_back_configured(start, processes, driver):
    job = processes.job("obey.py")
    host = LOCAL.connect()
    next_of = start(host)
    next_of(Sample)
    host.send(Request(1, ListProcesses()))
    (listed,) = [p for p in next_of(Reply).answer.processes if p.pid == job.pid]
    host.send(Configure(watched=(listed.id,)))
    wait_for(lambda: job.pid in [reading.job.pid for reading in next_of(Sample).jobs])

    agent = agent_process()
    (driver_reader,) = agent.children()
    agent.kill()
    assert "Killed" in next_of(Outage).reason
    wait_for(lambda: is_gone(driver_reader))
    wait_for(lambda: job.pid in [reading.job.pid for reading in next_of(Sample).jobs])


def test_a_silent_agent_is_ended(start):
    script = "import time; print('Welcome!', flush=True); time.sleep(999)"
    impatient = Timeouts(starting_ticks=3, tick_s=0.01, restart_delays_s=(999,))
    next_of = start(AgentConnection("test", [sys.executable, "-c", script], impatient))
    assert "stopped answering" in next_of(Outage).reason
    assert not [child for child in psutil.Process().children() if script in child.cmdline()]


def test_a_crash_keeps_its_last_words(start):
    outage = start(AgentConnection("test", [sys.executable, "-c", "import no_such_module"]))(Outage)
    assert "exit code 1" in outage.reason
    assert "no_such_module" in outage.detail


def test_an_agent_that_cannot_start(start):
    assert (
        "could not be started" in start(AgentConnection("test", ["/no/such/python"]))(Outage).reason
    )


def test_files_in_the_working_folder_do_not_shadow_the_agent_s_modules(
    start, tmp_path, monkeypatch
):
    (tmp_path / "queue.py").write_text("raise SystemExit('shadowed')")
    monkeypatch.chdir(tmp_path)
    assert isinstance(start(LOCAL.connect())(Sample | Outage), Sample)


GARBAGE = r"""
import os, sys
from gpumon.model.wire import codec
from tests.rig.simulation import make_sample
good = codec.encode(make_sample(gpu=55)).encode()
for line in (
    os.urandom(5000), b"null", b"[" * 100_000, b'{"type": "Sample"}', b'{"type": []}', good[:-9],
    good.replace(b"55", b"NaN"), good.replace(b"55", b"1e999"), good.replace(b"55", b'"55"'),
    b"x" * (70 << 20), codec.encode(make_sample(gpu=77)).encode(),
):
    sys.stdout.buffer.write(line + b"\n")
sys.stdout.flush()
input()
"""


def test_garbage_is_passed_over(start):
    first = start(AgentConnection("test", [sys.executable, "-c", GARBAGE]))(Sample | Outage)
    assert first.gpus[0].load_percent == 77


def test_an_agent_that_prints_only_garbage_is_ended(start):
    impatient = Timeouts(starting_ticks=3, tick_s=0.05, restart_delays_s=(999,))
    assert "stopped answering" in start(AgentConnection("test", ["yes"], impatient))(Outage).reason


def test_a_slow_agent_samples_seldom_finds_a_job_and_speeds_up_when_told(start, processes, driver):
    host = LOCAL.connect()
    next_of = start(host)
    host.send(Configure(may_slow_down=True))
    wait_for(lambda: next_of(Sample).planned_interval == 10)
    job = processes.job("obey.py")
    tell(job, LOAD_JAX)
    wait_for(lambda: job.pid in [reading.job.pid for reading in next_of(Sample).jobs])
    assert next_of(Sample).planned_interval == 5
    host.send(Configure())
    wait_for(lambda: next_of(Sample).planned_interval == 1)
