"""This module tells what a thread is doing from its stack, by `model/training/libraries/`."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.profiles import Frame, ThreadStack, since_fork
from gpumon.model.training.libraries import all_libraries, libraries_by_package
from gpumon.model.training.library import Library, Phase, Role
from gpumon.model.training.steps import calls_a_step as calls_a_step

# Up to 2.5, TensorFlow has Keras inside it.
_PACKAGE = re.compile(r".*-packages/(?:tensorflow\w*/python/(?=keras/))?([^/.]+)")
RUNS_THE_MODEL = (Phase.STEP, Phase.EAGER)
_MAY_USE_TENSORS = (Phase.OWN, Phase.BETWEEN_STEPS, Phase.CALLBACK, Phase.CLEARING, Phase.SAVING)
_COMPREHENSION_ITERABLE = re.compile(r" for [\w, ()]+ in .*")
_PRECEDENCE = {phase: rank for rank, phase in enumerate(Phase)}


@lru_cache(maxsize=4096)
def package_of(file: str) -> str:
    """Return the package that a file belongs to, or "" for the standard library."""
    found = _PACKAGE.match(file)
    return found[1] if found else ""


@lru_cache(maxsize=4096)
def library_of(frame: Frame) -> Library | None:
    """Return a frame's library, or None for the user's code and for unknown libraries."""
    if frame.is_users:
        return None
    for library in all_libraries():
        if any(frames.match([frame]) for frames in library.generated):
            return library
    return libraries_by_package().get(package_of(frame.file))


@lru_cache(maxsize=4096)
def roles_of(frame: Frame) -> frozenset[Role]:
    library = library_of(frame)
    roles = {**library.roles, Role.TRAINING_LOOP: library.loop} if library else {}
    return frozenset(role for role, frames in roles.items() if frames and frames.match([frame]))


def framework_of(frame: Frame) -> FrameworkName | None:
    library = library_of(frame)
    backend = (
        re.search(library.backend, frame.library_path) if library and library.backend else None
    )
    if backend:
        library = libraries_by_package().get(backend[1])
    return library.framework if library else None


def dialects_of(frames: Iterable[Frame]) -> tuple[str, ...]:
    """Return the kinds of example code that suit a job with these frames, the best match first."""
    distinct = set(frames)
    for library in all_libraries():
        own = [frame for frame in distinct if library_of(frame) is library]
        for dialects, pattern in library.dialects:
            if any(pattern.match([frame]) for frame in own):
                return dialects
    return ()


class Activity(NamedTuple):
    """An activity is what one stack shows a thread doing."""

    phase: Phase
    blamed: Frame | None
    """This line of the user's code is responsible for the activity."""
    frames: Sequence[Frame]
    roles: frozenset[Role]
    active: bool | None
    waits_for_gpu: bool = False
    """The thread needs a result or a copy, so it first waits for the GPU's queued work."""
    idle: float = 1.0
    """For this share of the activity, the GPU is not known to have been working."""

    @property
    def is_in_a_framework(self) -> bool:
        return any(library.trains for library in filter(None, map(library_of, self.frames)))

    @property
    def unknown_package(self) -> str | None:
        """Return the unknown package in the stack that is nearest to the blamed line."""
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
    """Return a stack's activity, given the text of the user's lines and the job's frameworks."""
    frames = since_fork(stack.frames)
    roles = frozenset(role for frame in frames for role in roles_of(frame))
    user_depth = next((depth for depth, frame in enumerate(frames) if frame.is_users), len(frames))
    covering = _covering_phases(frames, user_depth)
    phase = min(covering, key=_PRECEDENCE.__getitem__, default=None)
    phase = phase or _innermost_phase(frames, user_depth)
    trainer_waits = phase is Phase.SYNC and Role.TRAINING_LOOP in roles
    if trainer_waits:
        phase = Phase.STEP  # A trainer waits for each step's result.
    if phase is None and user_depth < len(frames):
        phase = _phase_of_user_line(frames[:user_depth], text_of(frames[user_depth]), frameworks)
    elif phase is Phase.STEP and user_depth == 0 and not trainer_waits:
        # A model's own line may copy or fetch as well.
        of_line = phase_of_line(text_of(frames[0]), frameworks)
        phase = of_line if of_line in (Phase.SYNC, Phase.COPY) else phase
    waits = trainer_waits or _waits_for_the_gpu(phase, frames, text_of, frameworks)

    # Some phases are fixed at the line that starts them, and not at a line that they call.
    called_at = 0
    if _is_predict_overhead(phase, frames):
        phase, called_at = Phase.PREDICT, _outermost(Role.PREDICTING, frames)
    elif phase is Phase.TRACING:
        called_at = covering[phase]
    elif phase is Phase.EAGER:
        called_at = _outermost(Role.TRAINING_LOOP, frames)
    blamed = next((frame for frame in (*frames[called_at:], *frames) if frame.is_users), None)
    return Activity(phase or Phase.OUTSIDE, blamed, frames, roles, stack.active, waits)


def phase_of_line(text: str, frameworks: Collection[FrameworkName]) -> Phase:
    # A comprehension's iterable is evaluated once, so the time is in the rest of the line.
    text = _COMPREHENSION_ITERABLE.sub("", text)
    for library in all_libraries():
        if library.framework is None or library.framework in frameworks:
            for phase, pattern in library.lines:
                if re.search(pattern, text):
                    return phase
    return Phase.OWN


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


def _covering_phases(frames: Sequence[Frame], user_depth: int) -> dict[Phase, int]:
    """Return each phase that covers the stack, with the depth of its outermost frame."""
    found = {}
    for depth, frame in enumerate(frames):
        library = library_of(frame)
        if library is None:
            continue
        if library.trains and frame.name == "<module>" and _is_an_import(frames[depth + 1 :]):
            found[Phase.IMPORTING] = depth
        for phase, pattern in library.covers:
            is_built_in_callback = phase is Phase.CALLBACK and depth < user_depth
            if not is_built_in_callback and pattern.match(frames, depth):
                found[phase] = depth
    return found


def _is_an_import(callers: Sequence[Frame]) -> bool:
    """Return whether a library's top level is being imported, and not run as a script."""
    return any(frame.is_users or "importlib" in frame.file for frame in callers)


def _innermost_phase(frames: Sequence[Frame], user_depth: int) -> Phase | None:
    """Return the phase of the innermost known frame, or None if the user's line is running."""
    for depth, frame in enumerate(frames):
        library = library_of(frame)
        for phase, pattern in library.phases if library else ():
            if pattern.match(frames, depth):
                # User code that a layer calls is part of the model.
                return phase if depth < user_depth or phase in RUNS_THE_MODEL else None
    return None


def _phase_of_user_line(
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


def _is_predict_overhead(phase: Phase | None, frames: Sequence[Frame]) -> bool:
    """Return whether the user's own call to `predict` is setting up, and not running the model."""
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
