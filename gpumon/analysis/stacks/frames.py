"""This module looks up what the known libraries say about a frame."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.stacks import Frame
from gpumon.model.training.libraries import all_libraries, libraries_by_package
from gpumon.model.training.library import Library, Role

# Up to 2.5, TensorFlow has Keras inside it.
_PACKAGE = re.compile(r".*-packages/(?:tensorflow\w*/python/(?=keras/))?([^/.]+)")


@lru_cache(maxsize=4096)
def package_of(file: str) -> str:
    """Return the package that a file belongs to, or "" for the standard library."""
    found = _PACKAGE.match(file)
    return found[1] if found else ""


def library_of(frame: Frame) -> Library | None:
    """Return a frame's library, or None for the user's code and for unknown libraries."""
    return None if frame.is_users else libraries_by_package().get(package_of(frame.file))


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


def since_fork(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Return a forked worker's stack without the parent's frames, which it is not running."""
    for depth, frame in enumerate(frames):
        if frame.name == "_bootstrap" and frame.file.endswith("/process.py"):
            return frames[:depth]
    return frames
