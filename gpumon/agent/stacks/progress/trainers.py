"""Where Keras, the Hugging Face Trainer and Lightning keep their counters."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Callable, Optional

from gpumon.agent.stacks.progress.values import Scope, Value
from gpumon.model.readings.progress import Position

_LARGEST_LOSS = 1e9
_MOST_STAGES = 50
_COSTLY_THEN_CACHED = re.compile(r"(Map|Interleave|Record|Line|Zip).*CacheDataset")


def trainer_position(scopes: Sequence[Scope]) -> Optional[Position]:
    """`scopes` are one thread's, outermost first."""
    for file, function, read in _TRAINERS:
        for number, scope in enumerate(scopes):
            if scope.frame.name == function and re.search(file, scope.frame.file):
                inner = [each.frame.name for each in scopes[number + 1 :]]
                return read(scope, inner)
    return None


def with_loss(position: Position, loss: Optional[float]) -> Position:
    if loss is None:
        return position
    is_shown = abs(loss) < _LARGEST_LOSS
    return replace(position, loss=loss if is_shown else None, loss_is_finite=math.isfinite(loss))


def first_of(values: Iterable[Optional[int]]) -> Optional[int]:
    return next((value for value in values if value is not None), None)


def is_cached_pipeline(dataset: Value) -> bool:
    """Return whether it is a tf.data pipeline with a cache, and with costly work before that."""
    stages: list[str] = []
    while dataset.is_a("DatasetV2") and len(stages) < _MOST_STAGES:
        stages.insert(0, dataset.class_name)
        dataset = dataset.at("_input_dataset")
    return _COSTLY_THEN_CACHED.search(" ".join(stages)) is not None


def _keras(fit: Scope, inner: list[str]) -> Position:
    callbacks, model = fit.value("callbacks"), fit.value("self")
    data = fit.value("epoch_iterator") or fit.value("data_handler")
    adapter = data.at("data_adapter") or data.at("_adapter")
    lengths = (callbacks.at("params.steps"), data.at("_num_batches"), data.at("_inferred_steps"))
    sizes = ("_batch_size", "py_dataset.batch_size", "_keras_sequence.batch_size")
    policy = model.at("_dtype_policy._compute_dtype").text
    position = Position(
        loop=f"keras {callbacks.address:x}",
        step=first_of(map(fit.count, ("begin_step", "step"))),
        steps=first_of(each.count for each in lengths),
        epoch=fit.count("epoch"),
        epochs=fit.count("epochs"),
        is_between_steps=bool({"evaluate", "on_epoch_end"}.intersection(inner)),
        batch_size=first_of([*(adapter.at(path).count for path in sizes), fit.count("batch_size")]),
        trainer="keras",
        resumed_at_epoch=fit.count("initial_epoch") or 0,
        has_cached_pipeline=is_cached_pipeline(fit.value("x")),
        precision_evidence="The model's dtype policy is float32." if policy == "float32" else None,
    )
    shown = callbacks.at("_progbar.progbar._values.loss")
    total, weight = shown.at("0").real, shown.at("1").count or shown.at("1").real
    if total is not None and weight:
        return with_loss(position, total / weight)
    return with_loss(position, callbacks.at("_history.history.loss.-1").real)


def _transformers(loop: Scope, inner: list[str]) -> Position:
    trainer = loop.value("self")
    state, options = trainer.at("state"), trainer.at("args")
    epoch, size = state.at("epoch").real, trainer.at("_train_batch_size").count
    is_full = (options.at("fp16").count, options.at("bf16").count) == (0, 0)
    is_full &= trainer.at("model.config.dtype").class_name != "torch.dtype" or _is_float32(loop)
    position = Position(
        loop=f"transformers {state.address:x}",
        step=state.at("global_step").count,
        steps=state.at("max_steps").count or None,
        epoch=int(epoch) if epoch is not None and 0 <= epoch < 1e9 else 0,
        epochs=state.at("num_train_epochs").count or None,
        counts_across_epochs=True,
        batch_size=size and size * (options.at("gradient_accumulation_steps").count or 1),
        trainer="transformers",
        precision_evidence="Its TrainingArguments have neither bf16 nor fp16." if is_full else None,
    )
    logs = (state.at(f"log_history.{-back}") for back in (1, 2, 3))
    latest = next((log for log in logs if log.at("loss")), Value(None))
    loss, norm = latest.at("loss").real, latest.at("grad_norm").real
    # It leaves a loss that is not finite out of its mean, which is then 0.
    is_hidden = loss == 0 and norm is not None and not math.isfinite(norm)
    return with_loss(position, math.nan if is_hidden else loss or None)


def _is_float32(loop: Scope) -> bool:
    loaded_as = loop.value("self").at("model.config.dtype")
    return loaded_as.address == loop.module("torch").at("float32").address


def _lightning(run: Scope, inner: list[str]) -> Position:
    trainer = run.value("self")
    fit = trainer.at("fit_loop")
    loop = fit.at("epoch_loop")
    is_full = trainer.at("_accelerator_connector._precision_flag").text == "32-true"
    position = Position(
        loop=f"lightning {trainer.address:x}",
        step=loop.at("batch_progress.current.completed").count,
        steps=fit.at("max_batches").count,
        epoch=fit.at("epoch_progress.current.processed").count,
        epochs=fit.at("max_epochs").count,
        is_between_steps="_evaluation_step" in inner or "on_advance_end" in inner,
        batch_size=fit.at("_combined_loader._flattened.0.batch_size").count,
        trainer="lightning",
        precision_evidence="Its Trainer's precision is 32." if is_full else None,
    )
    most = loop.at("max_steps").count
    by_epochs = position.steps and position.epochs and position.steps * position.epochs
    if most and not (by_epochs and by_epochs <= most):
        done = loop.at("automatic_optimization.optim_progress.optimizer.step.total.completed").count
        done = done or loop.at("batch_progress.total.completed").count
        position = replace(position, step=done, steps=most, epochs=None, counts_across_epochs=True)
    shown = trainer.at("_logger_connector._progress_bar_metrics")
    name = next((name for name in shown.parts if re.match(r"(train[_/]?)?loss", name)), None)
    loss = Value(run.variables.objects, shown.parts[name]).real if name else None
    return with_loss(position, loss)


_TRAINERS: tuple[tuple[str, str, Callable[[Scope, list[str]], Position]], ...] = (
    (r"keras/(src/)?(backend/\w+/trainer|engine/training)\.py$", "fit", _keras),
    (r"/transformers/trainer\.py$", "_inner_training_loop", _transformers),
    (r"lightning/(pytorch/)?trainer/trainer\.py$", "_fit_impl", _lightning),
)
