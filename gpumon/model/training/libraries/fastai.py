"""This describes fastai's Learner, which does nearly everything in callbacks."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Optional

from gpumon.model.readings.progress import Position
from gpumon.model.training.library import Frames, Library, LiveFrame, LiveValue, Phase, Role

_LEARNER = r"fastai/learner\.py"
_IN_FIT = rf"{_LEARNER}:fit$"
_FIT = Frames("fit|fine_tune|lr_find", r"fastai/(learner|callback/schedule)\.py$")
_MAY_LOWER_THE_PRECISION = ("mixed_precision", "non_native_mixed_precision", "distributed_trainer")
"""A learner has each of its callbacks as an attribute."""


def _read_position(call: LiveFrame, inner: Sequence[LiveFrame]) -> Optional[Position]:
    frames = {each.frame.name: each for each in reversed((call, *inner))}
    if "fit" not in frames or "_do_fit" not in frames:
        return None  # The learner's counters are still those of an earlier fit.
    learner = call.value("self")
    is_training = "_do_epoch_train" in frames and "all_batches" in frames
    is_training &= learner.at("training").count == 1  # The stack was read a moment earlier.
    position = _position_of_fit(learner, frames["fit"], is_training)
    if call.frame.name == "lr_find":
        done, limit = learner.at("train_iter").count, call.value("cb").at("num_it").count
        return replace(position, step=done, steps=limit, epochs=None, counts_across_epochs=True)
    if call.frame.name == "fine_tune" and "fit_one_cycle" in frames:
        return _within_fine_tune(position, call, frames["fit_one_cycle"])
    return position


def _position_of_fit(learner: LiveValue, fit: LiveFrame, is_training: bool) -> Position:
    epoch, epochs = learner.at("epoch").count or 0, learner.at("n_epoch").count
    first_epoch = fit.count("start_epoch") or 0
    # `iter` and `n_iter` also count the validation's batches, and `pct_train` does not.
    part_of_epoch = (learner.at("pct_train").real or 0) * (epochs or 0) - epoch
    steps = step = None
    if is_training:
        steps = learner.at("n_iter").count
        step = round(min(max(0.0, part_of_epoch), 1) * steps) if steps else None
    elif part_of_epoch > 0.5 and epoch >= first_epoch:
        step = steps = (learner.at("train_iter").count or 0) // (epoch + 1 - first_epoch) or None
    is_float32 = not any(learner.at(name) for name in _MAY_LOWER_THE_PRECISION)
    position = Position(
        loop=f"fastai {learner.at('recorder.lrs').address or learner.address:x}",
        step=step,
        steps=steps,
        epoch=epoch,
        epochs=epochs,
        is_between_steps=not is_training,
        batch_size=learner.at("dls.loaders.0.bs").count,
        trainer="fastai",
        resumed_at_epoch=first_epoch,
        precision_evidence="Its Learner has no MixedPrecision callback." if is_float32 else None,
    )
    return position.with_loss(_loss(learner))


def _within_fine_tune(position: Position, fine_tune: LiveFrame, cycle: LiveFrame) -> Position:
    """Count the fit with a frozen body and the fit of the whole model as one run."""
    frozen, thawed = fine_tune.count("freeze_epochs"), fine_tune.count("epochs")
    if frozen is None or thawed is None:
        return position
    # Only the second fit is given the caller's own `pct_start`.
    is_second = cycle.value("pct_start").address == fine_tune.value("pct_start").address
    before = frozen if is_second else 0
    return replace(
        position,
        loop=f"fastai {fine_tune.value('kwargs').address:x} {frozen + thawed}",
        epoch=before + (position.epoch or 0),
        epochs=frozen + thawed,
    )


def _loss(learner: LiveValue) -> Optional[float]:
    """Return the loss that the bar shows, or else the last epoch's. All others are tensors."""
    with contextlib.suppress(ValueError):
        return float(learner.at("progress.pbar.comment").text or "")
    return learner.at("recorder.values.-1.items.0").real


LIBRARY = Library(
    ("fastai",),
    loop=_FIT,
    read_position=_read_position,
    covers=(
        (Phase.SAVING, Frames("save|save_model|export", _LEARNER)),
        (Phase.BETWEEN_STEPS, Frames("_do_epoch_validate", inside=_IN_FIT)),
        (Phase.FETCH, Frames("get_idxs|create_batches", "fastai/data/")),
        (Phase.CALLBACK, Frames("_call_one", _LEARNER)),
        (Phase.COPY, Frames("to_device")),
    ),
    phases=(
        (Phase.SYNC, Frames(inside=":to_detach$")),
        # This leaves out a batch's copy and those of its transforms that run on the GPU.
        (Phase.FETCH, Frames(inside=r"fastai/data/load\.py:__iter__$")),
        (Phase.OVERHEAD, Frames(inside=rf"{_LEARNER}:_call_one$")),
        (Phase.STEP, Frames(inside=rf"{_LEARNER}:_do_one_batch$")),
        (Phase.OVERHEAD, Frames(inside=_IN_FIT)),
    ),
    roles={Role.HAS_ITS_BATCH: Frames("one_batch", _LEARNER)},
    dialects=((("fastai",), _FIT),),
)
