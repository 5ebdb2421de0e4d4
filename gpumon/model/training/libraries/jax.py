"""This describes JAX, Flax, Optax and Orbax. A jitted function leaves no frame while it runs."""

from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.training.library import Frames, Library, Phase, Role

_COMPILES = "backend_compile(_and_load)?|compile_or_get_cached"
_TRACES = (
    "trace_to_jaxpr_dynamic|_trace_for_jit|lower_sharding_computation|_infer_params_impl"
    "|_python_pjit_helper"
)
# A line such as `state = f(state)` is timed as the model's, though it may not be a training step.
_RENEWS_ITS_STATE = r"^(?P<name>\w*(params|weights|state|theta))\b.*= [\w.]+\((?P=name)\b"

LIBRARY = Library(
    ("jax", "jaxlib", "flax", "optax", "orbax"),
    framework=FrameworkName.JAX,
    covers=(
        (Phase.SAVING, Frames("_?save|save_checkpoint")),
        (Phase.CLEARING, Frames("clear_caches")),
        (Phase.TRACING, Frames(f"{_COMPILES}|{_TRACES}")),
    ),
    phases=(
        (Phase.SYNC, Frames("_value|__array__|_?item|block_until_ready|device_get")),
        (Phase.COPY, Frames("device_put")),
        (Phase.STEP, Frames("backward_pass|apply_updates|apply_gradients")),
    ),
    roles={Role.COMPILING: Frames(file=r"jax/_src/compiler\.py")},
    lines=(
        (Phase.SYNC, r"\.(item|tolist|block_until_ready)\(\)|\b(float|print)\(.*\b(loss|acc)"),
        (Phase.STEP, _RENEWS_ITS_STATE),
        (Phase.STEP, r"(step|update|train|apply|grad|jit|forward|loss)\w*\("),
    ),
    dialects=((("jax",), Frames()),),
)
