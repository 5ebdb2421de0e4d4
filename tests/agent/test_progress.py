"""Where a training loop is, read from real jobs that hold still at a known step."""

import contextlib
import math
import sys
import textwrap

import psutil
import pytest

from gpumon.agent.stacks import py_spy
from gpumon.agent.stacks.position_reader import PositionReader, ProcessView
from gpumon.agent.system import this_system
from gpumon.analysis.live.progress.loop_watch import LoopWatch
from gpumon.analysis.live.progress.slowdown import Surroundings
from gpumon.model.readings.profiles import ThreadStack
from tests.rig.held_jobs import held_position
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
    "a limit that the epochs never reach": """
        global_step = 0
        for epoch in range(EPOCHS):
            for batch in batches:
                loss = train_step(batch)
                global_step += 1
                if global_step >= 10**6:
                    break""",
    "a limit on the batches of an epoch": """
        for epoch in range(EPOCHS):
            for i, batch in enumerate(batches * 9):
                if i >= 50:
                    break
                loss = train_step(batch)""",
    "passes until a number of steps": """
        done = 0
        while done < 300:
            for batch in batches:
                loss = train_step(batch)
                done += 1""",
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
    "a bar for the whole run that is passed on": """
        from tqdm import tqdm
        def run_epoch(bar):
            for batch in batches:
                loss = train_step(batch)
                bar.update()
        with tqdm(total=300) as bar:
            while True:
                run_epoch(bar)""",
    "a bar that is turned off": """
        from tqdm import tqdm
        for epoch in range(EPOCHS):
            for batch in tqdm(batches, disable=True):
                loss = train_step(batch)""",
    "Rich's bars": """
        from rich.progress import track
        for _ in track([""] * EPOCHS, disable=True):
            for batch in track(iter(batches), disable=True):
                loss = train_step(batch)""",
    "a task of Rich's": """
        from rich.progress import Progress
        with Progress(disable=True) as progress:
            other, task = progress.add_task("", total=7), progress.add_task("", total=300)
            while not progress.finished:
                loss = train_step()
                progress.advance(task)""",
    "one name for both counters": """
        for i in range(EPOCHS):
            for i, batch in enumerate(batches):
                loss = train_step(batch)""",
    "a generator of slices": """
        def minibatches(rows, size):
            for start in range(0, len(rows), size):
                yield rows[start : start + size]
        for epoch in range(EPOCHS):
            for batch in minibatches([0] * 395, 8):
                loss = train_step(batch)""",
    "an iterator of one's own": """
        class Slices:
            def __iter__(self):
                self.at, self.rows = 0, 395
                return self
            def __next__(self):
                if self.at >= self.rows:
                    raise StopIteration
                self.at += 8
        for epoch in range(EPOCHS):
            for batch in Slices():
                loss = train_step(batch)""",
    "phases": """
        data = {"train": batches, "val": batches[:5]}
        for epoch in range(EPOCHS):
            for phase in ["train", "val"]:
                for batch in data[phase]:
                    if phase == "train":
                        loss = train_step(batch)""",
    "an epoch that is counted as it begins": """
        epoch = 0
        while epoch < EPOCHS:
            epoch += 1
            for batch in batches:
                loss = train_step(batch)""",
    "a loop that only retries": """
        while True:
            try:
                for step in range(300):
                    loss = train_step()
                break
            except MemoryError:
                continue""",
}


def progress_at(position):
    return LoopWatch().with_position(0, position, Surroundings()).estimate()


def position_in(code, processes, tmp_path):
    (tmp_path / "train.py").write_text(PRELUDE + textwrap.dedent(code))
    return held_position(processes, [sys.executable, tmp_path / "train.py"])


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
    position = held_position(processes, [sys.executable, JOBS / f"progress/{script}.py", 120])
    progress = progress_at(position)
    assert (progress.epoch, progress.epochs, progress.batch_size) == (3, 6, 8)
    assert progress.step == pytest.approx(120, abs=1)
    assert progress.share_done == pytest.approx(progress.step / 300)
    assert has_a_loss in (None, progress.loss is not None)
    assert bool(position.precision_evidence)


