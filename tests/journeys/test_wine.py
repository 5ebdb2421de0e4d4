"""The installed Windows program with real Windows builds of TensorFlow, as far as Wine goes."""

import json
import re
import subprocess
import tomllib

import pytest

from tests.rig.driver import CARD, STANDINS
from tests.rig.miniature import write
from tests.rig.processes import JOBS, Watch, busy_framework_job, tell
from tests.rig.profiles import blamed_line
from tests.rig.waiting import wait_for
from tests.rig.wine import CHECKOUT, PIPES, compile_for_windows, windows_path, windows_python

pytestmark = [pytest.mark.wine, pytest.mark.timeout(1800)]


@pytest.fixture
def windows(wine):
    wine.install()
    return wine


def tensorflow_2_22():
    return windows_python("tf-2.22", "3.12", "tensorflow==2.22.0", "pandas")


def tensorflow_2_10():
    return windows_python("tf-2.10", "3.10", "tensorflow==2.10.1", "numpy<2")


def diagnose(windows, *flags, **variables):
    ran = windows.run(windows.cli[1], "doctor", "--json", *flags, **variables)
    assert ran.returncode in (0, 1), ran.stderr
    return json.loads(ran.stdout)


def test_a_keras_job_is_followed_explained_and_recorded(windows, processes, driver):
    driver.set(f"{CARD} model=wddm", "proc pid=4 mem=na type=CG")
    # The job comes first: under Wine, reading its memory map as it loads DLLs can hang both.
    script = JOBS / "why/column-major__attribute.py"
    streams = {**PIPES, "stderr": subprocess.STDOUT}
    job = processes.start(["wine", tensorflow_2_22(), script], windows.variables, **streams)
    printed = []
    while b"under way" not in b"".join(printed):
        printed.append(job.stdout.readline())
        assert printed[-1], printed
    watch = Watch(processes.start([*windows.cli, "watch", "--json"], windows.variables, **PIPES))
    watch.wait("driver", state="ok")
    alert = watch.wait("alert", job=script.name, verdict="cpu-only")
    assert "WSL2" in alert["advice"]
    assert {event["pid"] for event in watch.find("verdict")} == {alert["pid"]}

    root = diagnose(windows, "--quick", "--pid", alert["pid"])["findings"][0]
    assert root["id"] == "windows-native-tf"
    assert [len(way["steps"]) for way in root["fix"]["ways"]] == [4, 3]
    why = windows.run(windows.cli[1], "why", alert["pid"], "--json")
    cause = json.loads(why.stdout)["findings"][0]
    # A read takes seconds here, which can leave none of the variables to find the array by.
    assert cause["id"] in ("column-major", "python-input")
    assert cause["location"]["line"] == blamed_line(script)

    holding = (f"{CARD} model=wddm util=90", f"proc pid={alert['pid']} mem=na")
    driver.set(*holding)
    assert "Task Manager" in watch.wait("verdict", verdict="working")["reason"]
    driver.set(*holding, "fault crash=1")
    assert "crashed" in watch.wait("driver", state="failing")["reason"]
    before = len(watch.events)
    driver.set(*holding)
    watch.wait("driver", before, state="ok")

    (run,) = json.loads(windows.run(windows.cli[1], "history", "--json").stdout)
    for name, start in (("отчёт 1.html", b"<!doctype"), ("a.png", b"\x89PNG")):
        assert (
            windows.run(
                windows.cli[1], "export", run["id"], windows_path(windows.home / name)
            ).returncode
            == 0
        )
        assert (windows.home / name).read_bytes().startswith(start)


def test_endings_the_companion_and_a_message(windows, processes, driver, inbox):
    python, expected = windows_python("plain", "3.12", "colorama"), {}
    adding = ("companion", "add", "--python", windows_path(python), "--yes")
    assert windows.run(windows.cli[1], *adding).returncode == 0
    settings = json.dumps({"notify_urls": [inbox.url]})
    write(windows.home / "AppData/Roaming/gpumon/settings.json", settings)
    for how, outcome in {"finish": "finished", "raise": "crashed", "exit": "crashed"}.items():
        job = processes.start(["wine", python, JOBS / "ends.py"], windows.variables, **PIPES)
        expected[int(job.stdout.readline())] = (job, how, outcome)
    driver.set(f"{CARD} model=tcc util=90", *(f"proc pid={pid} mem=500 sm=30" for pid in expected))
    watch = Watch(processes.start([*windows.cli, "watch", "--json"], windows.variables, **PIPES))
    ended = {}
    for pid, (job, how, outcome) in expected.items():
        watch.wait("verdict", pid=pid)
        watch.let_pass(2)
        tell(job, how, wait=False)
        ended[how] = watch.wait("ended", pid=pid)
        assert ended[how]["outcome"] == outcome
    assert [each["exit_code"] for each in ended.values()] == [0, 1, 3]
    assert ended["raise"]["location"]["source"].endswith("# raises")
    assert "KeyError" in wait_for(lambda: inbox.messages)[0]["message"]
    assert windows.run(windows.cli[1], "companion", "remove", *adding[2:]).returncode == 0


