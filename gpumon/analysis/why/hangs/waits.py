"""This module names what a thread that stands still waits for, from its stack and the loads."""

import re
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from gpumon.analysis.load import Cores, GpuLoad
from gpumon.analysis.stacks import RUNS_THE_MODEL, Activity, package_of, roles_of
from gpumon.analysis.why.breakdown import Breakdown
from gpumon.model.readings.profiles import Frame, ThreadTrace
from gpumon.model.training.library import Frames, Phase, Role


class Wait(Enum):
    """Each value is the id of a finding in `resources/findings/hangs.toml`."""

    PROMPT = "prompt-wait"
    LOCK = "lock-wait"
    COLLECTIVE = "collective-hang"
    LOGGER = "logger-hang"
    LOADER = "loader-hang"
    COMPILE = "slow-compile"
    GPU = "gpu-hang"
    UNKNOWN = "unknown-wait"


class Waiting(NamedTuple):
    wait: Wait
    variant: str = ""
    """This names a more exact text of the finding, which has it after a dot."""
    depth: int = 0
    """The frames inside this depth belong to the wait, and may change while it polls or retries."""
    may_be_at_rest: bool = False
    """Outside a training loop, a program that is idle or has finished may well wait like this."""


class _Sign(NamedTuple):
    waiting: Waiting
    frames: Frames | None = None
    """These are sought among the frames that the user's innermost line has called."""
    line: str = ""
    """This is sought in the user's line, for a call that leaves no frame."""


WAITS_FOR_HELPERS = (Wait.LOADER, Wait.LOCK, Wait.LOGGER, Wait.UNKNOWN)
_SPANS_RANKS = Frames(file=r"^/(deepspeed|torch/(distributed/fsdp|nn/parallel/distributed))")
_PRINTS = re.compile(r"print\(|sys\.std(out|err)\.")
_LOGGERS = (
    r"^/(wandb/(?!wandb_agent|agents/)|(mlflow|comet_ml|neptune|clearml|aim|swanlab|trackio)/"
    r"|tensorboardX?/|torch/utils/tensorboard/)"
)
_PYTHONS_OWN = r"/(threading|queue|multiprocessing/\w+|futures/\w+)\.py$"
_GATHERS = (
    r"_?(nested_gather|pad_across_processes|gpu_gather\w*|gpu_broadcast\w*)|distributed_concat"
    r"|wait_for_everyone|gather_all_tensors"
)
_ASKS = r"_?prompt\w*|\w*getpass|_?(timed|posix_timed|windows_timed|get)_input|interpreter_login"
_BREAKPOINT = Frames("interaction|_cmdloop", r"/(pdb|debugger)\.py$")
BREAKPOINT_LINE = re.compile(r"\b(breakpoint|set_trace)\(")
_SIGNS = (
    _Sign(Waiting(Wait.PROMPT, "breakpoint"), _BREAKPOINT, BREAKPOINT_LINE.pattern),
    _Sign(Waiting(Wait.PROMPT, "login"), Frames(_ASKS, "^/(wandb|huggingface_hub|comet_ml)/")),
    _Sign(Waiting(Wait.PROMPT), Frames(f"{_ASKS}|_input_request"), r"(?<![\w.])input\("),
    _Sign(
        Waiting(Wait.PROMPT, "window", may_be_at_rest=True),
        Frames("show|waitforbuttonpress", r"^/matplotlib/pyplot\.py"),
        r"\bwaitKey\(0?\)",
    ),
    _Sign(Waiting(Wait.LOCK, "build"), Frames("wait", r"/file_baton\.py")),
    _Sign(Waiting(Wait.LOCK, "file"), Frames(file=r"/_?filelock[/.]"), r"\b(flock|lockf)\("),
    _Sign(
        Waiting(Wait.COLLECTIVE, "start"),
        Frames("init_process_group", r"/distributed_c10d\.py"),
    ),
    _Sign(Waiting(Wait.COLLECTIVE), Frames(file=r"/distributed_c10d\.py|^/(horovod|mpi4py)/")),
    _Sign(Waiting(Wait.COLLECTIVE), Frames(_GATHERS)),
    _Sign(
        Waiting(Wait.LOGGER, "finish"), Frames(r"_?finish|\w*atexit\w*|teardown|end_run", _LOGGERS)
    ),
    _Sign(Waiting(Wait.LOGGER), Frames(file=_LOGGERS)),
    _Sign(
        Waiting(Wait.PROMPT, "console"),
        Frames("fp_write|print_msg|_flush|write_and_convert", "^/(tqdm|keras|colorama)/"),
    ),
)
_PYTHON_SIGNS = (
    _Sign(Waiting(Wait.LOCK, "exit"), Frames("_shutdown|_exit_function", _PYTHONS_OWN)),
    _Sign(
        Waiting(Wait.LOCK),
        Frames("result|acquire|__enter__|_?map|starmap|_wait", _PYTHONS_OWN),
        r"\.acquire\(|^with [\w.\[\], ]+:",
    ),
    _Sign(Waiting(Wait.LOCK, "join"), Frames("join", _PYTHONS_OWN)),
    _Sign(Waiting(Wait.LOADER, "queue", may_be_at_rest=True), Frames("get|next", _PYTHONS_OWN)),
    _Sign(Waiting(Wait.LOCK, may_be_at_rest=True), Frames("wait|put|recv", _PYTHONS_OWN)),
    # A chat bot waits for a reply to begin, but no program rests halfway through one.
    _Sign(Waiting(Wait.UNKNOWN, "network"), Frames("read(into)?", r"/http/client\.py$")),
    _Sign(Waiting(Wait.UNKNOWN, "network", may_be_at_rest=True), Frames(file=r"/http/client\.py$")),
)
"""A library's own wait often ends in one of these, so they are tried after the libraries."""
_LOADS = (Phase.FETCH, Phase.WORKERS, Phase.NEW_EPOCH)
_FETCHES = Frames(file=r"/data(/|_adapters/|_loader|_utils)|iterator_ops|/fetchers\.py")
_BUILDS = Frames(
    "compile|_build|_jit_compile", r"^/(triton/(compiler|runtime)/|torch/utils/cpp_extension)"
)
_TUNES = Frames(file=r"/(autotuner|select_algorithm|autotune_process|triton_heuristics)\.py$")
_DEBUGS_ON_PURPOSE = Frames(
    "_?do_wait_suspend|post_mortem|debugger|main", r"pydevd|/(pdb|interactiveshell)\.py$"
)


