"""How a profile is gathered from real processes, and how few times py-spy is started for it."""

import tempfile
import threading

import psutil
import pytest

from gpumon.agent.selftest.environments.launch import Launcher
from gpumon.agent.stacks import py_spy
from gpumon.agent.stacks.job_processes import JobProcesses
from gpumon.agent.stacks.process_reader import with_states
from gpumon.agent.stacks.profiler import take_profile
from gpumon.agent.system import this_system
from gpumon.model.errors import UserError
from gpumon.model.readings.profiles import Frame, ThreadStack
from gpumon.model.selftest.environments import Target
from tests.rig.miniature import write
from tests.rig.processes import tell
from tests.rig.waiting import wait_for

SPINS_BESIDE_A_SLEEPER = """
import threading, time
def rest():
    time.sleep(999)
threading.Thread(target=rest, daemon=True).start()
print("ready", flush=True)
while True: sum(range(10**6))
"""


@pytest.fixture
def dumps(monkeypatch):
    calls, dump = [], py_spy.dump
    monkeypatch.setattr(py_spy, "dump", lambda *a, **k: calls.append(a) or dump(*a, **k))
    return calls


@pytest.fixture
def busy(processes, tmp_path):
    return processes.job(write(tmp_path / "train.py", SPINS_BESIDE_A_SLEEPER))


def profile_of(job, seconds, cancelled=None):
    system = this_system()
    return take_profile(JobProcesses(job.pid, None, system), seconds, system, cancelled)


def py_spies():
    return [child for child in psutil.Process().children() if child.name() == "py-spy"]


def test_most_stacks_come_from_one_recording_and_still_have_states(busy, dumps):
    profile = profile_of(busy, 4)
    assert profile.processes[0].reads >= 40 > 3 * len(dumps)
    states = {stack.frames[0].function: stack.active for stack in profile.stacks}
    assert states.items() >= {"rest": False, "<module>": True}.items()


def test_a_job_is_found_while_windows_cannot_list_its_libraries(busy, monkeypatch):
    def still_loading(_process):
        raise OSError(299, "Only part of a ReadProcessMemory request was completed")

    system = this_system()
    monkeypatch.setattr(system, "mapped_files", still_loading)
    assert JobProcesses(busy.pid, None, system).pythons[0].pid == busy.pid
    assert Launcher(system).resolve(Target(pid=busy.pid)).pids == (busy.pid,)


def test_with_nowhere_to_record_to_the_dumps_do(busy, dumps, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    profile = profile_of(busy, 2.5)
    assert (profile.refusal, bool(profile.stacks)) == (None, True)
    assert profile.processes[0].reads <= len(dumps)


def test_a_process_that_uses_no_cpu_is_not_dumped_again_and_again(processes, dumps):
    job = processes.job("obey.py")
    wait_for(lambda: psutil.Process(job.pid).status() == psutil.STATUS_SLEEPING)
    assert profile_of(job, 1.5).stacks
    assert len(dumps) == 2


def test_a_profile_that_is_stopped_leaves_nothing_behind(busy, monkeypatch, tmp_path):
    scratch, cancelled = tmp_path / "scratch", threading.Event()
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    threading.Thread(
        target=lambda: (wait_for(lambda: [*scratch.iterdir()]), cancelled.set())
    ).start()
    with pytest.raises(UserError, match="stopped"):
        profile_of(busy, 60, cancelled)
    assert (py_spies(), [*scratch.iterdir()]) == ([], [])


def test_a_worker_that_starts_meanwhile_is_read(processes):
    job = processes.job("obey.py")
    watched = JobProcesses(job.pid, None, this_system())
    tell(job, "import subprocess, sys; subprocess.Popen([sys.executable, '-c', 'while 1: pass'])")
    profile = take_profile(watched, 2, this_system())
    assert [process.reads > 0 for process in profile.processes] == [True, True]


def test_recorded_stacks_are_awake_as_often_as_the_dumped_ones():
    def at(line, active=None):
        return ThreadStack((Frame("load", "/data.py", line),), active)

    dumped = [at(1, True), at(1, False), at(1, False), at(1, False), at(2, True)]
    (thread,) = with_states([[at(1)] * 40 + [at(2), at(3)]], dumped)
    assert [stack.active for stack in thread].count(True) == 10
    assert [stack.active for stack in thread[-2:]] == [None, None]


PIPELINE = """
import keras, tensorflow as tf
rows = tf.data.Dataset.from_tensor_slices((tf.zeros((10**5, 1, 2)), tf.zeros((10**5, 1))))
work = lambda x, y: (x + 1, y)
unused = rows.map(work).cache()
data = {pipeline}
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
say = lambda batch, logs=None: batch == 3 and print(flush=True)
ready = keras.callbacks.LambdaCallback(on_train_batch_end=say)
model.fit(data, epochs=50, verbose=0, callbacks=[ready])
"""


@pytest.mark.parametrize(
    ("pipeline", "is_cached"),
    [("rows.map(work).cache().prefetch(2)", True), ("rows.cache().map(work)", False)],
)
def test_a_cache_counts_only_after_the_work_in_the_pipeline_that_is_trained_on(
    processes, tmp_path, pipeline, is_cached
):
    job = processes.job(write(tmp_path / "train.py", PIPELINE.format(pipeline=pipeline)))
    profile = profile_of(job, 1)
    assert profile.pace.is_first_of_several_epochs
    assert bool(profile.cache_evidence) == is_cached
