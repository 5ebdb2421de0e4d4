"""The one classifier of stacks. It reads the innermost frame first."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from gpumon.analysis.stacks.frames import fits, library_of, package_of, roles_of, since_fork
from gpumon.analysis.stacks.libraries import all_libraries
from gpumon.analysis.stacks.library import Phase, Role
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.stacks import Frame, ThreadStack

RUNS_THE_MODEL = (Phase.STEP, Phase.EAGER)
_MAY_USE_TENSORS = (Phase.OWN, Phase.BETWEEN_STEPS, Phase.CALLBACK, Phase.CLEARING, Phase.SAVING)
_WHAT_IT_LOOPS_OVER = re.compile(r" for [\w, ()]+ in .*")
_PRECEDENCE = {phase: rank for rank, phase in enumerate(Phase)}


class Activity(NamedTuple):
    """What one stack shows a thread doing."""

    phase: Phase
    blamed: Frame | None
    """The line of the user's that answers for it."""
    frames: Sequence[Frame]
    roles: frozenset[Role]
    active: bool | None
    waits_for_gpu: bool = False
    """It needs a result or a copy, and so first waits for whatever is queued on the GPU."""
    idle: float = 1.0
    """The part of it in which the GPU is not known to have been working."""

    @property
    def is_in_a_framework(self) -> bool:
        return any(library.trains for library in filter(None, map(library_of, self.frames)))

    @property
    def unknown_package(self) -> str | None:
        """Of those that it is inside, the nearest to the blamed line."""
        depth = self.frames.index(self.blamed) if self.blamed else 0
        for frame in (*reversed(self.frames[:depth]), *self.frames[depth:]):
            if not frame.is_users and library_of(frame) is None:
                return package_of(frame.file)
        return None


def classify(
    stack: ThreadStack,
    text_of: Callable[[Frame], str] = lambda _: "",
    frameworks: Collection[FrameworkName] = (),
) -> Activity:
    """`text_of` gives a line of the user's, and `frameworks` are those that it may be calling."""
    frames = since_fork(stack.frames)
    roles = frozenset(role for frame in frames for role in roles_of(frame))
    own = next((depth for depth, frame in enumerate(frames) if frame.is_users), len(frames))
    covering = _covering_phases(frames, own)
    phase = min(covering, key=_PRECEDENCE.__getitem__, default=None)
    phase = phase or _innermost_phase(frames, own)
    is_a_trainers_wait = phase is Phase.SYNC and Role.TRAINING_LOOP in roles
    if is_a_trainers_wait:
        phase = Phase.STEP  # A trainer waits for each step's result.
    if phase is None and own < len(frames):
        phase = _phase_of_the_users_line(frames[:own], text_of(frames[own]), frameworks)
    elif phase is Phase.STEP and own == 0 and not is_a_trainers_wait:
        # A model's own line may copy or fetch as well.
        of_line = phase_of_line(text_of(frames[0]), frameworks)
        phase = of_line if of_line in (Phase.SYNC, Phase.COPY) else phase
    waits = is_a_trainers_wait or _waits_for_the_gpu(phase, frames, text_of, frameworks)

    # Some phases are mended at the line that calls them, and not at a line that they call.
    called_at = 0
    if _only_sets_up_predict(phase, frames):
        phase, called_at = Phase.PREDICT, _outermost(Role.PREDICTING, frames)
    elif phase is Phase.TRACING:
        called_at = covering[phase]
    elif phase is Phase.EAGER:
        called_at = _outermost(Role.TRAINING_LOOP, frames)
    blamed = next((frame for frame in (*frames[called_at:], *frames) if frame.is_users), None)
    return Activity(phase or Phase.OUTSIDE, blamed, frames, roles, stack.active, waits)


