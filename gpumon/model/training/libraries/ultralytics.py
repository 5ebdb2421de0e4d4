"""This describes Ultralytics' YOLO, whose trainer builds its own loaders and its own bar."""

import contextlib
import re
import time
from collections.abc import Mapping, Sequence
from typing import Optional

from gpumon.model.readings.progress import Position
from gpumon.model.training.library import (
    Frames,
    Library,
    LiveFrame,
    LiveValue,
    Phase,
    ResultsReader,
)

_TRAINER = r"ultralytics/engine/trainer\.py"
_IN_THE_LOOP = rf"{_TRAINER}:_do_train$"
# Up to Python 3.10, a comprehension hides the `self` of `_do_train`, so that of `train` is read.
_TRAIN = Frames("train|_do_train", _TRAINER)
_AFTER_AN_EPOCH = "validate|_clear_memory|save_metrics|save_model|final_eval|plot_metrics"


def _read_position(train: LiveFrame, inner: Sequence[LiveFrame]) -> Optional[Position]:
    loop = next((each for each in (train, *inner) if each.frame.name == "_do_train"), None)
    epoch, steps = (loop.count("epoch"), loop.count("nb")) if loop else (None, None)
    if loop is None or epoch is None or not steps:
        return None  # It is still reading the data set, or only waits for its ranks.
    trainer = train.value("self")
    is_between = any(re.fullmatch(_AFTER_AN_EPOCH, each.frame.name) for each in inner)
    # `ni` counts the whole run's steps. `i` keeps the last epoch's value until a batch arrives.
    step = max(0, (loop.count("ni") or 0) + (1 if is_between else 0) - epoch * steps)
    seconds_to_limit = _seconds_to_limit(trainer)
    # A time limit replaces the number of epochs, but only once an epoch has been timed.
    knows_its_epochs = seconds_to_limit is None or bool(trainer.at("epoch_time"))
    position = Position(
        loop=f"ultralytics {trainer.address:x}",
        step=step,
        steps=steps,
        epoch=epoch,
        epochs=trainer.at("epochs").count if knows_its_epochs else None,
        is_between_steps=is_between,
        batch_size=trainer.at("train_loader.batch_size").count,
        trainer="ultralytics",
        resumed_at_epoch=trainer.at("start_epoch").count or 0,
        seconds_to_limit=seconds_to_limit,
    )
    return position.with_loss(sum_of_losses(loop.value("pbar").at("desc").text or ""))


def _seconds_to_limit(trainer: LiveValue) -> Optional[float]:
    limit, began = trainer.at("args.time"), trainer.at("train_time_start").real
    hours = limit.real or limit.count
    return max(0.0, began + 3600 * hours - time.time()) if hours and began else None


def sum_of_losses(description: str) -> Optional[float]:
    """Add up the losses in the bar's text: the epoch, the memory, each loss, and two sizes."""
    losses = description.split()[2:-2]
    with contextlib.suppress(ValueError):
        return sum(map(float, losses)) if losses else None
    return None


class _ResultsFile(ResultsReader):
    """The trainer adds a row to `results.csv` after each epoch."""

    OWNER = "BaseTrainer"

    def identity(self, owner: LiveValue) -> Optional[str]:
        return owner.at("args.save_dir").text

    def read(self, owner: LiveValue) -> bool:
        self.logbook.describe(owner.at("epochs").count)
        self.file = f"{self.identity(owner)}/results.csv"
        return self.logbook.latest_place == self.logbook.about.length

    def take_row(self, row: Mapping[str, float]) -> None:
        for name, value in row.items():
            if name not in ("epoch", "time") and "epoch" in row:
                self.logbook.add(name, row["epoch"], value)
                self.reached = row["epoch"]


LIBRARY = Library(
    ("ultralytics",),
    loop=_TRAIN,
    read_position=_read_position,
    results=_ResultsFile,
    covers=(
        (Phase.SAVING, Frames("save_model", _TRAINER)),
        (Phase.BUILDING, Frames("_setup_train", _TRAINER)),
        (Phase.BETWEEN_STEPS, Frames(_AFTER_AN_EPOCH, inside=_IN_THE_LOOP)),
        (Phase.BETWEEN_STEPS, Frames("plot_training_samples")),
        (Phase.BETWEEN_STEPS, Frames(file="/utils/callbacks/", inside=_IN_THE_LOOP)),
        (Phase.FETCH, Frames("__iter__", r"/data/build\.py")),
        (Phase.CALLBACK, Frames("run_callbacks", _TRAINER)),
        (Phase.COPY, Frames("preprocess_batch")),
    ),
    # The loop's own lines wait for the losses that its bar shows, so their time is the model's.
    phases=((Phase.STEP, Frames(inside=_IN_THE_LOOP)),),
    when_called=Phase.UNKNOWN,  # Predicting and exporting are not described here.
    dialects=((("ultralytics",), _TRAIN),),
)
