"""This module reads Python objects from another process's memory.

The job keeps running, so any read may meet freed memory. Each read therefore checks the object's
type first, and raises UnreadableError when something is wrong.
"""

import contextlib
import struct
from datetime import datetime
from typing import Any, Callable, Optional

from gpumon.agent.stacks.cpython.layouts import Field, Layout

_MODULES_SEARCH_BYTES = 12_288
"""Every version in the table points to sys.modules from this much of the interpreter's state."""
_MAX_ITEMS, _MAX_BASES = 100_000, 32
"""These heuristic limits keep a garbled size or pointer from causing endless reads."""
_SHORT_STRING_BYTES = 160
"""One read of this size holds a string's header and any usual name."""
_PAGE_BYTES = 4096
_CODECS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
_INLINE_VALUES, _MANAGED_DICT, _TYPE_SUBCLASS = 1 << 2, 1 << 4, 1 << 31  # Py_TPFLAGS_*
_HOLDS_AN_OBJECT = 16  # T_OBJECT_EX


class UnreadableError(Exception):
    pass


class Objects:
    """Objects are passed and returned as addresses. `read(address, size)` may raise OSError."""

    def __init__(self, read: Callable[[int, int], bytes], layout: Layout) -> None:
        self._read_bytes, self.layout = read, layout
        self._type_names: dict[int, tuple[str, ...]] = {}
        self._interned: dict[int, str] = {}
        """Attribute names are cached, as they live long and would make up most of the reads."""

    def find_modules(self, interpreter: int) -> int:
        """Return sys.modules, or raise UnreadableError if the process has another layout."""
        # Each release keeps it in another field. sys and builtins are among its first entries.
        for start in range(interpreter, interpreter + _MODULES_SEARCH_BYTES, 512):
            for word in self.words(start, 64):
                with contextlib.suppress(UnreadableError, LookupError):
                    first = self.entries(word, limit=8)
                    version = self.integer(self.attributes(first["sys"])["hexversion"])
                    major, minor = divmod(version >> 16, 256)
                    if "builtins" in first and (major, minor) == (3, self.layout.minor):
                        return word
        raise UnreadableError

    def is_a(self, address: int, name: str) -> bool:
        return name in self._class_names(self.field(address, Field.OB_TYPE))

    def is_referenced(self, address: int) -> bool:
        """Return False for an object that is being freed, or has been, though it looks whole."""
        is_free_threaded = self.layout.header > 16  # Its count is split, and is not read.
        return is_free_threaded or bool(self.word(address) & 0xFFFFFFFF)

    def class_name(self, address: int) -> str:
        return self.name_of_class(self.field(address, Field.OB_TYPE))

    def name_of_class(self, kind: int) -> str:
        return self._class_names(kind)[0]

    def integer(self, address: int) -> int:
        """Return an int of at most two 30-bit digits."""
        self.expect(address, "int")
        digits, low, high = self.unpack("<qII", address, Field.OB_SIZE)
        if self.layout.minor >= 12:  # The size shares a word with the sign.
            digits = (digits >> 3) * (1 - (digits & 3))
        if abs(digits) > 2:
            raise UnreadableError
        return int((0, low, low + (high << 30))[abs(digits)]) * (-1 if digits < 0 else 1)

    def real(self, address: int) -> float:
        """Return the value of a Python float or a NumPy scalar."""
        if self.is_a(address, "numpy.float32"):
            return float(self.unpack("<f", address, Field.OB_FVAL)[0])
        self.expect(address, "float", "numpy.float64")
        return float(self.unpack("<d", address, Field.OB_FVAL)[0])

    def text(self, address: int) -> str:
        found = self._string(address)
        if found is None:
            raise UnreadableError
        return found[0]

    def date_and_time(self, address: int) -> datetime:
        """Return a `datetime` without its time zone."""
        self.expect(address, "datetime.datetime")
        *fields, microseconds = self.unpack(">H5B3s", address, Field.DATE_AND_TIME)
        try:
            return datetime(*fields).replace(microsecond=int.from_bytes(microseconds, "big"))
        except ValueError as error:
            raise UnreadableError from error

    def raw_bytes(self, address: int) -> bytes:
        self.expect(address, "bytes")
        start = address + self.layout.header + Field.OB_SVAL
        return self._read(start, self.field(address, Field.OB_SIZE))

    def ascii_bytes(self, address: int) -> str:
        return self.raw_bytes(address).decode("ascii", "replace")

    def length(self, address: int) -> int:
        """Return the length of a built-in container."""
        if self.is_a(address, "range"):
            return self.integer(self.field(address, Field.RANGE_LENGTH))
        if self.is_a(address, "set"):
            return self.field(address, Field.USED)
        self.expect(address, "list", "tuple", "dict", "str", "bytes", "collections.deque")
        return self.field(address, Field.OB_SIZE)

    def items(self, address: int, start: int = 0) -> list[int]:
        count = max(0, self.length(address) - start)
        return self.words(self._first_item(address) + 8 * start, count) if count else []

    def item(self, address: int, index: int) -> int:
        size = self.length(address)
        if not -size <= index < size:
            raise UnreadableError
        return self.word(self._first_item(address) + 8 * (index % size))

    def range_start_and_step(self, address: int) -> tuple[int, int]:
        self.expect(address, "range")
        start = self.field(address, Field.RANGE_START)
        step = self.field(address, Field.RANGE_STEP)
        return self.integer(start), self.integer(step)

    def entries(
        self, address: int, key_type: str = "str", limit: int = _MAX_ITEMS
    ) -> dict[str, int]:
        """Return the entries of a dict whose keys have this type, which is "str" or "bytes"."""
        self.expect(address, "dict")
        keys, values = self.unpack("<QQ", address, Field.MA_KEYS)
        pairs = self._table(keys, values, limit)
        if key_type == "bytes":
            return {self.ascii_bytes(key): value for key, value in pairs if self.is_a(key, "bytes")}
        return self._by_name(pairs)

    def values(self, address: int) -> list[int]:
        """Return the values of a dict, whatever its keys are."""
        return [value for _, value in self._pairs(address)]

    def keys(self, address: int) -> list[int]:
        return [key for key, _ in self._pairs(address)]

    def _pairs(self, address: int) -> list[tuple[int, int]]:
        self.expect(address, "dict")
        return self._table(*self.unpack("<QQ", address, Field.MA_KEYS))

    def attributes(self, address: int) -> dict[str, int]:
        """Return the `__dict__` of an instance, a class or a module."""
        layout, kind = self.layout, self.field(address, Field.OB_TYPE)
        flags = self.field(kind, Field.TP_FLAGS)
        if flags & _TYPE_SUBCLASS:
            return self.entries(self.field(address, Field.TP_DICT))
        if not (layout.managed_dict and flags & _MANAGED_DICT):
            return self.entries(self.word(address + self.field(kind, Field.TP_DICTOFFSET)))
        # Until its dict is asked for, an instance has only values, and its class has the keys.
        own_dict = self.word(address + layout.managed_dict)
        if layout.minor == 11 and not own_dict:
            values = self.word(address + layout.managed_dict - 8)
        elif layout.minor == 12 and own_dict & 1:
            values = own_dict + 1
        elif flags & _INLINE_VALUES and not own_dict:
            values = address + self.field(kind, Field.TP_BASICSIZE)
        else:
            return self.entries(own_dict)
        return self._by_name(self._table(self.word(kind + layout.cached_keys), values))

    def closure(self, function: int) -> list[int]:
        self.expect(function, "function")
        cells = self.items(self.word(function + self.layout.closure))
        return list(map(self.cell_contents, cells))

    def cell_contents(self, address: int) -> int:
        """Return what a closure's cell holds. Any other object is returned as it is."""
        return self.field(address, Field.OB_REF) if self.is_a(address, "cell") else address

    def classes(self, address: int) -> list[int]:
        """Return an object's class and its bases, in the order in which methods are sought."""
        return self.items(self.field(self.field(address, Field.OB_TYPE), Field.TP_MRO))

    def slot(self, address: int, descriptor: int) -> int:
        """Return what an object holds in one of its class's `__slots__`."""
        self.expect(descriptor, "member_descriptor")
        definition = self.field(descriptor, Field.D_MEMBER)
        kind, offset = struct.unpack("<8xi4xq", self._read(definition, 24))
        if kind != _HOLDS_AN_OBJECT:
            raise UnreadableError
        return self.word(address + offset)

    def _first_item(self, address: int) -> int:
        if self.is_a(address, "list"):
            return self.field(address, Field.OB_ITEM)
        self.expect(address, "tuple")
        return address + self.layout.tuple_items

    def _table(
        self, keys: int, split_values: int, limit: int = _MAX_ITEMS
    ) -> list[tuple[int, int]]:
        """Read a PyDictKeysObject. Each entry is a key and a value, after a hash if it has one."""
        if self.layout.minor >= 11:
            log2_index_bytes, lacks_hashes, count = struct.unpack("<9xBB13xq", self._read(keys, 32))
            start, width = keys + 32 + (1 << min(log2_index_bytes, 32)), 2 if lacks_hashes else 3
        else:
            size, count = struct.unpack("<8xq16xq", self._read(keys, 40))
            start, width = keys + 40 + size * (1 if size < 256 else 2 if size < 65536 else 4), 3
        if count > _MAX_ITEMS:
            raise UnreadableError
        count = min(count, limit)
        words = self.words(start, count * width)
        values = words[width - 1 :: width]
        if split_values:
            values = self.words(split_values + self.layout.dict_values, count)
        return [(key, value) for key, value in zip(words[width - 2 :: width], values) if value]

    def _by_name(self, pairs: list[tuple[int, int]]) -> dict[str, int]:
        named = {self._key(key): value for key, value in pairs}
        named.pop("", None)
        return named

    def _key(self, address: int) -> str:
        """Return the text of a key, or "" if the key is not a string."""
        if address not in self._interned:
            text, is_interned = self._string(address) or ("", False)
            if not is_interned:
                return text
            self._interned[address] = text
        return self._interned[address]

    def _string(self, address: int) -> Optional[tuple[str, bool]]:
        """Return a string's text and whether it is interned, in one read where that is possible."""
        layout = self.layout
        size = min(_SHORT_STRING_BYTES, _PAGE_BYTES - address % _PAGE_BYTES)
        head = self._read(address, max(layout.header, size))
        (kind,) = struct.unpack_from("<Q", head, layout.header + Field.OB_TYPE)
        if "str" not in self._class_names(kind):
            return None
        if len(head) < layout.ascii_data:
            head = self._read(address, layout.ascii_data)
        (length,) = struct.unpack_from("<q", head, layout.header + Field.LENGTH)
        (state,) = struct.unpack_from("<I", head, layout.header + Field.STATE)
        bits = state >> layout.kind_bit
        width, is_compact, is_ascii = bits & 7, bits & 8, bits & 16
        if width not in _CODECS or length < 0:
            raise UnreadableError
        if not is_compact:  # A subclass, such as an enum of strings, points to its text.
            data = self._read(self.word(address + layout.compact_data), length * width)
            return data.decode(_CODECS[width], "replace"), False
        start = layout.ascii_data if is_ascii else layout.compact_data
        end = start + length * width
        data = head[start:end] if end <= len(head) else self._read(address + start, end - start)
        return data.decode(_CODECS[width], "replace"), bool(state & 3)

    def _class_names(self, kind: int) -> tuple[str, ...]:
        """Return the names of a class and its bases."""
        if kind not in self._type_names:
            names, base = [self._read_class_name(kind)], self.field(kind, Field.TP_BASE)
            while base and len(names) < _MAX_BASES:
                names.append(self._read_class_name(base))
                base = self.field(base, Field.TP_BASE)
            self._type_names[kind] = tuple(names)
        return self._type_names[kind]

    def _read_class_name(self, kind: int) -> str:
        start = self.field(kind, Field.TP_NAME)
        # The name may end just before a page that is not mapped.
        name = self._read(start, min(16, _PAGE_BYTES - start % _PAGE_BYTES))
        if b"\0" not in name:
            name += self._read(start + len(name), 48)
        return name.partition(b"\0")[0].decode("latin-1")

    def expect(self, address: int, *names: str) -> None:
        if not any(self.is_a(address, name) for name in names):
            raise UnreadableError

    def field(self, address: int, offset: int) -> int:
        """Return the word at an offset from the end of an object's header."""
        return self.word(address + self.layout.header + offset)

    def unpack(self, form: str, address: int, offset: int) -> tuple[Any, ...]:
        start = address + self.layout.header + offset
        return struct.unpack(form, self._read(start, struct.calcsize(form)))

    def word(self, address: int) -> int:
        return int.from_bytes(self._read(address, 8), "little")

    def words(self, address: int, count: int) -> list[int]:
        return memoryview(self._read(address, 8 * count)).cast("Q").tolist()

    def _read(self, address: int, size: int) -> bytes:
        if not (_PAGE_BYTES <= address < 1 << 56 and 0 <= size <= 24 * _MAX_ITEMS):
            raise UnreadableError
        try:
            data = self._read_bytes(address, size)
        except (OSError, ValueError) as error:  # Another thread may have closed the memory.
            raise UnreadableError from error
        if len(data) != size:
            raise UnreadableError
        return data