def phase_of_line(text: str, frameworks: Collection[FrameworkName]) -> Phase:
    # What a comprehension loops over is worked out once, so the time is in the rest of the line.
    text = _WHAT_IT_LOOPS_OVER.sub("", text)
    for library in all_libraries():
        if library.framework is None or library.framework in frameworks:
            for phase, pattern in library.lines:
                if re.search(pattern, text):
                    return phase
    return Phase.OWN


def calls_a_step(text: str) -> bool:
    patterns = (library.step_calls for library in all_libraries() if library.step_calls)
    return any(re.search(pattern, text) for pattern in patterns)


def gives_the_gpu_work(text: str) -> bool:
    patterns = (library.gpu_calls for library in all_libraries() if library.gpu_calls)
    return any(re.search(pattern, text) for pattern in patterns)


def _waits_for_the_gpu(
    phase: Phase | None,
    frames: Sequence[Frame],
    text_of: Callable[[Frame], str],
    frameworks: Collection[FrameworkName],
) -> bool:
    if phase in (Phase.SYNC, Phase.COPY):
        return True
    if not frames:
        return False
    if not frames[0].is_users:
        return phase in _MAY_USE_TENSORS and Role.USES_TENSORS in roles_of(frames[0])
    libraries = (each for each in all_libraries() if each.framework in frameworks)
    patterns = (each.waiting_lines for each in libraries if each.waiting_lines)
    return any(re.search(pattern, text_of(frames[0])) for pattern in patterns)


def _covering_phases(frames: Sequence[Frame], own: int) -> dict[Phase, int]:
    """Each with the depth of its outermost frame. `own` is that of the user's innermost."""
    found = {}
    for depth, frame in enumerate(frames):
        if (library := library_of(frame)) is None:
            continue
        if library.trains and frame.name == "<module>" and _is_an_import(frames[depth + 1 :]):
            found[Phase.IMPORTING] = depth
        for phase, pattern in library.covers:
            is_the_library_s_own_callback = phase is Phase.CALLBACK and depth < own
            if not is_the_library_s_own_callback and fits(pattern, frames, depth):
                found[phase] = depth
    return found


def _is_an_import(callers: Sequence[Frame]) -> bool:
    """As opposed to a library's own script, which `python -m` or a launcher runs."""
    return any(frame.is_users or "importlib" in frame.file for frame in callers)


def _innermost_phase(frames: Sequence[Frame], own: int) -> Phase | None:
    """None if the user's own line is what runs."""
    for depth, frame in enumerate(frames):
        library = library_of(frame)
        for phase, pattern in library.phases if library else ():
            if fits(pattern, frames, depth):
                # Code of the user's that a layer calls is a part of the model.
                return phase if depth < own or phase in RUNS_THE_MODEL else None
    return None


def _phase_of_the_users_line(
    called: Sequence[Frame], text: str, frameworks: Collection[FrameworkName]
) -> Phase:
    if not called:
        return phase_of_line(text, frameworks)
    if any(Role.HANDS_OVER in roles_of(frame) for frame in called):
        return Phase.FETCH
    library = library_of(called[-1])
    if library is None:
        return Phase.UNKNOWN
    return phase_of_line(text, frameworks) if library.framework else library.when_called


def _only_sets_up_predict(phase: Phase | None, frames: Sequence[Frame]) -> bool:
    """In a call of the user's, and not in one that `fit` makes for its validation."""
    if phase in (*RUNS_THE_MODEL, Phase.SYNC, Phase.PAUSED, Phase.IMPORTING, Phase.SAVING):
        return False
    is_inside = False
    for frame in frames:
        roles = roles_of(frame)
        if Role.FETCHES_NATIVELY in roles or Role.TRAINING_LOOP in roles:
            return False
        if is_inside and frame.is_users:
            return True
        is_inside = is_inside or Role.PREDICTING in roles
    return False


def _outermost(role: Role, frames: Sequence[Frame]) -> int:
    return max((depth for depth, frame in enumerate(frames) if role in roles_of(frame)), default=0)
