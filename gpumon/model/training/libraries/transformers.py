"""This describes Hugging Face's Trainer, with Accelerate beneath it, and Unsloth's form of it."""

import math
import re
from collections.abc import Sequence
from typing import Optional

from gpumon.model.readings.progress import Position
from gpumon.model.training.library import (
    Frames,
    Library,
    LiveFrame,
    LiveValue,
    Phase,
    ResultsReader,
    Role,
    number_in,
)
from gpumon.model.training.logbook import Logbook

_TRAINER = r"transformers/trainer(_seq2seq)?\.py"
_IN_TRAIN = rf"{_TRAINER}:train$"
_TRAIN = Frames("train", _TRAINER)
_UNSLOTH_CACHE = "(^|/)unsloth_compiled_cache/"
_ANY_TRAINER = rf"{_TRAINER}|^<string>$|^/unsloth(_zoo)?/|{_UNSLOTH_CACHE}"
"""Unsloth replaces the Trainer's methods. It compiles some from strings, and writes out others."""
_TRAINING_STEP = Frames("(_unsloth_)?training_step", _ANY_TRAINER)
_BETWEEN_STEPS = ("evaluate", "_save_checkpoint", "on_epoch_end")
_BOOKKEEPING = re.compile(r"^(epoch|step)$|runtime|per_second|_time$|flos|num_\w*tokens")
_CONFIGS = (
    "model.config",
    "model._modules.base_model._modules.model.config",
    "model._modules.base_model.config",
)
"""PEFT keeps the model inside one wrapper or two, which pass `config` on by `__getattr__`."""


def _read_position(train: LiveFrame, inner: Sequence[LiveFrame]) -> Optional[Position]:
    if not any(each.frame.name.endswith("_inner_training_loop") for each in inner):
        return None  # It is still loading, and its state may be that of an earlier run.
    trainer = train.value("self")
    state, options = trainer.at("state"), trainer.at("args")
    epoch, size = state.at("epoch").real, trainer.at("_train_batch_size").count
    accumulated = options.at("gradient_accumulation_steps").count or 1
    is_full = (options.at("fp16").count, options.at("bf16").count) == (0, 0)
    is_full = is_full and not _has_smaller_weights(trainer, train.module("torch"))
    position = Position(
        loop=f"transformers {state.address:x}",
        step=state.at("global_step").count,
        steps=state.at("max_steps").count or None,
        epoch=int(epoch) if epoch is not None and 0 <= epoch < 1e9 else 0,
        epochs=state.at("num_train_epochs").count or None,
        counts_across_epochs=True,
        is_between_steps=any(each.frame.name in _BETWEEN_STEPS for each in inner),
        batch_size=size * accumulated if size else None,
        trainer="transformers",
        precision_evidence="Its TrainingArguments have neither bf16 nor fp16." if is_full else None,
    )
    for log in (state.at(f"log_history.-{back}") for back in (1, 2, 3)):
        if log.at("loss"):
            loss, norm = log.at("loss").real, log.at("grad_norm").real
            # The Trainer leaves losses that are not finite out of its mean, which is then 0.
            is_hidden = loss == 0 and norm is not None and not math.isfinite(norm)
            return position.with_loss(math.nan if is_hidden else loss or None)
    return position


def _has_smaller_weights(trainer: LiveValue, torch: LiveValue) -> bool:
    """Return whether the model was loaded in another type than float32."""
    dtypes = (trainer.at(f"{path}.{key}") for path in _CONFIGS for key in ("dtype", "torch_dtype"))
    dtype = next(filter(None, dtypes), None)
    if dtype is None:
        return False
    # Saving a model turns the type in its config into that type's name.
    return dtype.text != "float32" and dtype.address != torch.at("float32").address


class _LogHistory(ResultsReader):
    """The Trainer's state keeps a dict for each time that it has logged or evaluated."""

    OWNER = "TrainerState"

    def __init__(self, logbook: Logbook, loop: Optional[LiveFrame]) -> None:
        super().__init__(logbook, loop)
        self._taken = 0
        self._names_in_training: Optional[set[str]] = None
        """This is set once the Trainer has logged its summary."""

    @staticmethod
    def owner_in(loop: LiveFrame) -> LiveValue:
        return loop.value("self").at("state")

    def identity(self, owner: LiveValue) -> Optional[str]:
        logs = owner.at("log_history")
        first = [each.real for each in logs.at("0").parts.values()]
        is_shorter = (logs.length or 0) < self._taken
        return None if is_shorter or not first else f"{owner.address:x} {first[0]}"

    def read(self, owner: LiveValue) -> bool:
        self.logbook.describe(owner.at("num_train_epochs").count)
        # A limit on the steps may end the run within its first epoch.
        is_done = (owner.at("global_step").count or 0) >= (owner.at("max_steps").count or 0)
        self.reached = self.logbook.about.length if is_done else number_in(owner.at("epoch"))
        for entry in owner.at("log_history").members(self._taken):
            self._taken += 1
            self._take({name: number_in(value) for name, value in entry.parts.items()})
        return self._names_in_training is not None

    def _take(self, log: dict[str, Optional[float]]) -> None:
        epoch = log.get("epoch")
        for column in () if log else self.logbook.columns.values():
            column.is_whole = False  # A note leaves out the middle of a long history.
        if (
            "train_runtime" in log and "loss" not in log
        ):  # Its `train_loss` is the mean over the whole run.
            self._names_in_training = set(self.logbook.columns)
            return
        if log.get("loss") == 0 and not math.isfinite(log.get("grad_norm") or 0):
            log["loss"] = math.nan
        # A later evaluation may be of the best checkpoint, or of other data.
        closed = self._names_in_training or ()
        for name, value in log.items():
            if epoch is not None and name not in closed and not _BOOKKEEPING.search(name):
                self.logbook.add(name, epoch, value)


LIBRARY = Library(
    ("transformers", "accelerate", "peft", "trl", "safetensors", "unsloth", "unsloth_zoo"),
    generated=(
        Frames(r"_fast_inner_training_loop|_unsloth_\w+", "^<string>$"),
        Frames(file=_UNSLOTH_CACHE),
    ),
    loop=_TRAIN,
    read_position=_read_position,
    results=_LogHistory,
    covers=(
        (Phase.SAVING, Frames("_save_checkpoint|save_model|save_pretrained|save_state|save_file")),
        (Phase.BETWEEN_STEPS, Frames("log|_?evaluate", _ANY_TRAINER, inside=_IN_TRAIN)),
        (Phase.FETCH, Frames("(_unsloth_)?get_batch_samples", _ANY_TRAINER)),
        (Phase.CALLBACK, Frames("call_event")),
        (Phase.BUILDING, Frames("from_pretrained")),
        (Phase.COPY, Frames("_prepare_inputs", _TRAINER)),
    ),
    phases=(
        (Phase.OVERHEAD, _TRAINING_STEP),
        # The loop's own lines wait for the loss, so their time is the model's.
        (Phase.STEP, Frames(file=_ANY_TRAINER, inside=_IN_TRAIN)),
        (Phase.STEP, Frames("backward")),
        (Phase.STEP, Frames(file="^/transformers/generation/")),
    ),
    roles={Role.HAS_ITS_BATCH: _TRAINING_STEP},
    dialects=((("transformers", "pytorch"), _TRAIN),),
)
