"""This describes Keras 2, also as a part of TensorFlow, and Keras 3 on each of its backends."""

from collections.abc import Sequence
from typing import Optional

from gpumon.model.readings.progress import Position
from gpumon.model.training.libraries.tensorflow import is_cached_pipeline
from gpumon.model.training.library import (
    Frames,
    Library,
    LiveFrame,
    LiveValue,
    Phase,
    ResultsReader,
    Role,
    first_known,
    number_in,
)
from gpumon.model.training.logbook import Logbook

_LOOPS = "fit|fit_generator|evaluate|predict|predict_generator"
_MODEL_CODE = r"(layers/layer|engine/base_layer)\.py|optimizers?(_v2)?/|/metrics/|/losses"
_BUILDS = "__init__|build|build_wrapper|_?symbolic_call|_functional_construction_call"


def _read_position(fit: LiveFrame, inner: Sequence[LiveFrame]) -> Optional[Position]:
    if fit.frame.name == "fit_generator" or "/engine/training_" in fit.frame.file:
        return None  # These older loops keep their counters elsewhere.
    callbacks, model = fit.value("callbacks"), fit.value("self")
    data = fit.value("epoch_iterator") or fit.value("data_handler")
    adapter = data.at("data_adapter") or data.at("_adapter")
    lengths = (callbacks.at("params.steps"), data.at("_num_batches"), data.at("_inferred_steps"))
    step, steps = _step_in(fit), first_known(each.count for each in lengths)
    if step and _begins_an_epoch(inner):
        step = 0  # Until a batch arrives, `fit` keeps the last epoch's last step.
    size_paths = ("_batch_size", "py_dataset.batch_size", "_keras_sequence.batch_size")
    sizes = [adapter.at(path).count for path in size_paths]
    policy = model.at("_dtype_policy._compute_dtype").text
    position = Position(
        loop=f"keras {callbacks.address:x}",
        step=step,
        steps=steps,
        epoch=fit.count("epoch"),
        epochs=fit.count("epochs"),
        is_between_steps=any(each.frame.name in ("evaluate", "on_epoch_end") for each in inner),
        batch_size=first_known([*sizes, fit.count("batch_size")]),
        trainer="keras",
        resumed_at_epoch=fit.count("initial_epoch") or 0,
        has_cached_pipeline=is_cached_pipeline(fit.value("x")),
        precision_evidence="The model's dtype policy is float32." if policy == "float32" else None,
    )
    shown = callbacks.at("_progbar.progbar._values.loss")
    total, weight = shown.at("0").real, shown.at("1").count or shown.at("1").real
    if total is not None and weight:
        return position.with_loss(total / weight)
    return position.with_loss(callbacks.at("_history.history.loss.-1").real)


def _step_in(frame: LiveFrame) -> Optional[int]:
    return first_known(map(frame.count, ("begin_step", "step")))


def _begins_an_epoch(inner: Sequence[LiveFrame]) -> bool:
    """Return whether `fit` runs a new epoch's hooks, or opens its data, or fetches its batch 0."""
    names = [each.frame.name for each in inner]
    if "on_epoch_begin" in names:
        return True
    if {"evaluate", "predict", "on_epoch_end"}.intersection(names):
        return False  # These may walk through data of their own.
    iterating = [each for each in inner if each.frame.file.endswith("epoch_iterator.py")]
    step = first_known(map(_step_in, iterating))
    return step == 0 or (step is None and "_enumerate_iterator" in names[:-1])


