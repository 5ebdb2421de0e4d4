"""Follows names to objects in another process's memory, for 64-bit CPython 3.7 to 3.14.

The job runs on meanwhile, so any read may meet freed memory. Each step checks the object's type,
and raises UnreadableError when something is off.
"""

import contextlib
import re
import struct
from collections.abc import Iterable
from typing import Callable, Optional

Read = Callable[[int, int], bytes]
"""Takes an address and a size. Raises OSError."""

_VERSION = re.compile(r"(?:cpython-3|\.cp3|python3\.?)(\d\d?)(?![\dt])")
_KNOWN_MINORS = range(7, 15)
_INTERPRETER_BYTES = 12_288
_MOST_ITEMS, _MOST_BASES = 100_000, 32
_FIRST_MODULES = 8
_SHORT_STRING_BYTES = 160
_CODECS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
# Offsets in a type object, and its flags.
_NAME, _BASIC_SIZE, _FLAGS, _BASE, _DICT, _DICT_OFFSET = 24, 32, 168, 256, 264, 288
_INLINE_VALUES, _MANAGED_DICT, _IS_A_CLASS = 1 << 2, 1 << 4, 1 << 31


class UnreadableError(Exception):
    pass


def python_minor(files: Iterable[str]) -> Optional[int]:
    """From the names of the files that a process has mapped."""
    found = [int(match[1]) for file in files if (match := _VERSION.search(file))]
    minor = max(found, key=found.count, default=None)
    return minor if minor in _KNOWN_MINORS else None