@pytest.mark.parametrize(
    ("script", "package", "case"),
    [
        ("keras_fit", "keras", "validating"),
        ("keras_fit", "keras", "starting an epoch"),
        ("keras_fit", "torch", "first batch"),
        ("hugging_face", "transformers", "validating"),
        ("lightning_fit", "lightning", "validating"),
        ("lightning_fit", "lightning", "starting an epoch"),
    ],
)
def test_half_is_done_between_the_third_and_the_fourth_of_six_epochs(
    processes, script, package, case
):
    needs(package)
    command = [sys.executable, JOBS / f"progress/{script}.py", 999]
    progress = progress_at(held_position(processes, command, CASE=case))
    assert progress.step == pytest.approx(150, abs=1)
    assert progress.share_done == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("name", LOOPS)
def test_the_loops_that_people_write(processes, tmp_path, name):
    if "tqdm" in LOOPS[name]:
        needs("tqdm")
    progress = progress_at(position_in(LOOPS[name], processes, tmp_path))
    # Rounds may differ in length, so the steps of one that was never seen are not counted.
    assert progress.step == (20 if name == "folds" else 120)
    assert (progress.share_done, progress.loss) == (pytest.approx(0.4), 0.25)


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


@pytest.mark.parametrize(
    "outer", ["while True", "for rate in iter(float, 1)", "for run in itertools.count()"]
)
def test_inside_a_loop_of_unknown_length_there_is_no_share(processes, tmp_path, outer):
    code = f"{outer}:\n for epoch in range(6):\n  for batch in batches:\n   train_step()"
    progress = progress_at(position_in(code, processes, tmp_path))
    assert (progress.epoch, progress.share_done, progress.seconds_left) == (3, None, None)


@pytest.mark.parametrize(
    "walked",
    [
        "(row for rows in [batches] * 9 for row in rows)",
        "groups_of_two()",
        "filter(None, batches * 9)",
    ],
)
def test_an_iterator_that_does_not_pass_on_each_item_gives_no_step(processes, tmp_path, walked):
    code = f"""
        def groups_of_two():
            for number in range(900):
                if number % 2:
                    yield number
        for batch in {walked}:
            train_step()"""
    position = position_in(code, processes, tmp_path)
    assert position.loop
    assert (position.step, position.steps) == (None, None)


@pytest.mark.parametrize("switch", ["train=False", "train='train', mode='val'"])
def test_a_loop_that_is_validating_takes_no_steps(processes, tmp_path, switch):
    code = f"""
        def run_epoch(train, mode="train"):
            for batch in batches:
                loss = train_step(batch, train, mode)
        for epoch in range(EPOCHS):
            run_epoch(True)
            run_epoch(True)
            run_epoch({switch})"""
    position = position_in(code, processes, tmp_path)
    assert (position.epoch, position.step, position.is_between_steps) == (0, None, True)


def test_a_script_in_newer_syntax_than_this_python_s_keeps_its_progress(processes, tmp_path):
    code = "for step in range(300):\n    train_step()\n    print(step)\n"
    (script := tmp_path / "train.py").write_text(PRELUDE + code)
    job, reader = processes.job(script), PositionReader(this_system())
    # The job has compiled its script, which can now pretend to be of a later Python.
    script.write_text(PRELUDE + code.replace("print(step)", 'print(z"{step["a"]}"?.text)'))
    position = reader.read([job.pid])
    processes.end(job)
    reader.read([])
    assert (position.step, position.steps) == (120, 300)


def test_steps_that_accumulate_batches_have_no_batch_size(processes, tmp_path):
    code = """
        updates, batch_size = 0, 8
        for epoch in range(1000):
            for i, batch in enumerate(batches):
                train_step()
                if i % 2:
                    updates += 1
                if updates >= 150:
                    break"""
    position = position_in(code, processes, tmp_path)
    assert (position.step, position.steps, position.batch_size) == (60, 150, None)


@pytest.mark.parametrize("inner", ["with open(__file__)", "for batch in batches"])
def test_with_no_total_there_is_no_share(processes, tmp_path, inner):
    code = f"step = 0\nwhile True:\n {inner}:\n  train_step()\n  step += 1"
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


def test_a_stack_that_is_cut_off_gives_no_position(processes, tmp_path):
    code = "def fit():\n for step in range(300):\n  train_step()\nfor fold in range(5):\n fit()"
    (tmp_path / "train.py").write_text(PRELUDE + code)
    job = processes.job(tmp_path / "train.py")
    dump = py_spy.dump(job.pid, with_variables=True)
    (main,) = dump.threads
    cut = main._replace(stack=ThreadStack(main.stack.frames[:-1]), variables=main.variables[:-1])
    with contextlib.closing(ProcessView(psutil.Process(job.pid), this_system())) as view:
        assert view.position(dump).step == 120
        assert not view.position(dump._replace(threads=(cut,))).loop
