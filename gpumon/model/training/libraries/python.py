"""This describes Python itself, with the shells and debuggers that run a script."""

from gpumon.model.training.library import Frames, Library, Phase, Role

_STANDARD_LIBRARY = ""

LIBRARY = Library(
    (_STANDARD_LIBRARY, "IPython", "ipykernel", "debugpy", "joblib", "multiprocess"),
    trains=False,
    covers=(
        (Phase.PAUSED, Frames("_?do_wait_suspend|cmdloop|_input_request|mainloop")),
        (Phase.IMPORTING, Frames(file="^<frozen importlib", innermost=True)),
    ),
    roles={
        Role.HANDS_OVER: Frames(file=r"/(queue|(multiprocessing|futures|joblib)/\w+)\.py$"),
        Role.WAITS_FOR_A_THREAD: Frames(file=r"/(threading|selectors)\.py$"),
        Role.WAITS_FOR_IO: Frames(file=r"/(socket|ssl|subprocess|http/client)\.py$"),
        Role.STARTS_A_WORKER: Frames("prepare", r"multiprocessing/spawn\.py$"),
    },
    lines=(
        (Phase.PAUSED, r"\binput\(|\bbreakpoint\("),
        (Phase.CLEARING, r"\bgc\.collect\(|(?<![\w.])collect\(\)"),
    ),
)
