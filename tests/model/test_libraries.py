"""A trainer is one file, which the agent and the analysis both find by themselves."""

import io
import json
import subprocess
import sys
import zipfile

import pytest

from gpumon.hosts.remote_connection import agent_bundle
from gpumon.model.training import libraries

DECLARATION = """
from gpumon.model.readings.progress import Position
from gpumon.model.training.library import Frames, Library

def read(loop, inner):
    epochs = loop.value("self").at("epochs").count
    step, steps, epoch = map(loop.count, ("i", "nb", "epoch"))
    return Position("toy", step=step, steps=steps, epoch=epoch, epochs=epochs, trainer="toy")

LIBRARY = Library(("toy",), loop=Frames("_do_train", "/engine"), read_position=read)
"""
ENGINE = """
class Trainer:
    def _do_train(self, callback, nb=50):
        self.epochs = 6
        for epoch in range(self.epochs):
            for i in range(nb):
                callback(epoch, i)
"""
SCRIPT = """
import sys
sys.path.insert(0, sys.path[0] + "/site-packages")
from toy.engine import Trainer
def callback(epoch, i):
    for part in range(9):
        if (fold, epoch, i, part) == (1, 2, 20, 4):
            print(flush=True)
            input()
for fold in range(3):
    Trainer()._do_train(callback)
"""
READ_AS_THE_AGENT = """
import dataclasses, json, sys
sys.path.insert(0, sys.argv[1])
from gpumon.agent.stacks.position_reader import PositionReader
from gpumon.agent.system import this_system
print(json.dumps(dataclasses.asdict(PositionReader(this_system()).read([int(sys.argv[2])]))))
"""
CLASSIFY = """
import sys
from gpumon.model.training import libraries
libraries.__path__.append(sys.argv[1])
from gpumon.analysis.stacks import roles_of
from gpumon.model.readings.profiles import Frame
print(*(role.name for role in roles_of(Frame("_do_train", "/env/site-packages/toy/engine.py"))))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The bundle is for Linux.")
def test_the_bundled_agent_reads_a_new_trainer_inside_the_users_folds(processes, tmp_path):
    bundle = tmp_path / "bundle"
    zipfile.ZipFile(io.BytesIO(agent_bundle())).extractall(bundle)
    (bundle / "bin/py-spy").chmod(0o755)
    (bundle / libraries.__name__.replace(".", "/") / "toy.py").write_text(DECLARATION)
    (tmp_path / "site-packages/toy").mkdir(parents=True)
    (tmp_path / "site-packages/toy/engine.py").write_text(ENGINE)
    (tmp_path / "train.py").write_text(SCRIPT)
    job = processes.job(tmp_path / "train.py")
    command = [sys.executable, "-I", "-S", "-c", READ_AS_THE_AGENT, bundle, str(job.pid)]
    position = json.loads(subprocess.check_output(command))
    expected = {"step": 20, "steps": 50, "epoch": 2, "epochs": 6, "round": 1, "rounds": 3}
    assert {name: position[name] for name in expected} == expected


def test_the_analysis_knows_the_loop_of_a_new_trainer(tmp_path):
    (tmp_path / "toy.py").write_text(DECLARATION)
    printed = subprocess.check_output([sys.executable, "-c", CLASSIFY, tmp_path], text=True)
    assert printed.split() == ["TRAINING_LOOP"]
