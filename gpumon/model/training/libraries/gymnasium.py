"""This describes Gymnasium and Gym, whose environments make the data of reinforcement learning."""

from gpumon.model.training.library import Frames, Library, Role

_WORKER = "_async_worker|_worker(_shared_memory)?"

LIBRARY = Library(
    ("gymnasium", "gym"),
    trains=False,
    roles={
        Role.WORKS_FOR_A_LOADER: Frames(_WORKER, "/vector/"),
        Role.STEPS_AN_ENVIRONMENT: Frames(f"step|reset|{_WORKER}"),
    },
)
