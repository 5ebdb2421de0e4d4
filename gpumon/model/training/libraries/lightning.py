"""This describes Lightning, which calls `training_step` from inside the optimizer's own step."""

import math
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, takewhile
from typing import Optional

from gpumon.model.readings.progress import Position
from gpumon.model.training.library import Frames, Library, LiveFrame, LiveValue, Phase, Role

_FIT = Frames("fit|_fit_impl", r"lightning/(pytorch/)?trainer/trainer\.py$")
_BETWEEN_STEPS = ("_evaluation_step", "on_advance_end")


def _read_position(run: LiveFrame, inner: Sequence[LiveFrame]) -> Optional[Position]:
    if run.frame.name == "fit":
        return None  # It may only be waiting for the processes that it has spawned.
    trainer = run.value("self")
    fit = trainer.at("fit_loop")
    loop = fit.at("epoch_loop")
    is_float32 = trainer.at("_accelerator_connector._precision_flag").text == "32-true"
    step, steps = loop.at("batch_progress.current.completed").count, fit.at("max_batches").count
    stages = {each.frame.name for each in inner if each.frame.file.endswith("fit_loop.py")}
    # An epoch is "processed" before its last hooks run, and its steps stay until the next begins.
    counted = "completed" if "on_advance_end" in stages else "processed"
    if step and not stages & {"advance", "on_advance_end"} and step >= (steps or 0):
        step = 0
    position = Position(
        loop=f"lightning {trainer.address:x}",
        step=step,
        steps=steps,
        epoch=fit.at(f"epoch_progress.current.{counted}").count,
        epochs=fit.at("max_epochs").count,
        is_between_steps=any(each.frame.name in _BETWEEN_STEPS for each in inner),
        batch_size=fit.at("_combined_loader._flattened.0.batch_size").count,
        trainer="lightning",
        precision_evidence="Its Trainer's precision is 32." if is_float32 else None,
        seconds_to_limit=_seconds_to_limit(trainer),
    )
    position = _with_limit_on_steps(position, trainer)
    shown = trainer.at("_logger_connector._progress_bar_metrics").parts
    losses = (shown[name].real for name in shown if re.match(r"(train[_/]?)?loss", name))
    return position.with_loss(next(losses, None))


def _with_limit_on_steps(position: Position, trainer: LiveValue) -> Position:
    """Count towards `max_steps` if that comes first. It counts optimizer steps, and not batches."""
    loop = trainer.at("fit_loop.epoch_loop")
    limit = loop.at("max_steps").count
    if not limit:
        return position
    accumulated = trainer.at("accumulate_grad_batches").count or 1
    done = loop.at("automatic_optimization.optim_progress.optimizer.step.total.completed").count
    in_an_epoch: float = math.ceil((position.steps or 0) / accumulated)
    size = position.batch_size * accumulated if position.batch_size else None
    by_hand = loop.at("manual_optimization.optim_step_progress.total.completed").count
    if by_hand:  # A batch may then take any number of steps, as a GAN's takes two.
        in_an_epoch *= by_hand / (loop.at("batch_progress.total.completed").count or 1)
        done, size = by_hand, None
    if 0 < in_an_epoch * (position.epochs or 0) <= limit:
        return position
    return replace(
        position, step=done, steps=limit, epochs=None, counts_across_epochs=True, batch_size=size
    )


def _seconds_to_limit(trainer: LiveValue) -> Optional[float]:
    """Return what is left of `max_time`, which a Timer among the callbacks keeps."""
    callbacks = takewhile(bool, (trainer.at(f"callbacks.{index}") for index in count()))
    for timer in (each for each in callbacks if each.is_a("Timer")):
        limit, began = timer.at("_duration").real, timer.at("_start_time.train").real
        if limit is not None and began is not None:
            spent = time.monotonic() - began + (timer.at("_offset").real or 0)
            return max(0.0, limit - spent)
    return None


LIBRARY = Library(
    ("lightning", "pytorch_lightning", "lightning_fabric", "lightning_utilities"),
    loop=_FIT,
    read_position=_read_position,
    covers=(
        (Phase.SAVING, Frames("_?save_checkpoint")),
        (Phase.BETWEEN_STEPS, Frames(file="/loggers/", inside=r"/loops/")),
        (Phase.BETWEEN_STEPS, Frames("run", r"evaluation_loop\.py", inside=r"/fit_loop\.py")),
        (Phase.FETCH, Frames("__next__|__iter__", r"/fetchers\.py")),
        (Phase.CALLBACK, Frames("_call_callback_hooks")),
        (Phase.COPY, Frames("move_data_to_device")),
    ),
    phases=(
        (Phase.SYNC, Frames("to_item|convert_tensors_to_scalars")),
        (Phase.OVERHEAD, Frames(inside="/loops/")),
    ),
    roles={
        Role.USES_TENSORS: Frames(),
        Role.HAS_ITS_BATCH: Frames(file=r"training_epoch_loop\.py"),
    },
    dialects=((("lightning", "pytorch"), _FIT),),
)
