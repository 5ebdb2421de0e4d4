"""gpumon added this file, so that it can watch the jobs of this Python environment.

Ubuntu lets a process be read only by its ancestors. This file lifts that one rule for each Python
that starts here, so that the same user's other programs can read it, as on most other systems.

Each Python also makes an empty, private file. gpumon marks that file if it is watching the job.
The Python then notes there how it ended, with the traceback and the last values of its metrics,
such as the loss. It notes no other variable.

The companion holds no file open and handles no signal. It imports nothing once the program has
begun, since an import can run one of the program's files, or make Python forget a Ctrl+C.

To remove it, use gpumon's Settings, or delete the files whose names begin with "gpumon_companion".
"""

import os
import sys
import time

TYPE_CHECKING = False  # typing is slow to import.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

STATUS_SUFFIX, NO_STATUS = ".status", 0o600
"""The status file beside a note has this mode until the exit status replaces it."""

ASKS_FOR, LIST_AT = b"variables\t", "@"
"""In a line of the note that begins so, gpumon names the variables that hold a loop's metrics.
It names a list as "@" and its address, as a function may return it to any variable."""
ADDRESS, CLASS, NOT_FINITE = "<address>", "<class>", b"nan"

_PR_SET_PTRACER, _ANY_PROCESS = 0x59616D61, -1
_START_TIME = 19  # This index counts the fields of /proc/PID/stat that follow the name.
# These limits bound the disk space that notes take, even if gpumon is no longer there.
_TRACEBACK_CHARS, _MESSAGE_CHARS, _MOST_CHAINED = 24_000, 6000, 8
_LARGEST_NOTE_BYTES, _MOST_NOTES, _KEPT_S = 200_000, 200, 30 * 86_400
_SHORTEST_CELL_S = 0.5  # A quicker cell is over before gpumon could see it train.
_LIGHTNING = ("lightning.pytorch.trainer.states", "pytorch_lightning.trainer.states")
_MOST_RESULT_CHARS = 150_000
_TRIAL = "_number state _datetime_start datetime_complete _params _values intermediate_values"
_TRIALS = ("_storage._studies.trials", "_storage._replay_result._trials")
# For each class that holds a trainer's metrics, these are its packages and what gpumon reads of it.
_OWNERS = {
    "History": ("keras tf_keras tensorflow", "epoch history params.epochs"),
    "TrainerState": ("transformers", "log_history num_train_epochs epoch global_step max_steps"),
    "BaseTrainer": ("ultralytics", "args.save_dir epochs"),
    "Trainer": (
        "lightning pytorch_lightning",
        "state.status state.stage state.fn accumulate_grad_batches check_val_every_n_epoch "
        "val_check_batch fit_loop.max_epochs fit_loop.max_batches "
        "fit_loop.epoch_progress.current.processed "
        "fit_loop.epoch_loop.batch_progress.current.completed "
        "_loggers._experiment.metrics_file_path "
        "_logger_connector._progress_bar_metrics _logger_connector._callback_metrics",
    ),
    "Study": (
        "optuna",
        "study_name _study_id _directions _storage._replay_result._studies.study_name "
        + " ".join(f"{place}.{name}" for place in _TRIALS for name in _TRIAL.split()),
    ),
}
_native: "Any" = None
_has_started = False


def start() -> None:
    global _has_started
    if _has_started:  # A venv runs its .pth files twice.
        return
    _has_started = True
    # The end of a subinterpreter is not the end of its process.
    if getattr(__import__("_thread"), "_is_main_interpreter", lambda: True)():
        for step in (_allow_reading, _begin_note):
            _quietly(step)


def notes_folder(variables: "dict[str, str]") -> str:
    """Return the notes' folder for a process with these variables, or raise KeyError."""
    if sys.platform == "win32":
        return os.path.join(variables["LOCALAPPDATA"], "gpumon", "endings")
    state = variables.get("XDG_STATE_HOME") or os.path.join(variables["HOME"], ".local", "state")
    return os.path.join(state, "gpumon", "endings")


def identity_on_linux(process: str) -> str:
    """Return a text that tells a process from all others with its pid, or raise OSError."""
    with open("/proc/sys/kernel/random/boot_id", "rb", buffering=0) as file:
        boot = file.read(8).decode()
    with open(f"/proc/{process}/stat", "rb", buffering=0) as file:
        started = int(file.read(4096).rpartition(b")")[2].split()[_START_TIME])
    return f"{boot}.{os.stat('/proc/self/ns/pid').st_ino}.{started}"


def _quietly(step: "Callable[..., object]", *arguments: object) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        step(*arguments)
    except Exception:
        pass


