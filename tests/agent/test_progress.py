"""Where a training loop is, read from real jobs that hold still at a known step."""

import math
import subprocess
import sys
import textwrap

import pytest

from gpumon.agent.stacks.position_reader import PositionReader
from gpumon.agent.system import this_system
from gpumon.analysis.live.progress.loop_watch import LoopWatch
from gpumon.analysis.live.progress.slowdown import Surroundings
from tests.rig.processes import JOBS, needs

PRELUDE = """
import itertools, types
EPOCHS, batches, calls = 6, [[0.0]] * 50, itertools.count()
def train_step(*batch):
    if next(calls) == 120:
        print("holding", flush=True)
        input()
    return 0.25
"""
LOOPS = {
    "enumerate": """
        def main():
            for epoch in range(EPOCHS):
                for i, batch in enumerate(batches, 1):
                    loss = train_step(batch)
        main()""",
    "one range": """
        for step in range(EPOCHS * len(batches)):
            loss = train_step()""",
    "while": """
        args, it = types.SimpleNamespace(max_iters=300), 0
        while it < args.max_iters:
            loss = train_step()
            it += 1""",
    "a limit on the steps": """
        global_step, max_steps = 0, 300
        for epoch in range(1000):
            for batch in batches:
                loss = train_step(batch)
                global_step += 1
                if global_step >= max_steps:
                    break""",
    "a class": """
        class Trainer:
            epochs = 0
            def fit(self, data):
                self.epochs = 6
                for e in range(self.epochs):
                    self.run_epoch(data)
            def run_epoch(self, data):
                for number, batch in enumerate(data):
                    loss = train_step(batch)
        Trainer().fit(batches)""",
    "folds": """
        for fold in range(3):
            for epoch in range(2):
                for step in range(50):
                    loss = train_step()""",
    "an environment's steps inside each step": """
        env = types.SimpleNamespace(step=int)
        def train_batch():
            return train_step()
        for step in range(300):
            for frame in range(4):
                env.step()
            loss = train_batch()""",
    "a named bar": """
        from tqdm import tqdm
        for epoch in range(EPOCHS):
            bar = tqdm(batches, mininterval=0, miniters=1)
            for batch in bar:
                loss = train_step(batch)""",
    "two bars": """
        from tqdm import tqdm, trange
        for _ in trange(EPOCHS, mininterval=0):
            for batch in tqdm(iter(batches), total=50, mininterval=0, miniters=1):
                loss = train_step(batch)""",
    "a bar that is kept by hand": """
        from tqdm.auto import tqdm
        bar = tqdm(range(300))
        for epoch in range(EPOCHS):
            for batch in batches:
                loss = train_step(batch)
                bar.update(1)""",
}


def position_of(processes, *command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    job = processes.start([sys.executable, *command], **pipes)
    assert any(b"holding" in line for line in job.stdout)
    reader = PositionReader(this_system())
    try:
        return reader.read([job.pid])
    finally:
        processes.end(job)
        reader.read([])


def progress_at(position):
    return LoopWatch().with_position(0, position, Surroundings()).progress(0, is_moving=False)


def position_in(code, processes, tmp_path):
    (tmp_path / "train.py").write_text(PRELUDE + textwrap.dedent(code))
    return position_of(processes, tmp_path / "train.py")


@pytest.mark.parametrize(
    ("script", "package", "has_a_loss"),
    [
        ("keras_fit", "keras", True),
        ("hugging_face", "transformers", True),
        ("lightning_fit", "lightning", None),
        ("torch_tqdm", "torch", False),
        ("plain_loop", "jaxlib", True),
    ],
)
def test_the_counters_of_each_trainer(processes, script, package, has_a_loss):
    needs(package)
    position = position_of(processes, JOBS / f"progress/{script}.py", 120)
    progress = progress_at(position)
    assert (progress.epoch, progress.epochs, progress.batch_size) == (3, 6, 8)
    # A bar catches up with its loop only every tenth of a second.
    assert progress.step == pytest.approx(120, abs=20 if "tqdm" in script else 1)
    assert progress.share_done == pytest.approx(progress.step / 300)
    assert has_a_loss in (None, progress.loss is not None)
    assert bool(position.precision_evidence)


@pytest.mark.parametrize("name", LOOPS)
def test_the_loops_that_people_write(processes, tmp_path, name):
    if "tqdm" in LOOPS[name]:
        needs("tqdm")
    progress = progress_at(position_in(LOOPS[name], processes, tmp_path))
    assert (progress.step, progress.share_done, progress.loss) == (120, 0.4, 0.25)


def test_a_loop_with_no_counter_shows_how_many_batches_its_loader_has_given(processes, tmp_path):
    needs("torch")
    code = """
        from torch.utils.data import DataLoader
        optimizer = types.SimpleNamespace(step=int)
        for batch in DataLoader(range(1000), 2, collate_fn=train_step):
            optimizer.step()"""
    position = position_in(code, processes, tmp_path)
    assert (position.step, position.batches_taken) == (None, 120)


def test_a_trainer_whose_inner_loop_is_rewritten_is_still_read(processes, tmp_path):
    """Unsloth compiles a copy of the Trainer's loop from a string, under another name."""
    (tmp_path / "site-packages/transformers").mkdir(parents=True)
    trainer = """
        exec("def _fast_inner_training_loop(self, step):\\n"
             "    while step(): self.state.global_step += 1")
        class Trainer:
            def train(self, step):
                _fast_inner_training_loop(self, step)"""
    (tmp_path / "site-packages/transformers/trainer.py").write_text(textwrap.dedent(trainer))
    (tmp_path / "site-packages/transformers/__init__.py").touch()
    code = """
        import sys
        sys.path.insert(0, sys.path[0] + "/site-packages")
        from transformers.trainer import Trainer
        trainer = Trainer()
        trainer.state = types.SimpleNamespace(global_step=0, max_steps=300)
        trainer.train(train_step)"""
    position = position_in(code, processes, tmp_path)
    assert (position.trainer, position.step, position.steps) == ("transformers", 120, 300)


def test_with_no_total_there_is_no_share(processes, tmp_path):
    code = "step = 0\nwhile True:\n    train_step()\n    step += 1"
    progress = progress_at(position_in(code, processes, tmp_path))
    assert (progress.step, progress.share_done, progress.seconds_left) == (120, None, None)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_loss_that_is_no_number(processes, tmp_path, value):
    code = f"for step in range(300):\n    loss = train_step() * float('{value}')"
    position = position_in(code, processes, tmp_path)
    assert (position.loss, position.loss_is_finite) == (None, False)


def test_a_script_that_names_autocast_is_not_said_to_use_full_precision(processes, tmp_path):
    code = "autocast = True\nfor step in range(300):\n    train_step()"
    assert position_in(code, processes, tmp_path).precision_evidence is None