def test_a_loop_that_exits_at_once_gets_its_exact_result(windows, processes, driver, tmp_path):
    python = windows_python("plain", "3.12", "colorama")
    adding = ("companion", "add", "--python", windows_path(python), "--yes")
    assert windows.run(windows.cli[1], *adding).returncode == 0
    code = """import os, time
def train_step():
    time.sleep(0.5)
print(os.getpid(), flush=True)
input()
val_accs = []
for epoch in range(20):
    for step in range(4):
        train_step()
    val_accs.append(0.75 - abs(epoch - 2) / 32)
    loss = 1 - epoch / 32
"""
    script = write(tmp_path / "train.py", code)
    job = processes.start(["wine", python, script], windows.variables, **PIPES)
    pid = int(job.stdout.readline())
    driver.set(f"{CARD} model=tcc util=90", f"proc pid={pid} mem=500 sm=90")
    watch = Watch(processes.start([*windows.cli, "watch", "--json"], windows.variables, **PIPES))
    watch.wait("verdict", pid=pid)
    tell(job, "go", wait=False)
    ended = watch.wait("ended", pid=pid)
    assert windows.run(windows.cli[1], "companion", "remove", *adding[2:]).returncode == 0
    assert ended["reason"].startswith("Best val_accs 0.750, at epoch 3 of 20. ")
    lasts = {name: (each["last"], each["final"]) for name, each in ended["metrics"].items()}
    assert lasts == {"val_accs": (0.75 - 17 / 32, True), "loss": (1 - 19 / 32, True)}


def test_2_10_s_missing_dlls_are_named_as_tensorflow_names_them(windows, tmp_path):
    compile_for_windows(windows.system32 / "nvcuda.dll", STANDINS / "cuda.c")
    python = windows_path(tensorflow_2_10())
    found = diagnose(windows, "--python", python)
    assert (found["findings"][0]["id"], found["will_list_gpu"]) == ("cuda-libs-missing", False)
    assert [stage["outcome"] for stage in found["stages"][:3]] == ["passed", "failed", "passed"]
    said = windows.run(python, "-c", "import tensorflow as tf; tf.config.list_physical_devices()")
    missing = set(re.findall(r"dynamic library '(\w+\.dll)'", said.stderr))
    assert len(missing) == 8
    assert all(name in " ".join(found["findings"][0]["evidence"]) for name in missing)

    toolkit = tmp_path / "CUDA v11.2/bin"
    for name in (*missing, "zlibwapi.dll"):
        compile_for_windows(toolkit / name, write(toolkit / "empty.c", "int nothing;"))
    root = diagnose(windows, "--python", python, CUDA_PATH=windows_path(toolkit.parent))[
        "findings"
    ][0]
    assert (root["fix"]["verified"], "CUDA v11.2" in root["fix"]["command"]) == (True, True)
    assert diagnose(windows, "--quick", "--python", python, WINEPATH=windows_path(toolkit))[
        "will_list_gpu"
    ]


def test_a_job_in_wsl_is_watched_from_windows(
    windows, wsl, card, miniature, processes, monkeypatch
):
    compile_for_windows(windows.system32 / "wsl.exe", STANDINS / "wsl_relay.c", "-lws2_32")
    windows.run("reg", "add", r"HKCU\Software\Microsoft\Windows\CurrentVersion\Lxss\{1}", "/f")
    wsl.run("Ubuntu-24.04", "docker-desktop")
    server = wsl.serve_wine()
    try:
        variables = {**windows.variables, "FAKE_WSL_PORT": str(server.server_address[1])}
        watch = Watch(processes.start([*windows.cli, "watch", "--json"], variables, **PIPES))
        job = processes.start(
            busy_framework_job(miniature.tensorflow(overlooks=["cusolver"]).cuda())
        )
        alert = watch.wait("alert", pid=job.pid)
        assert (alert["host"], alert["cause"]) == ("wsl:Ubuntu-24.04", "pip-cuda-libs-not-found")
        assert wsl.visits == ["Ubuntu-24.04 running"]
    finally:
        windows.close()
        server.shutdown()
        server.server_close()


