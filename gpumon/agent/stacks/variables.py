"""What names mean inside one process of a job. Only addresses and whole numbers are kept."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Optional

from gpumon.agent.stacks.objects import Objects, UnreadableError
from gpumon.agent.stacks.py_spy import Local, Thread
from gpumon.model.readings.stacks import Frame, is_notebook_cell

_UNREADABLE = (UnreadableError, LookupError)


class Variables:
    def __init__(self, objects: Optional[Objects]) -> None:
        self.objects = objects
        self._modules: dict[str, int] = {}
        self._table = self._size = 0
        self._module_of_file: dict[str, int] = {}
        self._around_comprehension: dict[Frame, dict[str, Local]] = {}
        self._locals: dict[tuple[str, str], dict[str, list[int]]] = {}
        """For each function's names, every address that was read."""

    @property
    def lacks_modules(self) -> bool:
        return self.objects is not None and not self._modules

    def find_modules(self, interpreter: int) -> None:
        """Call it again to see those that have been imported since."""
        with contextlib.suppress(UnreadableError):
            self._table = self._table or self._readable.modules(interpreter)
            size = self._readable.length(self._table)
            if size != self._size:
                self._modules, self._size = self._readable.entries(self._table), size

    def module(self, name: str) -> int:
        """0 if it is not there."""
        return self._modules.get(name, 0)

    def globals_of(self, file: str) -> dict[str, int]:
        with contextlib.suppress(*_UNREADABLE):
            return self._globals(file)
        return {}

    def note(self, threads: Sequence[Thread]) -> None:
        for thread in threads:
            for frame, outer in zip(thread.stack.frames, thread.variables[1:]):
                if frame.is_users and frame.name.endswith(("comp>", "<genexpr>")):
                    self._around_comprehension[frame] = outer
            for frame, names in zip(thread.stack.frames, thread.variables):
                if frame.is_users:
                    known = self._locals.setdefault((frame.file, frame.function), {})
                    for name, local in names.items():
                        known.setdefault(name, []).append(local.address)

    def environment_variable(self, name: str) -> Optional[str]:
        """From the job's os.environ, as Linux shows only the variables that it started with."""
        with contextlib.suppress(*_UNREADABLE):
            data = self._follow(self._modules["os"], ("environ", "_data"))
            return self._readable.ascii_bytes(self._readable.entries(data, "bytes")[name])
        return None

    def layout(
        self, frame: Frame, path: Sequence[str], own: Sequence[str], free: Sequence[str]
    ) -> Optional[tuple[list[int], list[int]]]:
        """`own` and `free` are the local and the enclosed names of the frame's function."""
        with contextlib.suppress(*_UNREADABLE):
            objects, name = self._readable, path[0]
            if name in own:
                start = objects.cell_contents(
                    _likeliest(self._locals[frame.file, frame.function][name])
                )
            elif name in free and frame.name.startswith("<"):
                start = objects.cell_contents(self._around_comprehension[frame][name].address)
            elif name in free:
                start = objects.closure(self._function(frame))[free.index(name)]
            else:
                start = self._globals(frame.file)[name]
            return objects.array_layout(self._follow(start, path[1:]))
        return None

    def cell_lines(self, file: str) -> list[str]:
        """A notebook's cell has no file, and IPython keeps its text for tracebacks."""
        with contextlib.suppress(*_UNREADABLE):
            objects = self._readable
            cache = objects.entries(objects.attributes(self._modules["linecache"])["cache"])
            entry = {key.replace("\\", "/"): value for key, value in cache.items()}[file]
            lines = objects.items(objects.items(entry)[2])
            return [objects.text(line).rstrip("\r\n") for line in lines]
        return []

    @property
    def _readable(self) -> Objects:
        if self.objects is None:
            raise UnreadableError
        return self.objects

    def _follow(self, address: int, path: Sequence[str]) -> int:
        """Each step is an attribute, or a key in a dict."""
        objects = self._readable
        for name in path:
            look_in = objects.entries if objects.is_a(address, "dict") else objects.attributes
            address = look_in(address)[name]
        return address

    def _function(self, frame: Frame) -> int:
        for (file, _), names in self._locals.items():
            if file == frame.file and frame.name in names:
                return _likeliest(names[frame.name])
        return self._globals(frame.file)[frame.name]

    def _globals(self, file: str) -> dict[str, int]:
        if file not in self._module_of_file:
            main = self._modules["__main__"]
            self._module_of_file[file] = next(self._imported_from(file), main)
        return self._readable.attributes(self._module_of_file[file])

    def _imported_from(self, file: str) -> Iterator[int]:
        stem = file.removesuffix(".py").removesuffix("/__init__")
        for name, module in () if is_notebook_cell(file) else self._modules.items():
            if stem.endswith("/" + name.replace(".", "/")):
                with contextlib.suppress(*_UNREADABLE):
                    stated = self._readable.text(self._readable.attributes(module)["__file__"])
                    if stated.replace("\\", "/") == file:
                        yield module


def _likeliest(addresses: list[int]) -> int:
    """The commonest, as a read that races with the job can be wrong; and of those, the latest."""
    return Counter(reversed(addresses)).most_common(1)[0][0]
