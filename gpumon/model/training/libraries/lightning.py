"""This describes Lightning, which calls `training_step` from inside the optimizer's own step."""

import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile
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
)
from gpumon.model.training.logbook import Logbook
from gpumon.model.training.metric_names import is_held_out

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


class _Logged(ResultsReader):
    """Lightning's logger keeps the history in a file. With no such file, the bar's values serve.

    The trainer's other values are tensors, which only the companion can read.
    """

    OWNER = "Trainer"
    is_sampled = True

    def __init__(self, logbook: Logbook, loop: Optional[LiveFrame]) -> None:
        super().__init__(logbook, loop)
        self._epoch_steps = self._epochs_done = 0

    def identity(self, owner: LiveValue) -> Optional[str]:
        done = owner.at("fit_loop.epoch_progress.current.processed").count
        return None if done is None or done < self._epochs_done else f"{owner.address:x}"

    def read(self, owner: LiveValue) -> bool:
        fit = owner.at("fit_loop")
        self.logbook.describe(fit.at("max_epochs").count)
        self.reached = self._epochs_done = fit.at("epoch_progress.current.processed").count or 0
        accumulated = owner.at("accumulate_grad_batches").count or 1
        self._epoch_steps = math.ceil((fit.at("max_batches").count or 0) / accumulated)
        if self.is_sampled:
            self.file = next(filter(None, map(_file_of, owner.at("_loggers").members())), None)
            self.is_sampled = self.file is None
        has_finished = owner.at("state.status").text == "finished"
        if self.is_sampled and owner.at("state.fn").text in ("fit", None):
            self._take_latest(owner, has_finished)
        return has_finished

    def take_row(self, row: Mapping[str, float]) -> None:
        if "epoch" not in row or "step" not in row:
            return  # These values are of single batches of a validation.
        epoch, step, steps = row["epoch"], row["step"], self._epoch_steps
        values = {name: value for name, value in row.items() if name not in ("epoch", "step")}
        place = (step + 1) / steps if steps else 0
        place = place if epoch < place <= epoch + 1 else epoch + 1
        # `validate` and `test` after the fit log at the first step of an epoch that never ran.
        is_afterwards = steps > 1 and step == epoch * steps and all(map(is_held_out, values))
        if is_afterwards or epoch >= (self.logbook.about.length or math.inf):
            values = {name: values[name] for name in values if name not in self.logbook.columns}
            place = epoch
        for name, value in values.items():
            self.logbook.add(name, place, value)

    def _take_latest(self, trainer: LiveValue, has_finished: bool) -> None:
        """Take the bar's values while the epoch that they belong to is beyond doubt."""
        batches = trainer.at("fit_loop.max_batches").count or 0
        done = trainer.at("fit_loop.epoch_loop.batch_progress.current.completed").count or 0
        is_in_steps = trainer.at("state.stage").text == "train" and 0 < done < batches
        if not (has_finished or is_in_steps):
            return
        every = trainer.at("check_val_every_n_epoch").count or 1
        interval = trainer.at("val_check_batch").count or batches
        validated_at: float = self._epochs_done // every * every
        if is_in_steps and interval < batches:
            validated_at += done // interval * interval / batches
        usual_gap = 1.5 * every * min(1, interval / batches if batches else 1)
        logged = trainer.at("_logger_connector")
        kept = (logged.at(each).parts for each in ("_progress_bar_metrics", "_callback_metrics"))
        numbers = ((name, value.real) for each in kept for name, value in each.items())
        for name, number in {name: n for name, n in numbers if n is not None}.items():
            place = validated_at if is_held_out(name) else self._epochs_done
            is_of_a_step = is_in_steps and not is_held_out(name) and not name.endswith("_epoch")
            column = self.logbook.columns.get(name)
            before = (column.last_place or 0) if column else 0
            if is_of_a_step and (column is None or column.last != number):
                place += done / batches
            column = self.logbook.add(name, place, number) if place > before else None
            if column and (is_of_a_step or place - before > usual_gap):
                column.is_whole = False


def _file_of(logger: LiveValue) -> Optional[str]:
    """Return the file of a CSVLogger or a TensorBoardLogger, one of which is the default."""
    events = "_experiment.file_writer.event_writer._file_name"
    return logger.at("_experiment.metrics_file_path").text or logger.at(events).text


LIBRARY = Library(
    ("lightning", "pytorch_lightning", "lightning_fabric", "lightning_utilities"),
    loop=_FIT,
    read_position=_read_position,
    results=_Logged,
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