def test_windows_own_parts(windows, tmp_path):
    counters = windows_path(compile_for_windows(tmp_path / "counters.dll", STANDINS / "counters.c"))
    code = f"""
import json, os, subprocess, sys, threading, time
from gpumon.agent.selftest.environments.variables import current_variables
from gpumon.agent.gpu.counters import with_counters
from gpumon.agent.gpu.reader import Reader
from gpumon.agent.stacks.job_reader import JobReader
from gpumon.agent.system import this_system
from gpumon.agent.system.windows_counters import PerformanceCounters
from gpumon.model.readings.gpus import Gpu, GpuProcess
from gpumon.model.wire.protocol import ProfileJob
from gpumon.monitor.desktop import startup
card = Gpu("a", 0, "", "00000000:01:00.0", wddm=True, load_percent=90, processes=(GpuProcess(42),))
source = PerformanceCounters({counters!r}, {counters!r})
readings = [vars(with_counters([card], source)[0].processes[0]) for _ in range(2)]
at_login = [(startup.set_start_at_login(wanted), startup.starts_at_login())[1] for wanted in (1, 0)]
pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=open("job.log", "w"))
python = {windows_path(tensorflow_2_10())!r}
job = subprocess.Popen([python, "-c", "print(flush=True); input()"], **pipes)
job.stdout.readline()
system = this_system()
reader = JobReader(system)
elevated = reader.profile(ProfileJob(job.pid, None, 1, elevated=True), threading.Event())
while not reader._elevated: time.sleep(0.1)
assert reader.stacks([job.pid]).threads and reader._elevated
variable = ["reg", "add", r"HKCU\\Environment", "/v", "CUDA_PATH", "/d", "mended", "/f"]
subprocess.run(variable, capture_output=True, check=True)
assert current_variables(system, True)["CUDA_PATH"] == "mended"
log = system.error_log(__import__("psutil").Process(job.pid))
print(json.dumps([readings, at_login, Reader()._counters, len(elevated.stacks), log.name]))
"""
    ran = windows.run(
        windows.cli[1], "-c", f"import os; os.chdir({windows_path(tmp_path)!r})\n{code}"
    )
    assert ran.returncode == 0, ran.stderr
    (first, second), *others = json.loads(ran.stdout)
    assert (first["load_percent"], second["load_percent"]) == (None, 88.5)
    assert (second["memory_mib"], second["shared_memory_mib"]) == (1024, 256)
    assert others == [[True, False], None, 1, "job.log"]


def test_an_error_with_no_console_gets_a_dialog_and_a_log(windows, desktop, processes):
    write(windows.program / "Lib/site-packages/gpumon/ui/app.py", "1 / 0")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    processes.start(
        ["wine", "start", "/unix", windows.program / "gpumon.exe"], windows.variables, **quiet
    )
    wait_for(desktop.app_windows, "the dialog")
    assert (
        "ZeroDivisionError" in (windows.home / "AppData/Local/gpumon/Logs/gpumon.log").read_text()
    )


def test_the_portable_tests_pass_on_the_windows_python(wine, tmp_path):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    needed = [each.partition(";")[0] for each in project["dependencies"] if "'linux'" not in each]
    needed += ["colorama", *project["optional-dependencies"]["test"]]
    python = windows_python("tests", "3.12", "-c", CHECKOUT / "packaging/constraints.txt", *needed)
    command = ["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "@tests/portable.txt"]
    # Without cached bytecode, each message's sender would spend 10 s on compiling Apprise.
    cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": windows_path(tmp_path)}
    ran = wine.run(python, *command, PYTHONPATH=windows_path(CHECKOUT), **cached)
    assert ran.returncode == 0, ran.stdout[-6000:] + ran.stderr


def test_the_smoke_test_that_github_runs_on_real_windows(windows):
    script = CHECKOUT / "packaging/windows/smoke_test.py"
    ran = windows.run(tensorflow_2_22(), script, "--installed", windows_path(windows.cli[1]))
    assert ran.returncode == 0, ran.stderr
