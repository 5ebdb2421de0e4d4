"""This describes TensorFlow 1 and 2."""

import re

from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.training.library import Frames, Library, LiveValue, Phase, Role

_GRAPH_CALLS = r"polymorphic_function/|eager/(def_)?function\.py|client/session\.py"
_NATIVE_FETCH = Frames("iterator_get_next(_as_optional)?")
_MAX_PIPELINE_STAGES = 50
"""A pipeline is followed this far, so that a garbled read cannot loop for ever."""


def is_cached_pipeline(dataset: LiveValue) -> bool:
    """Return whether the value is a tf.data pipeline with a cache that follows costly work."""
    stages: list[str] = []
    while dataset.is_a("DatasetV2") and len(stages) < _MAX_PIPELINE_STAGES:
        stages.insert(0, dataset.class_name)
        dataset = dataset.at("_input_dataset")
    return bool(re.search(r"(Map|Interleave|Record|Line|Zip).*CacheDataset", " ".join(stages)))


LIBRARY = Library(
    ("tensorflow", "tensorflow_core", "tensorflow_estimator"),
    loop=Frames("fit"),
    framework=FrameworkName.TENSORFLOW,
    covers=(
        (Phase.SAVING, Frames("_?save")),
        (Phase.TRACING, Frames("func_graph_from_py_func|_create_(concrete|graph)_function")),
        (Phase.NEW_EPOCH, Frames("_create_iterator", r"iterator_ops\.py")),
        (Phase.FETCH, _NATIVE_FETCH),
        (Phase.FETCH, Frames("__next__|__iter__", inside=r"iterator_ops\.py")),
        (Phase.FETCH, Frames(file=r"iterator_ops\.py", inside=":__(next|iter)__$")),
    ),
    phases=(
        (Phase.STEP, Frames("quick_execute|_call_tf_sessionrun", inside=_GRAPH_CALLS)),
        (Phase.EAGER, Frames(file=r"(eager/backprop|gen_(math|nn|rnn|training)_ops)\.py")),
        (Phase.SYNC, Frames("_?numpy|__array__")),
        (Phase.OVERHEAD, Frames(file=_GRAPH_CALLS)),
        # A call is over, and its tensors are being freed.
        (Phase.STEP, Frames("error_handler", innermost=True)),
    ),
    roles={
        Role.RUNS_A_GRAPH: Frames("quick_execute"),
        Role.USES_TENSORS: Frames(),
        Role.FETCHES_NATIVELY: _NATIVE_FETCH,
        Role.PYTHON_IN_A_GRAPH: Frames(file=r"ops/script_ops\.py"),
        Role.WORKS_FOR_A_LOADER: Frames(file=r"ops/script_ops\.py"),
    },
    gpu_calls=r"\btf\.(matmul|einsum|(linalg|nn)\.\w+)\(",
)