def is_in_a_debugger(activity: Activity) -> bool:
    """Return whether the thread is paused in a debugger that the user started or is attached."""
    is_paused = activity.phase is Phase.PAUSED
    return is_paused and any(_DEBUGS_ON_PURPOSE.match([frame]) for frame in activity.frames)


def is_in_a_loop(breakdown: Breakdown) -> bool:
    return breakdown.shows_steps or breakdown.profile.pace.step is not None


def waiting_of(breakdown: Breakdown, thread: ThreadTrace, activity: Activity) -> Waiting:
    """Return what a thread waits for. Where its stack does not say, the loads decide."""
    found = waiting_in(activity, own_line(breakdown, activity))
    if found:
        return found
    if thread.polls:
        return Waiting(Wait.LOCK, "poll", may_be_at_rest=True)
    gpu, frames, line = breakdown.gpu, activity.frames, breakdown.text_of(activity.frames[0])
    is_loaded = (gpu.load or 0) >= GpuLoad.NOISE and not gpu.shared
    is_at_work = is_loaded or (breakdown.process(thread.pid).cores or 0) >= Cores.ACTIVE
    if not is_at_work and breakdown.fetches_in_the_graph:
        return Waiting(Wait.LOADER)
    if not is_at_work and _PRINTS.match(line):
        return Waiting(Wait.PROMPT, "console")
    has_ranks = breakdown.rank_threads or any(_SPANS_RANKS.match([frame]) for frame in frames)
    is_in_the_model = activity.phase in RUNS_THE_MODEL and activity.is_in_a_framework
    # A server's other thread can load the GPU too, and so can one long call of another library.
    is_in_a_step = is_in_a_loop(breakdown) and activity.phase is not Phase.UNKNOWN
    causes_the_load = is_loaded and (has_ranks or is_in_a_step)
    needs_the_gpu = causes_the_load or is_in_the_model or (activity.waits_for_gpu and is_at_work)
    # While one rank saves, the load can be that of the others, which wait for it.
    saves = activity.phase is Phase.SAVING and (has_ranks or not is_loaded)
    if saves or "sleep(" in line or Role.WAITS_FOR_IO in activity.roles or not needs_the_gpu:
        return Waiting(Wait.UNKNOWN, may_be_at_rest=True)
    # A collective is queued like any kernel, so the wait for it lands wherever a result is needed.
    is_in_backward = any(frame.name == "backward" for frame in frames)
    if (has_ranks and (is_loaded or not frames[0].is_users)) or (gpu.cards > 1 and is_in_backward):
        return Waiting(Wait.COLLECTIVE, may_be_at_rest=not (is_loaded or is_in_backward))
    if not gpu.on_gpu:
        return Waiting(Wait.UNKNOWN, may_be_at_rest=True)
    if not is_loaded and _may_compile_a_graph(breakdown, activity):
        return Waiting(Wait.COMPILE)
    is_idle = gpu.load is not None and gpu.load < GpuLoad.NOISE
    return Waiting(Wait.GPU, "idle" if is_idle else "", may_be_at_rest=not is_loaded)


