"""How often the foretold gain holds the fixed twin's speed-up, for the suite's faults on the CPU.

With a folder, it judges the run of the suite that lies there, and makes no new one.
"""

import json
import sys
from pathlib import Path

from gpumon.analysis.why.grading import GpuSide
from gpumon.analysis.why.report import explain_time
from gpumon.hosts.recordings.jsonl import read_jsonl
from gpumon.model.profiles import Profile
from gpumon.model.protocol import Reply
from gpumon.monitor.knowledge import knowledge
from gpumon.suite.faults import holds
from gpumon.suite.parts import FAULTS
from tests.benchmarks.bench import bench
from tests.rig.suite import run_suite

# The stand-in's load is made up, so it must not limit the gain. A shared card's load does not.
STARVED = GpuSide(on_gpu=True, load=8, shared=True)


def foretold(recording):
    with recording.open(encoding="utf-8") as lines:
        messages = [each.message for each in read_jsonl(lines)[1]]
    answers = [each.answer for each in messages if isinstance(each, Reply)]
    profile = [each for each in answers if isinstance(each, Profile)][-1]
    return explain_time(profile, STARVED, knowledge()).findings[0].gain


def speed_ups(folder):
    for part in json.loads((folder / "results.json").read_text()).values():
        for script, rows in part["checks"].items():
            for row in rows:
                if row["check"].endswith("speed-up"):
                    yield script, float(row["seen"].split()[0])


def judge(folder):
    held = []
    for script, speed_up in speed_ups(folder):
        gain, said = foretold(folder / f"recordings/{script}.jsonl"), "no range"
        if gain:
            held.append(holds(gain, speed_up))
            said = f"{gain.low} to {gain.high}{'' if held[-1] else ', which misses'}"
        print(f"  {script:<46}{speed_up:6.1f} times; {said}")
    print(f"The range holds for {sum(held)} of {len(held)}.")


def main():
    with bench() as (folder, driver, processes):
        parts = [word for part in FAULTS for word in ("--part", part)]
        run_suite(processes, driver, "--python", sys.executable, "--out", folder / "suite", *parts)
        judge(folder / "suite")


if __name__ == "__main__":
    judge(Path(sys.argv[1])) if sys.argv[1:] else main()
