"""The scripts in jobs/why/trainers/, which run real trainers, and profiles recorded from them.

`python -m tests.rig.trainers [SCRIPT...]` records them again.
"""

import re
import sys

from tests.rig.installs import real_programs_python
from tests.rig.processes import JOBS
from tests.rig.profiles import portable, record, recordings, save_recordings

FOLDER = JOBS / "why/trainers"
CAUSES = {
    ("yolo.py", ""): "compute",
    ("yolo.py", "pictures"): "python-input",
    ("yolo.py", "validation"): "work-between-steps",
    ("yolo.py", "callback"): "slow-callback",
    ("sb3.py", ""): "small-workload",
    ("sb3.py", "environment"): "python-input",
    ("sb3.py", "simulator"): "python-input",
    ("sb3.py", "processes"): "python-input",
    ("sb3.py", "off-policy"): "python-input",
    ("sb3.py", "evaluation"): "work-between-steps",
    ("sb3.py", "saving"): "checkpointing",
    ("sb3.py", "callback"): "slow-callback",
    ("gym_loop.py", "environment"): "python-input",
    ("gym_loop.py", "processes"): "python-input",
    ("fastai_fit.py", ""): "compute",
    ("fastai_fit.py", "items"): "python-input",
    ("fastai_fit.py", "workers"): "python-input",
    ("fastai_fit.py", "short epochs"): "worker-startup",
    ("fastai_fit.py", "validation"): "work-between-steps",
    ("fastai_fit.py", "saving"): "checkpointing",
    ("fastai_fit.py", "callback"): "slow-callback",
    ("unsloth_fit.py", ""): "compute",
    ("unsloth_fit.py", "items"): "python-input",
    ("unsloth_fit.py", "validation"): "work-between-steps",
    ("unsloth_fit.py", "saving"): "checkpointing",
}
"""Each script has this cause when it is started with this fault. A healthy one has no fault."""


def blamed_line(script, fault):
    """Return the name of the file and the number of the line that is marked for this fault."""
    file = "sb3.py" if script == "gym_loop.py" else script
    for number, line in enumerate((FOLDER / file).read_text().splitlines(), 1):
        marked = re.search("# blamed for (.*)", line)
        if marked and fault in marked[1].split(", "):
            return file, number
    return None


def live_profile(script, fault):
    return portable(record(FOLDER / script, [fault], real_programs_python()))


def main():
    known = recordings("trainers")
    for script, fault in CAUSES:
        if script in sys.argv[1:] or not sys.argv[1:]:
            known[f"{script} {fault}"] = live_profile(script, fault)
            save_recordings("trainers", known)


if __name__ == "__main__":
    main()
