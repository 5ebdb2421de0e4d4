"""The counters of the trainers that gpumon knows by name, in jobs that hold still at one step."""

import math
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.model.training.libraries.ultralytics import sum_of_losses
from tests.rig.held_jobs import held_position
from tests.rig.installs import real_programs_python
from tests.rig.processes import JOBS


def fields(position, expected):
    return {name: getattr(position, name) for name in expected}


IN_THE_THIRD_EPOCH = {"step": 20, "steps": 50, "epoch": 2, "epochs": 6, "is_between_steps": False}
AFTER_THE_THIRD_EPOCH = IN_THE_THIRD_EPOCH | {"step": 50, "is_between_steps": True}
OF_THE_WHOLE_RUN = {"step": 120, "steps": 300, "counts_across_epochs": True}
WITHIN_100_S = {"seconds_to_limit": pytest.approx(60, abs=40)}
REAL_JOBS = [
    ("yolo", "", 120, IN_THE_THIRD_EPOCH | {"batch_size": 8, "loss_is_finite": True}),
    ("yolo", "validating", 999, AFTER_THE_THIRD_EPOCH),
    ("yolo", "resumed", 70, IN_THE_THIRD_EPOCH | {"resumed_at_epoch": 1}),
    ("yolo", "time limit", 20, {"step": 20, "epochs": None} | WITHIN_100_S),
    ("sb3", "", 119, OF_THE_WHOLE_RUN | {"batch_size": None, "loss_is_finite": True}),
    ("sb3", "off-policy", 119, OF_THE_WHOLE_RUN),
    ("sb3", "second call", 119, OF_THE_WHOLE_RUN),
    ("sb3", "loop of calls", 119, {"step": 20, "steps": 100, "round": 1, "rounds": 3}),
    ("fastai_fit", "", 120, IN_THE_THIRD_EPOCH | {"batch_size": 8, "loss_is_finite": True}),
    ("fastai_fit", "validating", 999, AFTER_THE_THIRD_EPOCH),
    ("fastai_fit", "fine_tune", 120, IN_THE_THIRD_EPOCH),
    ("fastai_fit", "frozen", 120, IN_THE_THIRD_EPOCH),
    ("fastai_fit", "resumed", 70, IN_THE_THIRD_EPOCH | {"resumed_at_epoch": 1}),
    ("fastai_fit", "second call", 120, IN_THE_THIRD_EPOCH),
    ("fastai_fit", "lr_find", 120, OF_THE_WHOLE_RUN),
    ("hugging_face", "unsloth", 120, OF_THE_WHOLE_RUN | {"batch_size": 8, "loss_is_finite": True}),
    ("lightning_fit", "step limit", 120, {"step": 24, "steps": 60, "batch_size": 40}),
    ("lightning_fit", "step limit out of reach", 120, IN_THE_THIRD_EPOCH | {"batch_size": 8}),
    ("lightning_fit", "time limit", 120, WITHIN_100_S),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "case", "hold_at", "expected"), REAL_JOBS, ids=[" ".join(j[:2]) for j in REAL_JOBS]
)
def test_the_real_trainer(processes, tmp_path, script, case, hold_at, expected):
    command = [real_programs_python(), JOBS / f"progress/{script}.py", hold_at]
    position = held_position(processes, command, tmp_path, CASE=case)
    assert fields(position, expected) == expected


STAND_INS = {
    "ultralytics": IN_THE_THIRD_EPOCH | {"batch_size": 8, "loss": 4.0} | WITHIN_100_S,
    "ultralytics-fetching": IN_THE_THIRD_EPOCH | {"step": 0},
    "stable-baselines3": OF_THE_WHOLE_RUN | {"loss": 0.25, "is_between_steps": False},
    "stable-baselines3-learning": {"step": 150, "steps": 300, "is_between_steps": True},
    "fastai": IN_THE_THIRD_EPOCH | {"batch_size": 8, "loss": 0.25},
    "fastai-validating": AFTER_THE_THIRD_EPOCH,
    "lightning-two-optimizers": {"step": 240, "steps": 500, "batch_size": None},
    "transformers-lora": {"step": 120, "steps": 300, "precision_evidence": None},
}


@pytest.mark.parametrize("case", STAND_INS)
def test_a_stand_in_with_the_trainers_own_names(processes, tmp_path, case):
    """These need no framework. The slow tests show that the real libraries have the same names."""
    command = [sys.executable, JOBS / "progress/stand_ins.py", case]
    position = held_position(processes, command, tmp_path)
    assert case.startswith(position.trainer)
    assert fields(position, STAND_INS[case]) == STAND_INS[case]


@given(
    st.lists(st.floats(0, 1e6) | st.just(math.nan), min_size=1, max_size=6), st.integers(1, 9999)
)
def test_the_losses_in_ultralytics_bar_are_added_up(losses, epochs):
    shown = f"{f'1/{epochs}':>11}{'2.5G':>11}" + "".join(f"{x:11.4g}" for x in (*losses, 31, 640))
    assert sum_of_losses(shown) == pytest.approx(sum(losses), rel=1e-3, nan_ok=True)


@pytest.mark.parametrize("shown", ["", "Class Images Instances Box(P R mAP50 mAP50-95)"])
def test_another_text_in_ultralytics_bar_is_no_loss(shown):
    assert sum_of_losses(shown) is None


LORA = """
import sys, peft, torch, transformers
class Hold(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 2:
            print("holding", flush=True)
            input()
config = transformers.GPT2Config(vocab_size=8, n_embd=8, n_layer=1, n_head=1)
transformers.GPT2LMHeadModel(config).save_pretrained("base")
model = transformers.GPT2LMHeadModel.from_pretrained("base", dtype=getattr(torch, sys.argv[1]))
if sys.argv[2] == "lora":
    model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM"))
rows = [{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 80
options = transformers.TrainingArguments("out", save_steps=1, report_to=[])
transformers.Trainer(model, options, train_dataset=rows, callbacks=[Hold()]).train()
"""


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("kind", ["lora", "whole"])
def test_only_a_model_in_float32_is_said_to_be_so(processes, tmp_path, dtype, kind):
    (tmp_path / "train.py").write_text(LORA)
    position = held_position(processes, [real_programs_python(), "train.py", dtype, kind], tmp_path)
    assert (position.step, bool(position.precision_evidence)) == (2, dtype == "float32")
