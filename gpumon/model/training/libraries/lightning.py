"""This describes Lightning, which calls `training_step` from inside the optimizer's own step."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Optional

from gpumon.model.readings.progress import Position
from gpumon.model.training.library import Frames, Library, LiveFrame, Phase, Role

_FIT = Frames("fit|_fit_impl", r"lightning/(pytorch/)?trainer/trainer\.py$")
_BETWEEN_STEPS = ("_evaluation_step", "on_advance_end")


def _read_position(run: LiveFrame, inner: Sequence[LiveFrame]) -> Optional[Position]:
    if run.frame.name == "fit":
        return None  # It may only be waiting for the processes that it has spawned.
    trainer = run.value("self")
    fit = trainer.at("fit_loop")
    loop = fit.at("epoch_loop")
    is_float32 = trainer.at("_accelerator_connector._precision_flag").text == "32-true"
    position = Position(
        loop=f"lightning {trainer.address:x}",
        step=loop.at("batch_progress.current.completed").count,
        steps=fit.at("max_batches").count,
        epoch=fit.at("epoch_progress.current.processed").count,
        epochs=fit.at("max_epochs").count,
        is_between_steps=any(each.frame.name in _BETWEEN_STEPS for each in inner),
        batch_size=fit.at("_combined_loader._flattened.0.batch_size").count,
        trainer="lightning",
        precision_evidence="Its Trainer's precision is 32." if is_float32 else None,
    )
    limit = loop.at("max_steps").count
    steps_in_all_epochs = (position.steps or 0) * (position.epochs or 0)
    if limit and not 0 < steps_in_all_epochs <= limit:
        done = loop.at("automatic_optimization.optim_progress.optimizer.step.total.completed").count
        done = done or loop.at("batch_progress.total.completed").count
        position = replace(position, step=done, steps=limit, epochs=None, counts_across_epochs=True)
    shown = trainer.at("_logger_connector._progress_bar_metrics").parts
    losses = (shown[name].real for name in shown if re.match(r"(train[_/]?)?loss", name))
    return position.with_loss(next(losses, None))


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