def _allow_reading() -> None:
    global _native
    if sys.platform == "linux":
        # Importing ctypes itself would take several times as long.
        native = _native = __import__("_ctypes")
        # prctl is looked up only once, as using the loader just after a fork can abort the child.
        prctl = native.dlsym(native.dlopen(None), "prctl")
        allow = (native.call_function, prctl, (_PR_SET_PTRACER, _ANY_PROCESS, 0, 0, 0))
        _quietly(*allow)
        os.register_at_fork(after_in_child=lambda: _quietly(*allow))


def _begin_note() -> None:
    import atexit

    names = ("LOCALAPPDATA", "XDG_STATE_HOME", "HOME")
    folder = notes_folder({name: os.environ[name] for name in names if name in os.environ})
    # Under sudo, root would leave the user files that they cannot remove.
    if sys.platform != "win32" and os.geteuid() == 0 and _owner_of(folder) != 0:
        return
    for each in () if os.path.isdir(folder) else (os.path.dirname(folder), folder):
        # On Windows the profile is private already, and 0o700 could shut the user out.
        os.makedirs(each, 0o777 if sys.platform == "win32" else 0o700, exist_ok=True)
    identity = identity_on_linux("self") if sys.platform == "linux" else time.time_ns()
    note = _Note(os.path.abspath(os.path.join(folder, f"{os.getpid()}-{identity}.txt")))
    atexit.register(_quietly, note.close)  # The first to register is the last to run.
    if _may_be_a_kernel():
        sys.meta_path.insert(0, _CellWatcher(note))


def _owner_of(path: str) -> int:
    """Return the owner of a folder, or of the nearest one above it that exists."""
    path = os.path.abspath(path)
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return os.stat(path).st_uid


def _may_be_a_kernel() -> bool:
    words = " ".join(getattr(sys, "orig_argv", None) or getattr(sys, "argv", ()))
    has_a_connection_file = ".json" in words and (" -f " in words or " --f=" in words)
    return has_a_connection_file or "ipykernel" in words or "ipython" in words.lower()


def _create(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))


class _Note:
    def __init__(self, path: str) -> None:
        self.path, self.pid = path, os.getpid()
        _create(path)

    def is_wanted(self) -> bool:
        """Return whether gpumon has marked the file, and this is no forked child."""
        return os.getpid() == self.pid and os.path.getsize(self.path) > 0

    def add(self, fields: "dict[str, object]") -> None:
        with open(self.path, "r+b") as file:
            mark = file.readline()
            if file.seek(0, os.SEEK_END) > _LARGEST_NOTE_BYTES:
                file.seek(file.truncate(len(mark)))
            file.write(ascii({"time": time.time(), **fields}).encode() + b"\n")

    def close(self) -> None:
        if self.is_wanted():
            error = _uncaught()
            is_caught = error is None and _lightning_caught_ctrl_c()
            was_interrupted = is_caught or isinstance(error, KeyboardInterrupt)
            self.add({"traceback": _text_of(error), "interrupted": was_interrupted})
            if _native:
                _quietly(_leave_exit_status, self.path + STATUS_SUFFIX)
            if not _may_be_a_kernel():  # A kernel's results are read after each cell.
                _quietly(self._add_results)
        elif os.getpid() == self.pid:
            os.unlink(self.path)
        if self.pid % 32 == 0:  # Tidying now and then keeps most exits quick.
            _remove_old_notes(os.path.dirname(self.path))

    def _add_results(self) -> None:
        """Note the last metrics, which gpumon cannot read in time if the job exits at once."""
        with open(self.path, "rb") as file:
            asked = [line for line in file if line.startswith(ASKS_FOR)]
        owners = _owners_of_metrics()
        for paths in (line.decode().strip().split("\t")[1:] for line in asked[-1:]):
            owners.append((_variables_on(paths), "__main__", paths))
        for most in (2000, 500, 100, 20) if owners else ():
            copies: list[Any] = [
                _plain(owner, paths, most, name != "__main__") for owner, name, paths in owners
            ]
            for copy, (owner, name, _) in zip(copies, owners):
                copy.update({ADDRESS: id(owner), CLASS: name})
            if len(ascii(copies)) <= _MOST_RESULT_CHARS:
                self.add({"results": copies, "folder": os.getcwd()})
                return


def _variables_on(paths: "list[str]") -> object:
    """Return the script's globals, and the lists that gpumon has named by their addresses."""
    wanted = {int(path[1:]) for path in paths if path.startswith(LIST_AT)}
    found, gc = type(sys)(""), sys.modules.get("gc")  # Every framework imports gc.
    vars(found).update(vars(sys.modules["__main__"]))
    everything = gc.get_objects() if gc and wanted else list(vars(found).values())
    lists = (each for each in everything if id(each) in wanted and type(each) is list)
    vars(found).update((f"{LIST_AT}{id(each)}", each) for each in lists)
    return found