class _History(ResultsReader):
    """The History callback keeps a list for each metric, and one of the epochs' numbers."""

    OWNER = "History"

    def __init__(self, logbook: Logbook, loop: Optional[LiveFrame]) -> None:
        super().__init__(logbook, loop)
        self._taken: dict[str, int] = {}
        self._epochs: list[int] = []
        frequency = loop.value("validation_freq") if loop else None
        self._every = frequency.count if frequency else None
        self._validated = {each.count for each in frequency.members()} if frequency else set()

    @staticmethod
    def owner_in(loop: LiveFrame) -> LiveValue:
        return loop.value("callbacks").at("_history")

    def identity(self, owner: LiveValue) -> Optional[str]:
        first = next((each.at("0").real for each in owner.at("history").parts.values()), None)
        is_shorter = (owner.at("epoch").length or 0) < len(self._epochs)
        return None if first is None or is_shorter else f"{owner.address:x} {first}"

    def read(self, owner: LiveValue) -> bool:
        self.logbook.describe(owner.at("params.epochs").count)
        # Keras adds to the epochs first, so no list that is measured now can be ahead of them.
        lists = [(name, each, each.length or 0) for name, each in owner.at("history").parts.items()]
        for number in owner.at("epoch").members(len(self._epochs)):
            # A note leaves out the middle of a long list, whose epochs follow each other.
            self._epochs.append(self._epochs[-1] + 1 if self._epochs else (number.count or 0) + 1)
        self.reached = self._epochs[-1] if self._epochs else 0
        is_complete = self.reached == self.logbook.about.length
        for name, values, count in lists:
            epochs, taken = self._epochs_of(name, count), self._taken.get(name, 0)
            for epoch, value in zip(epochs[taken:], values.members(taken)):
                self.logbook.add(name, epoch, number_in(value))
                taken += 1
            self._taken[name] = taken
            is_complete &= taken == len(epochs)
        return is_complete

    def _epochs_of(self, name: str, count: int) -> list[int]:
        """Return the epochs that a list has values for, as `validation_freq` may skip some."""
        epochs = self._epochs if count <= len(self._epochs) else []  # It serves a second fit.
        if not name.startswith("val_") or self._every == 1:
            return epochs
        if self._validated:
            return [epoch for epoch in epochs if epoch in self._validated]
        if self._every:
            return [epoch for epoch in epochs if epoch % self._every == 0]
        return epochs if count == len(epochs) else []


LIBRARY = Library(
    ("keras", "tf_keras"),
    loop=Frames("fit|fit_generator", r"keras/(src/)?(backend/\w+/trainer|engine/training\w*)\.py$"),
    read_position=_read_position,
    results=_History,
    backend=r"/src/backend/(\w+)/",
    covers=(
        (Phase.SAVING, Frames("_?save|save_weights|_?save_model")),
        (Phase.CLEARING, Frames("clear_session")),
        (Phase.FETCH, Frames("__next__|__iter__", "data_adapters/")),
        (Phase.FETCH, Frames(file="data_adapters/", inside=":__(next|iter)__$")),
        (Phase.CALLBACK, Frames(file="callback")),
        (Phase.BUILDING, Frames(_BUILDS, _MODEL_CODE)),
        (Phase.BUILDING, Frames("load_model|load_weights|compile")),
        # Keras resets and reads its metrics eagerly, however it runs its steps.
        (Phase.OVERHEAD, Frames(r"reset_metrics|\w*get_metrics_result\w*")),
    ),
    phases=(
        (Phase.STEP, Frames(inside=r"/backend/torch/|^/torch/nn/")),
        (Phase.STEP, Frames(file="/backend/jax/", inside=":fit$", innermost=True)),
        (Phase.EAGER, Frames(file=_MODEL_CODE)),
        (Phase.EAGER, Frames("train_step")),
        (Phase.SYNC, Frames("pythonify_logs|convert_to_numpy")),
        # A call is over, and its tensors are being freed.
        (Phase.STEP, Frames("error_handler", innermost=True)),
        (Phase.OVERHEAD, Frames(rf"{_LOOPS}|\w+_on_batch")),
    ),
    roles={
        Role.HAS_ITS_BATCH: Frames("wrapper|multi_step_on_iterator", r"/trainer\.py$"),
        Role.PREDICTING: Frames("evaluate|predict|predict_generator"),
        Role.WORKS_FOR_A_LOADER: Frames(file="data_(adapters/|utils)"),
    },
    dialects=(
        (("keras2", "keras", "tensorflow"), Frames("fit|fit_generator|predict", "/engine/")),
        (("keras3", "keras", "tensorflow"), Frames("fit|predict")),
    ),
)
