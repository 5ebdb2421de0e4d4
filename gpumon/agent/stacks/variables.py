"""This module resolves names in one process of a job, keeping only addresses and integers."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Optional

from gpumon.agent.stacks.cpython.arrays import shape_and_strides
from gpumon.agent.stacks.cpython.objects import Objects, UnreadableError
from gpumon.agent.stacks.py_spy import Local, Thread
from gpumon.model.readings.profiles import Frame, is_notebook_cell

_UNREADABLE = (UnreadableError, LookupError)


class Variables:
    def __init__(self, candidates: Sequence[Objects] = ()) -> None:
        """Take a reader for each layout that the process might have."""
        self._candidates = candidates
        self.objects: Optional[Objects] = None
        """This stays None until a reader has proved itself by finding the process's version."""
        self.interpreter = 0
        self._modules: dict[str, int] = {}
        self._modules_address = self._module_count = 0
        self._module_of_file: dict[str, int] = {}
        self._around_comprehension: dict[Frame, dict[str, Local]] = {}
        self._locals: dict[tuple[str, str], dict[str, list[int]]] = {}
        """This holds every address that was read for each name, by file and function."""

    @property
    def has_modules(self) -> bool:
        return bool(self._modules)

    def find_modules(self, interpreter: int) -> None:
        """Read sys.modules. Call this again to see the modules that were imported since."""
        self.interpreter = interpreter or self.interpreter
        for candidate in self._candidates:
            if self.objects is None:
                with contextlib.suppress(UnreadableError):
                    self._modules_address = candidate.find_modules(interpreter)
                    self.objects = candidate
        with contextlib.suppress(UnreadableError):
            count = self._reader.length(self._modules_address)
            if count != self._module_count:
                self._modules = self._reader.entries(self._modules_address)
                self._module_count = count

    def module(self, name: str) -> int:
        """Return the address of a module, or 0 if it has not been imported."""
        return self._modules.get(name, 0)

    def globals_of(self, file: str) -> dict[str, int]:
        with contextlib.suppress(*_UNREADABLE):
            return self._globals(file)
        return {}

    def module_of(self, frame: Frame) -> int:
        """Return the address of the module whose globals a frame of the user's sees."""
        self.globals_of(frame.file)
        return self._module_of_file.get(frame.file, 0)

    def remember_locals(self, threads: Sequence[Thread]) -> None:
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
        """Look in the job's os.environ, as Linux shows only the variables that it started with."""
        with contextlib.suppress(*_UNREADABLE):
            data = self._follow(self._modules["os"], ("environ", "_data"))
            return self._reader.ascii_bytes(self._reader.entries(data, "bytes")[name])
        return None

    def shape_and_strides(
        self, frame: Frame, path: Sequence[str], local: Sequence[str], free: Sequence[str]
    ) -> Optional[tuple[list[int], list[int]]]:
        """Return the layout of the array at `path`, given the function's local and free names."""
        with contextlib.suppress(*_UNREADABLE):
            objects, name = self._reader, path[0]
            if name in local:
                seen = self._locals[frame.file, frame.function][name]
                start = objects.cell_contents(_likeliest(seen))
            elif name in free and frame.name.startswith("<"):
                start = objects.cell_contents(self._around_comprehension[frame][name].address)
            elif name in free:
                start = objects.closure(self._function(frame))[free.index(name)]
            else:
                start = self._globals(frame.file)[name]
            return shape_and_strides(objects, self._follow(start, path[1:]))
        return None

    def cell_lines(self, file: str) -> list[str]:
        """Return the code of a notebook's cell, which has no file, from IPython's line cache."""
        with contextlib.suppress(*_UNREADABLE):
            objects = self._reader
            cache = objects.entries(objects.attributes(self._modules["linecache"])["cache"])
            entry = {key.replace("\\", "/"): value for key, value in cache.items()}[file]
            lines = objects.items(objects.items(entry)[2])
            return [objects.text(line).rstrip("\r\n") for line in lines]
        return []

    @property
    def _reader(self) -> Objects:
        if self.objects is None:
            raise UnreadableError
        return self.objects

    def _follow(self, address: int, path: Sequence[str]) -> int:
        """Follow a path in which each name is an attribute or a key of a dict."""
        objects = self._reader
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
        return self._reader.attributes(self._module_of_file[file])

    def _imported_from(self, file: str) -> Iterator[int]:
        stem = file.removesuffix(".py").removesuffix("/__init__")
        for name, module in () if is_notebook_cell(file) else self._modules.items():
            if stem.endswith("/" + name.replace(".", "/")):
                with contextlib.suppress(*_UNREADABLE):
                    stated = self._reader.text(self._reader.attributes(module)["__file__"])
                    if stated.replace("\\", "/") == file:
                        yield module


def _likeliest(addresses: list[int]) -> int:
    """Return the commonest address, or the latest in a tie, as any one read can be wrong."""
    return Counter(reversed(addresses)).most_common(1)[0][0]
