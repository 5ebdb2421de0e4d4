"""Release 0.1.0 and this one, on the same input. All that it offered is still there."""

import json
import re
import socket
import subprocess
import urllib.request

import pytest

from tests.rig.driver import CARD
from tests.rig.miniature import write
from tests.rig.processes import GPUMON
from tests.rig.releases import unpack_release
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.slow

COMMANDS = ("", "watch", "replay", "doctor", "explain", "why", "history", "export")
LOG = "Could not load dynamic library 'libcudnn.so.8'\nSkipping registering GPU devices...\n"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """`python -m` takes the package from its working folder, and else the installed one."""
    old, new = unpack_release(tmp_path_factory.mktemp("old")), tmp_path_factory.mktemp("new")
    assert run(old, "--version").stdout == "gpumon 0.1.0\n" != run(new, "--version").stdout
    return old, new


def run(folder, *words):
    return subprocess.run([*GPUMON, *map(str, words)], cwd=folder, capture_output=True, text=True)


def fields(value, path=""):
    """The path and the kind of everything in it that is not null."""
    if isinstance(value, dict):
        path += value.get("event", "")
        inner = (fields(each, f"{path}.{key}") for key, each in value.items())
        return {f"{path}.{key}" for key in value}.union(*inner)
    if isinstance(value, list):
        return set().union(*(fields(each, path) for each in value))
    kind = "number" if type(value) in (int, float) else type(value).__name__
    return set() if value is None else {f"{path}: {kind}"}


def lines_of(printed):
    return [json.loads(line) for line in printed.splitlines()]


def check_alike(folders, *words):
    old, new = (run(folder, *words, "--json") for folder in folders)
    assert old.returncode == new.returncode < 2, new.stderr
    assert fields(lines_of(old.stdout))
    assert fields(lines_of(old.stdout)) - fields(lines_of(new.stdout)) == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_flags(folders, command):
    helps = (run(folder, *command.split(), "--help").stdout for folder in folders)
    old, new = (set(re.findall(r"--[a-z-]+", text)) for text in helps)
    assert "--version" in old
    assert old <= new


def test_replay_and_explain(folders, tmp_path):
    rows = "".join(f"{1767225600 + second},8,2.4\n" for second in range(300))
    check_alike(folders, "replay", write(tmp_path / "a.csv", f"time,gpu_percent,cpu_cores\n{rows}"))
    check_alike(folders, "explain", write(tmp_path / "a.log", LOG))


def test_why_and_doctor(folders, processes, driver):
    job = processes.job("why/python-input__generator.py")
    driver.set(f"{CARD} util=8", f"proc pid={job.pid} mem=7000 sm=8")
    check_alike(folders, "why", job.pid)
    check_alike(folders, "doctor", "--quick", "--pid", job.pid)


def test_events_metrics_and_then_the_history(folders, processes, driver, tmp_path):
    job = processes.job("why/compute__conv.py")
    driver.set(f"{CARD} util=90", f"proc pid={job.pid} mem=7000 sm=90")

    def watched(folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        watch = processes.watch(None, "--prometheus", address, cwd=folder)
        watch.wait("verdict", verdict="working")
        watch.let_pass(3)
        with urllib.request.urlopen(f"http://{address}/metrics") as page:
            series = re.findall(r"(?m)^(gpumon\w+)(?:\{(.*)\})? ", page.read().decode())
        processes.end(watch.process)
        labels = {(name, label) for name, text in series for label in re.findall(r'(\w+)="', text)}
        runs = wait_for(lambda: json.loads(run(folder, "history", "--json").stdout))
        return fields(watch.events) | fields(runs) | labels | {name for name, _ in series}

    old, new = map(watched, folders)
    assert len(old) > 100
    assert old - new == set()
    assert len(json.loads(run(folders[1], "history", "--json").stdout)) == 1


def test_settings_that_it_saved(folders, tmp_path):
    path = tmp_path / "xdg_config_home/gpumon/settings.json"
    save = (
        "from gpumon.monitor.settings import *\n"
        "SettingsFile().save(Settings(theme='dark', muted_scripts=('/a.py',), history_days=9))"
    )
    subprocess.run([GPUMON[0], "-c", save], cwd=folders[0], check=True)
    saved = json.loads(path.read_text())
    save_again = (
        "from gpumon.monitor.settings.store import SettingsFile\n"
        "settings, problem = SettingsFile().load()\n"
        "assert not problem, problem\n"
        "SettingsFile().save(settings)"
    )
    subprocess.run([GPUMON[0], "-c", save_again], cwd=folders[1], check=True)
    now = json.loads(path.read_text())
    assert saved.pop("thresholds").items() <= now["thresholds"].items()
    assert (saved.pop("version"), now["version"]) == (1, 2)
    assert saved.items() <= now.items()
