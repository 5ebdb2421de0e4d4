"""This describes PyTorch. Its operators leave no frame, so often only the user's line shows."""

from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.training.library import Frames, Library, Phase, Role

_LOADER = r"utils/data/dataloader\.py"
_AROUND_A_STEP = r"torch/(_compile|_dynamo/eval_frame|autograd/profiler|optim/optimizer)\.py"
_AROUND_ANY_CALL = r"torch/((autograd/grad_mode|nn/modules/module|utils/_contextlib)\.py|profiler/)"
_IN_A_STEP = r":(_wrapped_call_impl|_call_impl|zero_grad|backward)$|torch/(optim/|autograd/prof)"
_TO_THE_DEVICE = r"\.(cuda\(|to\([^()]*\b(device|cuda|dev|rank|gpu)|to\(DEVICE)"
_WORKS_ON_THE_CPU = (
    r"\b(np|numpy|cv2|pd|scipy|random|rng|Image|json|pickle)\.(?!\w*(float|int)\d)"
    r"|\btorch\.(rand(n|int|perm)?|normal|load)\((?!.*device=)"
)
_CALLS_AN_OPERATOR = r"\btorch\.(?!from_numpy|[tT]ensor|stack|hub|distributed\.init)"
_FETCHES = r"\.(item|cpu|numpy|tolist|synchronize)\(\)|\b(float|print)\(.*\b(loss|acc)"
# Other calls on such a line are quick or have their own frames, so the line's time is the copy's.
_COPIES = rf"^(?!.*({_WORKS_ON_THE_CPU})).*({_TO_THE_DEVICE}|\.(as_)?tensor\(.*device=)"
_TESTS_A_VALUE = rf"^(if|elif|while|assert)\b(?!.*({_WORKS_ON_THE_CPU}))"

LIBRARY = Library(
    ("torch", "torchvision", "torchaudio"),
    framework=FrameworkName.PYTORCH,
    covers=(
        (Phase.SAVING, Frames("_?save", "/serialization|/checkpoint/")),
        (Phase.CLEARING, Frames("empty_cache")),
        (Phase.BETWEEN_STEPS, Frames(file="utils/tensorboard/")),
        (Phase.TRACING, Frames("_compile")),
        (Phase.WORKERS, Frames("_get_iterator|_shutdown_workers", _LOADER)),
        # fastai makes the loader's iterator itself.
        (Phase.WORKERS, Frames("__init__", _LOADER, inside=r"fastai/data/load\.py:__iter__$")),
        (Phase.FETCH, Frames("_next_data|_get_data|__next__|__iter__", _LOADER)),
        (Phase.DEBUGGING, Frames("format_stack", r"fx/traceback\.py")),
        (Phase.BUILDING, Frames("__init__|_apply|load_state_dict", "torch/(nn|optim)/")),
        (Phase.BUILDING, Frames(file=r"nn/init\.py")),
        # Transforms are layers and do arithmetic, but only prepare data.
        (Phase.OWN, Frames(file="/transforms/|utils/data/")),
    ),
    phases=(
        (Phase.OVERHEAD, Frames(file=_AROUND_A_STEP, innermost=True)),
        (Phase.OVERHEAD, Frames(file=_AROUND_ANY_CALL, inside=_IN_A_STEP, innermost=True)),
        (Phase.OVERHEAD, Frames("backward", r"/_tensor\.py", innermost=True)),
        (Phase.OVERHEAD, Frames("_make_grads|_tensor_or_tensors_to_tuple", "/autograd/")),
        (Phase.OVERHEAD, Frames(file=r"/_ops\.py", inside="/autograd/profiler", innermost=True)),
        (Phase.SYNC, Frames("synchronize|__array__|__format__|__repr__")),
        (Phase.STEP, Frames("_wrapped_call_impl|_call_impl|backward")),
        (Phase.STEP, Frames(file=r"torch/(autograd/(__init__|graph|function)|optim/|amp/)")),
        (Phase.STEP, Frames(file=r"torch/nn/(functional|parallel/|utils/clip_grad)")),
        (Phase.STEP, Frames(file=r"torch/(utils/checkpoint|_functorch/|_inductor/output_code)")),
        (Phase.STEP, Frames(r"all_\w+|barrier|broadcast|reduce\w*", "torch/distributed/")),
    ),
    roles={
        Role.COMPILING: Frames(file=r"torch/(_inductor/|_dynamo/(?!eval_frame))"),
        Role.USES_TENSORS: Frames(),
        Role.ASKS_FOR_A_BATCH: Frames("_next_data"),
        Role.WORKS_FOR_A_LOADER: Frames(file=r"_utils/(fetch|worker|pin_memory)\.py"),
    },
    lines=(
        (Phase.SYNC, _FETCHES),
        (Phase.COPY, _COPIES),
        (Phase.OWN, _WORKS_ON_THE_CPU),
        (
            Phase.STEP,
            rf"{_CALLS_AN_OPERATOR}|\bF\.|@|\.to\(|\bloss",
        ),
    ),
    waiting_lines=f"{_FETCHES}|{_COPIES}|{_TO_THE_DEVICE}|{_TESTS_A_VALUE}",
    gpu_calls=r"\btorch\.(matmul|b?mm|einsum|linalg\.\w+)\(| @ ",
    dialects=((("pytorch",), Frames()),),
)
