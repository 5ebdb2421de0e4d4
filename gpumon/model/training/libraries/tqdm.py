"""A progress bar wraps the loop or its loader, so time is charged to it only while it draws."""

from gpumon.model.training.library import Frames, Library, Phase

LIBRARY = Library(
    ("tqdm",),
    trains=False,
    covers=((Phase.BETWEEN_STEPS, Frames("refresh|display|write")),),
)
