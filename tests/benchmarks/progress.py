"""Progress as `watch` gives it for real jobs, against what those jobs went on to do.

`python -m tests.benchmarks.progress WORD...` runs only the jobs whose names have one of the words.
"""

import subprocess
import sys

from tests.benchmarks.bench import bench
from tests.rig.driver import CARD
from tests.rig.installs import real_programs_python
from tests.rig.processes import JOBS

SCRIPTS = ("keras_fit", "hugging_face", "lightning_fit", "torch_tqdm", "plain_loop")
REAL_PROGRAMS = {
    "yolo": ("", "resumed", "time limit"),
    "sb3": ("", "off-policy", "long updates", "full speed", "second call", "loop of calls"),
    "fastai_fit": ("", "fine_tune", "resumed", "second call"),
    "hugging_face": ("unsloth",),
    "lightning_fit": ("step limit", "time limit"),
    "no_counter": ("bare loader", "sampler and workers", "accelerate", "ignite", "skorch"),
    "optuna_study": ("keras", "plain loop", "pruning", "timeout"),
}
"""These scripts run in the environment of real programs, once for each of their cases."""
_STEPS_BEFORE_RESUMING = 50
_STEPS_FOR_EACH_LINE = {"full speed": 100, "step limit": 1 / 5}
"""A job prints a line for each step, except in these cases."""


def errors(python, script, case):
    """By the seconds since its first step: of the share in points, and of the others in percent."""
    with bench() as (folder, driver, processes):
        watch = processes.watch()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        command = [python, JOBS / f"progress/{script}.py"]
        # A CUDA build that sees the stand-in card would try to train on it.
        job = processes.start(command, {"CASE": case, "LD_LIBRARY_PATH": ""}, cwd=folder, **pipes)
        steps = []
        for line in job.stdout:
            if line.startswith("@step"):
                steps.append(float(line.split()[2]))
                driver.set(f"{CARD} util=90 mem_used=7000", f"proc pid={job.pid} mem=7000 sm=90")
            elif line.startswith("@end"):
                end = float(line.split()[1])
        samples = watch.find("sample")
    seen = [(s["time"], j["progress"]) for s in samples for j in s["jobs"] if j["pid"] == job.pid]
    speed = _STEPS_FOR_EACH_LINE.get(case, 1) * (len(steps) - 1) / (steps[-1] - steps[0])
    earlier = _STEPS_BEFORE_RESUMING if case == "resumed" else 0
    for after_s in (each for each in (20, 45, 75) if steps[0] + each < steps[-1]):
        time, progress = min(seen, key=lambda each: abs(each[0] - steps[0] - after_s))
        share = (earlier + sum(step < time for step in steps)) / (earlier + len(steps))
        shown = progress or {}
        yield (
            after_s,
            (
                100 * ((shown.get("share_done") or 0) - share),
                100 * ((shown.get("steps_per_second") or 0) / speed - 1),
                100 * ((shown.get("seconds_left") or 0) / (end - time) - 1),
            ),
        )


def main(words=()):
    jobs = [(sys.executable, script, "") for script in SCRIPTS]
    for script, cases in REAL_PROGRAMS.items():
        jobs += [(real_programs_python(), script, case) for case in cases]
    print("| Job | After | Share | Speed | Time left |\n|---|---|---|---|---|")
    for python, script, case in jobs:
        name = f"{script}, {case}" if case else script
        if words and not any(word in name for word in words):
            continue
        for after_s, (share, speed, left) in errors(python, script, case):
            figures = f"{share:+.1f} points | {speed:+.0f} % | {left:+.0f} %"
            print(f"| {name} | {after_s} s | {figures} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