def _owners_of_metrics() -> "list[tuple[object, str, list[str]]]":
    """Return each trainer's record of its metrics, with its class and the paths to note of it."""
    packages = {name: each.split() for name, (each, _) in _OWNERS.items()}
    if not any(package in sys.modules for each in packages.values() for package in each):
        return []
    everything = sys.modules["gc"].get_objects()
    names = {
        id(kind): base.__name__
        for kind in {id(type(each)): type(each) for each in everything}.values()
        for base in type.__dict__["__mro__"].__get__(kind)
        if base.__name__ in packages
        and base.__module__.partition(".")[0] in packages[base.__name__]
    }
    owners = ((each, names[id(type(each))]) for each in everything if id(type(each)) in names)
    return [(each, name, _OWNERS[name][1].split()) for each, name in owners]


def _plain(value: "Any", paths: "list[str]", most: int, has_text: bool, depth: int = 0) -> object:
    """Copy the parts of a value that lie on these dotted paths, as Python literals.

    An object becomes a dict, and a dict a list of pairs. A list becomes its length, its first item
    and the last `most` of its others. Beyond the paths, a list within a list is data, and is left.
    """
    inner: dict[str, list[str]] = {}
    for name, _, rest in (path.partition(".") for path in paths):
        inner.setdefault(name, []).extend([rest] if rest else [])
    kind = type(value)
    if depth > 12:
        return None
    if issubclass(kind, (list, tuple)):
        ends = (*value[:1], *value[1:][-most:])
        flat = (None if issubclass(type(e), (list, tuple)) and not paths else e for e in ends)
        items = [_plain(each, paths, most, has_text, depth + 1) for each in flat]
        return len(value), items[:1], items[1:]
    if issubclass(kind, dict):
        pairs = [p for p in dict.items(value) if type(p[0]) is int or p[0] in inner or not paths]
        return [
            (_scalar(key), _plain(each, inner.get(key, paths), most, has_text, depth + 1))
            for key, each in pairs[-max(most, 100) :]
        ]
    if not paths or value is None:
        return _scalar(value) if has_text or not issubclass(kind, str) else None
    own = getattr(value, "__dict__", {})
    return {
        name: _plain(own[name], inner[name], most, has_text, depth + 1)
        for name in inner
        if name in own
    }


def _scalar(value: "Any") -> object:
    """Return a number or a short text as a plain one, and None for anything else."""
    kind = type(value)
    if kind.__name__ == "Tensor" and kind.__module__ == "torch" and not value.is_cuda:
        value = value.detach().item() if value.device.type == "cpu" and value.numel() == 1 else None
    elif kind.__module__ == "numpy" and getattr(value, "ndim", 1) == 0 and value.dtype.kind == "f":
        value = float(value)
    elif kind.__module__ == "datetime" and kind.__name__ == "datetime":
        value = (value.replace(tzinfo=None) - value.min).total_seconds()
    if issubclass(type(value), float):
        return float.__float__(value) if abs(value) < 1e300 else NOT_FINITE
    if issubclass(kind, int):
        return value if kind is bool else int.__int__(value)
    return str.__getitem__(value, slice(1000)) if issubclass(kind, str) else None


def _lightning_caught_ctrl_c() -> bool:
    """Return whether Lightning caught Ctrl+C, after which it exits with 1.

    Its status is "interrupted" after an error too, but then it clears its stage.
    """
    modules = [sys.modules[name] for name in _LIGHTNING if name in sys.modules]
    if not modules or "gc" not in sys.modules:
        return False
    kinds = {id(module.TrainerState) for module in modules}
    states = [each for each in sys.modules["gc"].get_objects() if id(type(each)) in kinds]
    return any(state.status == "interrupted" and state.stage is not None for state in states)


def _leave_exit_status(path: str) -> None:
    """Make the exit status the mode of an empty file, so that no file has to stay open.

    Python does not reveal its exit status. But glibc calls each __cxa_atexit function with one
    argument and the status, which is just how chmod is called.
    """
    native = _native
    libc = native.dlopen(None)
    native.dlsym(libc, "gnu_get_libc_version")  # Other C libraries pass no status.
    pointer = type("Pointer", (native._SimpleCData,), {"_type_": "P"})
    traits = {"_flags_": native.FUNCFLAG_CDECL, "_restype_": pointer}
    function = type("Function", (native.CFuncPtr,), traits)
    strdup, chmod, at_exit = (
        function(native.dlsym(libc, name)) for name in ("strdup", "chmod", "__cxa_atexit")
    )
    _create(path)
    if os.stat(path).st_mode & 0o7777 == NO_STATUS:
        at_exit(chmod, pointer(strdup(os.fsencode(path))), None)
    else:  # This file system does not keep modes.
        os.unlink(path)