class Objects:
    def __init__(self, read: Read, minor: int) -> None:
        self._read_bytes, self._minor = read, minor
        self._type_names: dict[int, tuple[str, ...]] = {}
        self._keys: dict[int, str] = {}
        """The names of attributes are shared and long-lived, and most of the reads."""

    def is_a(self, address: int, name: str) -> bool:
        return name in self._names_of(self._word(address + 8))

    def integer(self, address: int) -> int:
        self._expect(address, "int")
        tag, low, high = struct.unpack("<qII", self._read(address + 16, 16))
        digits = tag if self._minor < 12 else -1 if tag & 3 == 2 else tag >> 3
        if digits not in (0, 1, 2):
            raise UnreadableError
        return int((0, low, low + (high << 30))[digits])

    def real(self, address: int) -> float:
        """Of a Python or NumPy scalar."""
        if self.is_a(address, "numpy.float32"):
            return float(struct.unpack("<f", self._read(address + 16, 4))[0])
        self._expect(address, "float")
        return float(struct.unpack("<d", self._read(address + 16, 8))[0])

    def length(self, address: int) -> int:
        if self.is_a(address, "range"):
            return self.integer(self._word(address + 40))
        if self.is_a(address, "numpy.ndarray"):
            return self.array_layout(address)[0][0]
        if not any(self.is_a(address, kind) for kind in ("list", "tuple", "dict")):
            raise UnreadableError
        return self._word(address + 16)

    def item(self, address: int, index: int) -> int:
        """Of a list or a tuple, however long."""
        size = self.length(address)
        if not -size <= index < size:
            raise UnreadableError
        if self.is_a(address, "list"):
            return self._word(self._word(address + 24) + 8 * (index % size))
        return self.items(address)[index]

    def range_start_and_step(self, address: int) -> tuple[int, int]:
        self._expect(address, "range")
        start, _, step = self._words(address + 16, 3)
        return self.integer(start), self.integer(step)

    def referents(self, address: int) -> list[int]:
        """What the weak references in a set point to."""
        self._expect(address, "set")
        mask, table = self._words(address + 32, 2)
        members = filter(None, self._words(table, 2 * (mask + 1))[::2])
        kinds = ("weakref", "weakref.ReferenceType")
        return [self._word(m + 16) for m in members if any(self.is_a(m, kind) for kind in kinds)]

    def class_name(self, address: int) -> str:
        return self._names_of(self._word(address + 8))[0]

    def text(self, address: int) -> str:
        found = self._string(address)
        if found is None:
            raise UnreadableError
        return found[0]

    def items(self, address: int) -> list[int]:
        """Of a list or a tuple."""
        if self.is_a(address, "list"):
            return self._words(self._word(address + 24), self._word(address + 16))
        self._expect(address, "tuple")
        return self._words(address + (32 if self._minor >= 14 else 24), self._word(address + 16))

    def ascii_bytes(self, address: int) -> str:
        self._expect(address, "bytes")
        return self._read(address + 32, self._word(address + 16)).decode("ascii", errors="replace")

    def entries(
        self, address: int, key_type: str = "str", most: int = _MOST_ITEMS
    ) -> dict[str, int]:
        """Those of a dict whose keys are of that type, which is "str" or "bytes"."""
        self._expect(address, "dict")
        keys, values = self._words(address + 32, 2)
        values = values and values + (8 if self._minor >= 13 else 0)
        return self._table(keys, values, key_type, most)

    def attributes(self, address: int) -> dict[str, int]:
        kind = self._word(address + 8)
        flags = self._word(kind + _FLAGS)
        if flags & _IS_A_CLASS:
            return self.entries(self._word(address + _DICT))
        if self._minor < 11 or not flags & _MANAGED_DICT:
            return self.entries(self._word(address + self._word(kind + _DICT_OFFSET)))
        own, shared_keys = self._word(address - 24), kind + (872 if self._minor == 11 else 880)
        if self._minor == 11 and not own:
            return self._table(self._word(shared_keys), self._word(address - 32))
        if self._minor == 12 and own & 1:
            return self._table(self._word(shared_keys), own + 1)
        if flags & _INLINE_VALUES and not own:
            values = address + self._word(kind + _BASIC_SIZE) + 8
            return self._table(self._word(shared_keys), values)
        return self.entries(own)

    def closure(self, function: int) -> list[int]:
        self._expect(function, "function")
        cells = self.items(self._word(function + (72 if self._minor >= 10 else 48)))
        return [self.cell_contents(cell) for cell in cells]

    def cell_contents(self, address: int) -> int:
        return self._word(address + 16) if self.is_a(address, "cell") else address

    def array_layout(self, address: int) -> tuple[list[int], list[int]]:
        """A NumPy array's shape and strides. Its data is never read."""
        self._expect(address, "numpy.ndarray")
        rank, shape, strides = struct.unpack("<i4xQQ", self._read(address + 24, 24))
        if not 0 < rank <= 64:
            raise UnreadableError
        signed = f"<{rank}q"
        return (
            list(struct.unpack(signed, self._read(shape, 8 * rank))),
            list(struct.unpack(signed, self._read(strides, 8 * rank))),
        )

    def modules(self, address: int) -> int:
        """sys.modules, from the interpreter's state. Each release keeps it in another field."""
        for start in range(address, address + _INTERPRETER_BYTES, 512):
            for word in self._words(start, 64):
                with contextlib.suppress(UnreadableError):
                    if {"sys", "builtins"} <= self.entries(word, most=_FIRST_MODULES).keys():
                        return word
        raise UnreadableError

    def _table(
        self, keys: int, separate_values: int, key_type: str = "str", most: int = _MOST_ITEMS
    ) -> dict[str, int]:
        if self._minor >= 11:
            index_bytes, kind, count = struct.unpack("<9xBB13xq", self._read(keys, 32))
            start, width = keys + 32 + (1 << min(index_bytes, 32)), 2 if kind else 3
        else:
            size, count = struct.unpack("<8xq16xq", self._read(keys, 40))
            start, width = keys + 40 + size * (1 if size < 256 else 2 if size < 65536 else 4), 3
        if count > _MOST_ITEMS:
            raise UnreadableError
        count = min(count, most)
        words = self._words(start, count * width)
        values = (
            self._words(separate_values, count) if separate_values else words[width - 1 :: width]
        )
        pairs = zip(words[width - 2 :: width], values)
        if key_type == "bytes":
            return {
                self.ascii_bytes(k): value for k, value in pairs if value and self.is_a(k, "bytes")
            }
        return {name: value for key, value in pairs if value and (name := self._key(key))}

    def _key(self, address: int) -> str:
        """Empty unless it is a string."""
        if address not in self._keys:
            text, is_interned = self._string(address) or ("", False)
            if not is_interned:
                return text
            self._keys[address] = text
        return self._keys[address]

    def _string(self, address: int) -> Optional[tuple[str, bool]]:
        """Its text and whether it is interned. Most take one read, as a job has thousands."""
        head = self._read(address, max(16, min(_SHORT_STRING_BYTES, 4096 - address % 4096)))
        if "str" not in self._names_of(int.from_bytes(head[8:16], "little")):
            return None
        head = head if len(head) >= 36 else self._read(address, 36)
        length, _, state = struct.unpack_from("<qqI", head, 16)
        width, is_ascii = (state >> 2) & 7, state & 64
        if width not in _CODECS or not state & 32 or length < 0:
            raise UnreadableError
        start = (40 if is_ascii else 56) if self._minor >= 12 else (48 if is_ascii else 72)
        end = start + length * width
        data = head[start:end] if end <= len(head) else self._read(address + start, end - start)
        return data.decode(_CODECS[width], "replace"), bool(state & 3)

    def _names_of(self, kind: int) -> tuple[str, ...]:
        """Those of a type and of its bases."""
        if kind not in self._type_names:
            names, each = [self._read_type_name(kind)], kind
            while len(names) < _MOST_BASES and (each := self._word(each + _BASE)):
                names.append(self._read_type_name(each))
            self._type_names[kind] = tuple(names)
        return self._type_names[kind]

    def _read_type_name(self, kind: int) -> str:
        start = self._word(kind + _NAME)
        # The name may end just before a page that is not mapped.
        name = self._read(start, min(16, 4096 - start % 4096))
        name += b"" if b"\0" in name else self._read(start + len(name), 48)
        return name.partition(b"\0")[0].decode("latin-1")

    def _expect(self, address: int, name: str) -> None:
        if not self.is_a(address, name):
            raise UnreadableError

    def _word(self, address: int) -> int:
        return int.from_bytes(self._read(address, 8), "little")

    def _words(self, address: int, count: int) -> list[int]:
        return memoryview(self._read(address, 8 * count)).cast("Q").tolist()

    def _read(self, address: int, size: int) -> bytes:
        if not (4096 <= address < 1 << 56 and 0 <= size <= 24 * _MOST_ITEMS):
            raise UnreadableError
        try:
            data = self._read_bytes(address, size)
        except OSError as error:
            raise UnreadableError from error
        if len(data) != size:
            raise UnreadableError
        return data
