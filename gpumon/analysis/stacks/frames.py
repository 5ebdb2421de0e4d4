"""What the libraries say about one frame."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from gpumon.analysis.stacks.libraries import all_libraries, libraries_by_package
from gpumon.analysis.stacks.library import Frames, Library, Role
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.stacks import Frame

# Up to 2.5, TensorFlow has Keras inside it.
_PACKAGE = re.compile(r".*-packages/(?:tensorflow\w*/python/(?=keras/))?([^/.]+)")


@lru_cache(maxsize=4096)
def package_of(file: str) -> str:
    """Empty for the standard library."""
    found = _PACKAGE.match(file)
    return found[1] if found else ""


def library_of(frame: Frame) -> Library | None:
    """None for the user's own code, and for a library that is not known."""
    return None if frame.is_users else libraries_by_package().get(package_of(frame.file))


def fits(pattern: Frames, frames: Sequence[Frame], depth: int = 0) -> bool:
    """Whether the frame at that depth is one of these. `frames` is a stack, innermost first."""
    frame = frames[depth]
    if pattern.innermost and depth > 0:
        return False
    if pattern.function and not re.fullmatch(pattern.function, frame.name):
        return False
    if pattern.file and not re.search(pattern.file, _path(frame)):
        return False
    callers = (f"{_path(each)}:{each.name}" for each in frames[depth:] if not each.is_users)
    return not pattern.inside or any(re.search(pattern.inside, caller) for caller in callers)


@lru_cache(maxsize=4096)
def roles_of(frame: Frame) -> frozenset[Role]:
    library = library_of(frame)
    roles = library.roles.items() if library else ()
    return frozenset(role for role, pattern in roles if fits(pattern, [frame]))


def framework_of(frame: Frame) -> FrameworkName | None:
    library = library_of(frame)
    if library and library.backend and (backend := re.search(library.backend, _path(frame))):
        library = libraries_by_package().get(backend[1])
    return library.framework if library else None


def dialects_of(frames: Iterable[Frame]) -> tuple[str, ...]:
    """Of the examples that suit a job with these frames, the most exact first."""
    distinct = set(frames)
    for library in all_libraries():
        own = [frame for frame in distinct if library_of(frame) is library]
        for dialects, pattern in library.dialects:
            if any(fits(pattern, [frame]) for frame in own):
                return dialects
    return ()


def since_fork(frames: Sequence[Frame]) -> Sequence[Frame]:
    """A forked worker's stack ends in its parent's, which it is not running."""
    for depth, frame in enumerate(frames):
        if frame.name == "_bootstrap" and frame.file.endswith("/process.py"):
            return frames[:depth]
    return frames


def _path(frame: Frame) -> str:
    return frame.file.rpartition("-packages")[2]