class _CellWatcher:
    """This import hook finds no modules. It only waits for IPython, to be told of each cell."""

    def __init__(self, note: _Note) -> None:
        self._note, self._began = note, 0.0

    def find_spec(self, *_arguments: object, **_named: object) -> None:
        _quietly(self._register_with_ipython)

    def _register_with_ipython(self) -> None:
        module = sys.modules.get("IPython.core.interactiveshell")
        events = module.InteractiveShell._instance.events if module else None
        if events is not None and self in sys.meta_path:
            # The list is replaced, as Python is in the middle of walking the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            events.register("pre_run_cell", self._before)
            events.register("post_run_cell", lambda result=None: _quietly(self._after, result))

    def _before(self, _info: object = None) -> None:
        self._began = time.monotonic()

    def _after(self, result: object) -> None:
        seconds = time.monotonic() - self._began
        if self._began and seconds >= _SHORTEST_CELL_S and self._note.is_wanted():
            error = getattr(result, "error_in_exec", None)
            self._note.add({"cell_seconds": seconds, "traceback": _text_of(error)})


def _uncaught() -> "BaseException | None":
    """Return the exception that ended the program, but not one left by a debugger or a prompt."""
    error, trace = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
    if trace is None or hasattr(sys, "ps1") or trace.tb_frame.f_back is not None:
        return None
    return error if trace.tb_frame.f_code.co_name in ("<module>", "_run_module_as_main") else None


def _text_of(error: "BaseException | None") -> str:
    """Return the traceback much as Python prints it, with the errors that led to it first."""
    chain: list[BaseException] = []
    while error is not None and id(error) not in map(id, chain) and len(chain) < _MOST_CHAINED:
        chain.insert(0, error)
        context = None if error.__suppress_context__ else error.__context__
        is_a_group = type(error).__name__.endswith("ExceptionGroup")
        members = getattr(error, "exceptions", ()) if is_a_group else ()
        error = members[0] if members else error.__cause__ or context
    text = "\n".join("".join(_lines_of(each)) for each in chain)
    half = _TRACEBACK_CHARS // 2
    return text if len(text) <= 2 * half else f"{text[:half]}\n{text[-half:]}"


def _lines_of(error: BaseException) -> "Iterator[str]":
    yield "Traceback (most recent call last):\n"
    trace, last = error.__traceback__, None
    while trace is not None:
        code, number = trace.tb_frame.f_code, trace.tb_lineno or 0
        if (code, number) != last:  # A recursive call is listed only once.
            yield f'  File "{_name_of(code.co_filename)}", line {number}, in {code.co_name}\n'
            yield _source_line(code.co_filename, number)
        trace, last = trace.tb_next, (code, number)
    kind = type(error)
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    try:
        message = str(error)[:_MESSAGE_CHARS]
    except Exception:
        message = ""
    yield f"{module}{kind.__name__}{': ' if message else ''}{message}\n"


def _name_of(file: str) -> str:
    """Name a notebook's cell by its execution count, as its file's name says nothing."""
    module = sys.modules.get("IPython.core.interactiveshell")
    shell = module.InteractiveShell._instance if module else None
    number = getattr(getattr(shell, "compile", None), "_filename_map", {}).get(file)
    return file if number is None else f"<ipython-input-{number}-0>"


def _source_line(file: str, number: int) -> str:
    try:
        # A notebook's cells are only in this cache. Its functions may import, so none is called.
        cached = getattr(sys.modules.get("linecache"), "cache", {}).get(file, ())
        if len(cached) > 2:
            line = cached[2][number - 1]
        else:
            with open(file, "rb") as source:
                line = source.readlines()[number - 1].decode(errors="replace")
    except Exception:
        return ""
    return f"    {line.strip()[:1000]}\n" if line.strip() else ""


def _remove_old_notes(folder: str) -> None:
    """Remove old and surplus notes, as a killed Python leaves its own, and gpumon may be gone."""
    notes = [(entry.stat(), entry.path) for entry in os.scandir(folder)]
    marked = {path for details, path in notes if details.st_size}
    marked |= {path + STATUS_SUFFIX for path in marked}
    notes.sort(key=lambda note: (note[1] in marked, note[0].st_mtime), reverse=True)
    for number, (details, path) in enumerate(notes):
        if number >= _MOST_NOTES or time.time() - details.st_mtime > _KEPT_S:
            _quietly(os.unlink, path)
