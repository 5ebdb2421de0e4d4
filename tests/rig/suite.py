"""Runs the suite for real cards on the simulated one, and keeps its recordings as tests.

`python -m tests.rig.suite FLAGS...` passes the flags to `gpumon gpu-suite`. With `--cpu` the jobs
run on the CPU beside a made-up load instead, which is the only way for JAX. In place of flags:

    run COMMAND...  starts a command on the card, with its two Pythons in $PYTORCH and $TENSORFLOW
    keep FOLDER     packs the recordings of a run, on any card, into tests
    answers         writes down what the stand-in answers, for the suite to show beside a driver's
"""

import contextlib
import json
import lzma
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil

from gpumon.resource_files import resource
from gpumon.suite.driver import read_answers
from tests.benchmarks.bench import bench
from tests.rig.driver import CARD
from tests.rig.installs import FOLDER
from tests.rig.processes import GPUMON
from tests.rig.simulated_card import simulated_card
from tests.rig.suite_recordings import KEPT, SPEED_UPS


def run_on_the_simulated_card(processes, *flags):
    """Return the suite's exit code."""
    with simulated_card() as card:
        pythons = ["--python", card.pytorch, "--python", card.tensorflow]
        command = [*GPUMON, "gpu-suite", "--simulated", *pythons, *flags]
        return processes.start(command, card.variables).wait()


def run_on_the_cpu(processes, driver, *flags):
    """Return the suite's exit code."""
    suite = processes.start([*GPUMON, "gpu-suite", "--cpu", "--python", sys.executable, *flags])
    while suite.poll() is None:
        with contextlib.suppress(psutil.Error):
            _show(driver, [job for job in psutil.Process(suite.pid).children() if _holds_card(job)])
        time.sleep(0.2)
    return suite.returncode


def _holds_card(process):
    is_job = any(re.search(r"__\w+\.py$", word) for word in process.cmdline()[1:2])
    return is_job and process.environ()["CUDA_VISIBLE_DEVICES"] != "-1"


def _load_of(job):
    _, script, *words = job.cmdline()
    if "fixed" in words or "compute__" in script:
        return 92
    return 0 if re.search("model-on-cpu|stalled", script) else 8


def _show(driver, jobs):
    loads = {job.pid: _load_of(job) // len(jobs) for job in jobs}
    lines = [f"proc pid={pid} mem=2000 sm={load}" for pid, load in loads.items()]
    driver.set(f"{CARD} util={sum(loads.values())} mem_used={2000 * len(jobs)}", *lines)


def standin_answers(driver):
    driver.set(f"{CARD} util=92 mem_used=2000", "proc pid=4242 mem=2000 sm=92")
    return read_answers()


def keep(folder):
    parts = json.loads((folder / "results.json").read_text()).values()
    kept = KEPT / _name_of_the_card(next(iter(parts))["set_up"])
    kept.mkdir(parents=True, exist_ok=True)
    for recording in folder.glob("recordings/*__*.jsonl"):
        if not re.search(r"\.\d+$", recording.stem):  # Not one that a rerun set aside.
            text = _without_this_machine(recording.read_text())
            (kept / f"{recording.name}.xz").write_bytes(lzma.compress(text.encode()))
    file = kept / SPEED_UPS
    speed_ups = json.loads(file.read_text()) if file.exists() else {}
    for script, rows in (check for part in parts for check in part["checks"].items()):
        measured = (row["seen"] for row in rows if row["check"].endswith(": speed-up"))
        speed_ups.update((script, float(seen.split()[0])) for seen in measured)
    file.write_text(json.dumps(speed_ups, indent=1, sort_keys=True) + "\n")


def _name_of_the_card(set_up):
    if "ran on the CPU" in set_up:
        return "stand-in"
    if "was simulated" in set_up:
        return "simulated"
    return re.search(r" on (.*?),", set_up)[1].replace(" ", "-")


def _without_this_machine(text):
    text = re.sub(r'"/[^"]*/(suite|hidden)-\w+', '"/project', text)
    text = re.sub(r'"environment":"[^"]+"', '"environment":"/env"', text)
    text = re.sub(r'"[~/][^"]*?/lib/python3', '"/env/lib/python3', text)
    text = re.sub(r'("name":"(PYTHON)?PATH","value":)"[^"]*"', r'\1"/usr/bin"', text)
    return text.replace(str(FOLDER), "/envs")


def _write_down_the_answers(driver):
    answers = sorted(standin_answers(driver).items())
    lines = ",\n".join(f"{json.dumps(field)}: {json.dumps(answer)}" for field, answer in answers)
    resource("suite/standin-answers.json").write_text(f"{{\n{lines}\n}}\n")


def main(arguments):
    match arguments:
        case ["keep", folder]:
            return keep(Path(folder))
        case ["run", *command]:
            with simulated_card() as card:
                pythons = {"PYTORCH": str(card.pytorch), "TENSORFLOW": str(card.tensorflow)}
                return subprocess.call(command, env={**os.environ, **card.variables, **pythons})
    with bench() as (_, driver, processes):
        if arguments == ["answers"]:
            return _write_down_the_answers(driver)
        if "--cpu" in arguments:
            return run_on_the_cpu(processes, driver, *arguments)
        return run_on_the_simulated_card(processes, *arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
