"""How long real hangs take to alert with the default settings, and that healthy jobs never do.

Each job trains on a simulated card of its own, beside its own `gpumon watch`, which sees only that
job. Name some cases of tests/rig/hangs.py to run only those.
"""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.benchmarks.bench import bench
from tests.rig.hangs import HANGS, HEALTHY, reached_at
from tests.rig.simulated_card import simulated_card

CASES = {**HANGS, **HEALTHY}
TRAIN_S, WATCH_S, AT_ONCE = 40, 300, 8


def watch_one(name):
    case = CASES[name]
    with bench() as (folder, _, processes), simulated_card() as card:
        # The card's waits sleep, so that several jobs fit on a small machine.
        variables = {**card.variables, "SIMGPU_SLEEP": "0" if name == "kernel" else "1"}
        watch = processes.watch(variables)
        if case.ranks > 1:  # gloo cannot sum on a card that computes nothing.
            variables["CUDA_VISIBLE_DEVICES"] = ""
        job = case.start(processes, folder / "train.py", TRAIN_S, card.pytorch, variables)
        began = reached_at(job)
        while time.time() < began + WATCH_S and not watch.find("alert", verdict="stalled"):
            time.sleep(1)
        alerts = [each for each in watch.find("alert") if each["verdict"] != "cpu-only"]
        said = [(each["verdict"], each["cause"], round(each["time"] - began)) for each in alerts]
        reason = alerts[-1]["reason"] if alerts else ""
        is_right = [each[:2] for each in said] == ([("stalled", case.cause)] if case.cause else [])
        is_right &= not case.cause or f"line {case.blamed_line}" in reason
        verdicts = [(e["rule"], round(e["time"] - began)) for e in watch.find("verdict")]
        print(f"{name:<28}{'right' if is_right else 'WRONG'} {json.dumps(said)} {reason}")
        print(f"{'':<28}{verdicts}")


def in_its_own_namespace(name):
    isolated = Path(__file__).parents[1] / "rig/isolated-python"
    command = [isolated, "-m", "tests.benchmarks.hangs", "--one", name]
    subprocess.run(["env", f"GPUMON_TEST_PYTHON={sys.executable}", *command], check=False)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        watch_one(sys.argv[2])
    else:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(in_its_own_namespace, sys.argv[1:] or CASES))
