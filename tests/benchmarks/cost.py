"""CPU time and memory of all of gpumon's processes, beside nvitop and gpustat."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
import venv
from functools import partial
from pathlib import Path

import platformdirs
import psutil

from gpumon.suite.cost import MEASURE_S, PEERS, SETTLE_S, cpu_seconds, in_a_terminal, processes_of
from tests.benchmarks.bench import bench, private_folders
from tests.benchmarks.machine import LARGE, NO_JOB, SMALL, BusyMachine
from tests.rig.desktop import Desktop
from tests.rig.driver import CARD
from tests.rig.processes import GPUMON

PINS = Path(__file__).parents[2] / "packaging/peers.txt"
IN_THE_TRAY = "gpumon, in the tray"
STARTS_IN_S, EARLY_S = 10, 80
REAL_LIST_MS = 4.5
"""MangoHud's issue 2104 measured this on an RTX 4090 laptop."""


def install_peers():
    """Apart, as nvitop wants an older nvidia-ml-py."""
    home = platformdirs.user_cache_path("gpumon-tests") / "peers"
    if not (home / "bin/gpustat").exists():
        venv.create(home, with_pip=True, clear=True)
        subprocess.run([home / "bin/pip", "install", "-q", "-r", PINS], check=True)
    return home / "bin"


@contextlib.contextmanager
def side_by_side(make_machine, with_window=True):
    """Starts each program, and gives their processes by name."""
    peers = install_peers()
    commands = {name: in_a_terminal([str(peers / name), *flags]) for name, flags in PEERS.items()}
    commands[IN_THE_TRAY] = [*GPUMON, "--hidden"]
    commands.update({"gpumon, window open": GPUMON} if with_window else {})
    with contextlib.ExitStack() as stack:
        folder, driver, processes = stack.enter_context(bench())
        desktop = stack.enter_context(contextlib.closing(Desktop(folder)))
        desktop.start_tray()
        stack.callback(processes.close)
        stack.enter_context(make_machine(driver, processes))
        running = {}
        for name, command in commands.items():
            (folder / name / "gpumon").mkdir(parents=True)
            (folder / name / "gpumon/settings.json").write_text('{"welcomed": true}')
            variables = {**desktop.variables, **private_folders(folder / name), "TERM": "xterm"}
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            running[name] = processes.start(command, variables, stdin=subprocess.PIPE, **quiet)
        yield running


def machine_of(setup):
    return lambda driver, processes: contextlib.closing(BusyMachine(setup, driver, processes))


@contextlib.contextmanager
def two_real_jobs(driver, processes):
    """One trains with Keras. The other has trained, and still holds the card."""
    BusyMachine(NO_JOB, driver, processes).close()
    jobs = [processes.job(f"why/{name}.py") for name in ("idle__after_training", "compute__conv")]
    holders = [f"proc pid={job.pid} mem=1000 sm={90 * n}" for n, job in enumerate(jobs)]
    driver.set(f"{CARD} util=90 mem_used=2000", *holders)
    yield


def used(running):
    return {name: cpu_seconds(process.pid) for name, process in running.items()}


def report(title, running, before, seconds):
    cpu = {name: total - before.get(name, 0) for name, total in used(running).items()}
    print(f"{title}, {len(psutil.pids())} processes")
    for name, process in running.items():
        parts = [member.memory_info().rss / 2**20 for member in processes_of(process.pid)]
        print(
            f"  {name:<22}{cpu[name] * 60 / seconds:5.2f} CPU s a minute "
            f"({cpu[name] / cpu['nvitop']:.2f} of nvitop) {sum(parts):4.0f} MiB "
            f"({' + '.join(f'{part:.0f}' for part in parts)})",
            flush=True,
        )


def settled(setup):
    with side_by_side(machine_of(setup)) as running:
        time.sleep(SETTLE_S)
        before = used(running)
        time.sleep(MEASURE_S)
        title = f"{setup.gpus} GPUs, {setup.jobs} jobs, {setup.list_ms} ms for a list"
        report(title, running, before, MEASURE_S)


def early():
    with side_by_side(two_real_jobs, with_window=False) as running:
        time.sleep(STARTS_IN_S)
        before = used(running)
        time.sleep(EARLY_S - STARTS_IN_S)
        report(f"the first {EARLY_S} s, with a busy job and an idle one", running, {}, EARLY_S)
        report("the same, without the start", running, before, EARLY_S - STARTS_IN_S)


def first_start():
    """With no bytecode at all, not even the standard library's."""
    with tempfile.TemporaryDirectory() as empty:
        os.environ["PYTHONPYCACHEPREFIX"] = empty
        with side_by_side(machine_of(SMALL), with_window=False) as running:
            time.sleep(EARLY_S)
            report("a first start", {n: running[n] for n in ("nvitop", IN_THE_TRAY)}, {}, EARLY_S)
        del os.environ["PYTHONPYCACHEPREFIX"]


PARTS = {
    "small": partial(settled, SMALL),
    "large": partial(settled, LARGE),
    "small-costly-lists": partial(settled, SMALL._replace(list_ms=REAL_LIST_MS)),
    "large-costly-lists": partial(settled, LARGE._replace(list_ms=REAL_LIST_MS)),
    "no-job": partial(settled, NO_JOB),
    "early": early,
    "first-start": first_start,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