def _may_compile_a_graph(breakdown: Breakdown, activity: Activity) -> bool:
    """Return whether this may be a graph's first run, in which XLA compiles it with no frame."""
    is_busy = (breakdown.profile.cores or 0) >= Cores.ACTIVE
    return is_busy and Role.RUNS_A_GRAPH in activity.roles and not breakdown.profile.pace.step


def waiting_in(activity: Activity, line: str) -> Waiting | None:
    """Return the wait that a stack and the text of its innermost user line show by themselves."""
    frames = activity.frames
    called = frames[: next((n for n, frame in enumerate(frames) if frame.is_users), len(frames))]
    # What wraps a trainer's loop, as a logger's autolog does, is not what the loop waits for.
    loops = (n for n, frame in enumerate(called) if Role.TRAINING_LOOP in roles_of(frame))
    called = called[: next(loops, len(called)) + 1]
    found = _first_sign(_SIGNS, called, line)
    if found:
        return found
    # Importing a compiler takes seconds, and passes through its files.
    imports = activity.phase is Phase.IMPORTING and not _in(_BUILDS, called)
    if _in(_TUNES, called) and not imports:  # A tuner's stack moves only as it gets on.
        return Waiting(Wait.COMPILE)
    compiles = activity.phase is Phase.TRACING or Role.COMPILING in activity.roles
    if (compiles or _in(_BUILDS, called)) and not imports:  # Its stack moves also if it never ends.
        depth = frames.index(activity.blamed) if activity.blamed else len(frames) - 1
        return Waiting(Wait.COMPILE, depth=depth)
    found = _first_sign(_PYTHON_SIGNS, called, line)
    has_a_loader = any(package_of(frame.file) and _in(_FETCHES, [frame]) for frame in frames)
    if activity.phase in _LOADS and (has_a_loader or not found):
        return Waiting(Wait.LOADER, may_be_at_rest=not has_a_loader)
    return found


def _first_sign(signs: Sequence[_Sign], called: Sequence[Frame], line: str) -> Waiting | None:
    for waiting, frames, pattern in signs:
        depths = [n for n, frame in enumerate(called) if frames and frames.match([frame])]
        if depths or (pattern and not called and re.search(pattern, line)):
            return waiting._replace(depth=max(depths, default=0))
    return None


def _in(pattern: Frames, frames: Sequence[Frame]) -> bool:
    return any(pattern.match([frame]) for frame in frames)


def own_line(breakdown: Breakdown, activity: Activity) -> str:
    """Return the text of the innermost line of the user's in a stack."""
    return breakdown.text_of(next((frame for frame in activity.frames if frame.is_users), None))
