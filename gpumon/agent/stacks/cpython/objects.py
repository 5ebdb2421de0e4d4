"""This module reads Python objects from another process's memory.

The job keeps running, so any read may meet freed memory. Each read therefore checks the object's
type first, and raises UnreadableError when something is wrong.
"""

import contextlib
import struct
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


class UnreadableError(Exception):
    pass


class Objects:
    """Objects are passed and returned as addresses. `read(address, size)` may raise OSError."""

    def __init__(self, read: Callable[[int, int], bytes], layout: Layout) -> None:
        self._read_bytes, self._layout = read, layout
        self._type_names: dict[int, tuple[str, ...]] = {}
        self._interned: dict[int, str] = {}
        """Attribute names are cached, as they live long and would make up most of the reads."""

    def find_modules(self, interpreter: int) -> int:
        """Return sys.modules, or raise UnreadableError if the process has another layout."""
        # Each release keeps it in another field. sys and builtins are among its first entries.
        for start in range(interpreter, interpreter + _MODULES_SEARCH_BYTES, 512):
            for word in self._words(start, 64):
                with contextlib.suppress(UnreadableError, LookupError):
                    first = self.entries(word, limit=8)
                    version = self.integer(self.attributes(first["sys"])["hexversion"])
                    major, minor = divmod(version >> 16, 256)
                    if "builtins" in first and (major, minor) == (3, self._layout.minor):
                        return word
        raise UnreadableError

    def is_a(self, address: int, name: str) -> bool:
        return name in self._class_names(self._field(address, Field.OB_TYPE))

    def class_name(self, address: int) -> str:
        return self._class_names(self._field(address, Field.OB_TYPE))[0]

    def integer(self, address: int) -> int:
        """Return an int of at most two 30-bit digits. A negative one is unreadable."""
        self._expect(address, "int")
        digits, low, high = self._unpack("<qII", address, Field.OB_SIZE)
        if self._layout.minor >= 12:  # The size shares a word with the sign.
            digits = -1 if digits & 3 == 2 else digits >> 3
        if digits not in (0, 1, 2):
            raise UnreadableError
        return int((0, low, low + (high << 30))[digits])

    def real(self, address: int) -> float:
        """Return the value of a Python float or a NumPy scalar."""
        if self.is_a(address, "numpy.float32"):
            return float(self._unpack("<f", address, Field.OB_FVAL)[0])
        self._expect(address, "float")
        return float(self._unpack("<d", address, Field.OB_FVAL)[0])

    def text(self, address: int) -> str:
        found = self._string(address)
        if found is None:
            raise UnreadableError
        return found[0]

    def ascii_bytes(self, address: int) -> str:
        self._expect(address, "bytes")
        start = address + self._layout.header + Field.OB_SVAL
        return self._read(start, self._field(address, Field.OB_SIZE)).decode("ascii", "replace")

    def length(self, address: int) -> int:
        if self.is_a(address, "range"):
            return self.integer(self._field(address, Field.RANGE_LENGTH))
        if self.is_a(address, "numpy.ndarray"):
            return self.shape_and_strides(address)[0][0]
        self._expect(address, "list", "tuple", "dict")
        return self._field(address, Field.OB_SIZE)

    def items(self, address: int) -> list[int]:
        return self._words(self._first_item(address), self.length(address))

    def item(self, address: int, index: int) -> int:
        size = self.length(address)
        if not -size <= index < size:
            raise UnreadableError
        return self._word(self._first_item(address) + 8 * (index % size))

    def range_start_and_step(self, address: int) -> tuple[int, int]:
        self._expect(address, "range")
        start = self._field(address, Field.RANGE_START)
        step = self._field(address, Field.RANGE_STEP)
        return self.integer(start), self.integer(step)

    def referents(self, address: int) -> list[int]:
        """Return the objects that the weak references in a set point to."""
        self._expect(address, "set")
        mask, table = self._unpack("<QQ", address, Field.MASK)
        return [
            self._field(member, Field.WR_OBJECT)
            for member in filter(None, self._words(table, 2 * (mask + 1))[::2])
            if self.is_a(member, "weakref") or self.is_a(member, "weakref.ReferenceType")
        ]

    def entries(
        self, address: int, key_type: str = "str", limit: int = _MAX_ITEMS
    ) -> dict[str, int]:
        """Return the entries of a dict whose keys have this type, which is "str" or "bytes"."""
        self._expect(address, "dict")
        keys, values = self._unpack("<QQ", address, Field.MA_KEYS)
        return self._table(keys, values, key_type, limit)

    def attributes(self, address: int) -> dict[str, int]:
        """Return the `__dict__` of an instance, a class or a module."""
        layout, kind = self._layout, self._field(address, Field.OB_TYPE)
        flags = self._field(kind, Field.TP_FLAGS)
        if flags & _TYPE_SUBCLASS:
            return self.entries(self._field(address, Field.TP_DICT))
        if not (layout.managed_dict and flags & _MANAGED_DICT):
            return self.entries(self._word(address + self._field(kind, Field.TP_DICTOFFSET)))
        # Until its dict is asked for, an instance has only values, and its class has the keys.
        own_dict = self._word(address + layout.managed_dict)
        if layout.minor == 11 and not own_dict:
            values = self._word(address + layout.managed_dict - 8)
        elif layout.minor == 12 and own_dict & 1:
            values = own_dict + 1
        elif flags & _INLINE_VALUES and not own_dict:
            values = address + self._field(kind, Field.TP_BASICSIZE)
        else:
            return self.entries(own_dict)
        return self._table(self._word(kind + layout.cached_keys), values)

    def closure(self, function: int) -> list[int]:
        self._expect(function, "function")
        cells = self.items(self._word(function + self._layout.closure))
        return list(map(self.cell_contents, cells))

    def cell_contents(self, address: int) -> int:
        """Return what a closure's cell holds. Any other object is returned as it is."""
        return self._field(address, Field.OB_REF) if self.is_a(address, "cell") else address

    def shape_and_strides(self, address: int) -> tuple[list[int], list[int]]:
        """Return the layout of a NumPy array. Its data is never read."""
        self._expect(address, "numpy.ndarray")
        rank, shape, strides = self._unpack("<i4xQQ", address, Field.ARRAY_RANK)
        if not 0 < rank <= 64:  # NumPy allows no more.
            raise UnreadableError
        return (
            list(struct.unpack(f"<{rank}q", self._read(shape, 8 * rank))),
            list(struct.unpack(f"<{rank}q", self._read(strides, 8 * rank))),
        )

    def _first_item(self, address: int) -> int:
        if self.is_a(address, "list"):
            return self._field(address, Field.OB_ITEM)
        self._expect(address, "tuple")
        return address + self._layout.tuple_items

    def _table(
        self, keys: int, split_values: int, key_type: str = "str", limit: int = _MAX_ITEMS
    ) -> dict[str, int]:
        """Read a PyDictKeysObject. Each entry is a key and a value, after a hash if it has one."""
        if self._layout.minor >= 11:
            log2_index_bytes, lacks_hashes, count = struct.unpack("<9xBB13xq", self._read(keys, 32))
            start, width = keys + 32 + (1 << min(log2_index_bytes, 32)), 2 if lacks_hashes else 3
        else:
            size, count = struct.unpack("<8xq16xq", self._read(keys, 40))
            start, width = keys + 40 + size * (1 if size < 256 else 2 if size < 65536 else 4), 3
        if count > _MAX_ITEMS:
            raise UnreadableError
        count = min(count, limit)
        words = self._words(start, count * width)
        values = words[width - 1 :: width]
        if split_values:
            values = self._words(split_values + self._layout.dict_values, count)
        pairs = [(key, value) for key, value in zip(words[width - 2 :: width], values) if value]
        if key_type == "bytes":
            return {self.ascii_bytes(key): value for key, value in pairs if self.is_a(key, "bytes")}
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
        layout = self._layout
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
        if width not in _CODECS or not is_compact or length < 0:
            raise UnreadableError
        start = layout.ascii_data if is_ascii else layout.compact_data
        end = start + length * width
        data = head[start:end] if end <= len(head) else self._read(address + start, end - start)
        return data.decode(_CODECS[width], "replace"), bool(state & 3)

    def _class_names(self, kind: int) -> tuple[str, ...]:
        """Return the names of a class and its bases."""
        if kind not in self._type_names:
            names, base = [self._read_class_name(kind)], self._field(kind, Field.TP_BASE)
            while base and len(names) < _MAX_BASES:
                names.append(self._read_class_name(base))
                base = self._field(base, Field.TP_BASE)
            self._type_names[kind] = tuple(names)
        return self._type_names[kind]

    def _read_class_name(self, kind: int) -> str:
        start = self._field(kind, Field.TP_NAME)
        # The name may end just before a page that is not mapped.
        name = self._read(start, min(16, _PAGE_BYTES - start % _PAGE_BYTES))
        if b"\0" not in name:
            name += self._read(start + len(name), 48)
        return name.partition(b"\0")[0].decode("latin-1")

    def _expect(self, address: int, *names: str) -> None:
        if not any(self.is_a(address, name) for name in names):
            raise UnreadableError

    def _field(self, address: int, offset: int) -> int:
        return self._word(address + self._layout.header + offset)

    def _unpack(self, form: str, address: int, offset: int) -> tuple[Any, ...]:
        start = address + self._layout.header + offset
        return struct.unpack(form, self._read(start, struct.calcsize(form)))

    def _word(self, address: int) -> int:
        return int.from_bytes(self._read(address, 8), "little")

    def _words(self, address: int, count: int) -> list[int]:
        return memoryview(self._read(address, 8 * count)).cast("Q").tolist()

    def _read(self, address: int, size: int) -> bytes:
        if not (_PAGE_BYTES <= address < 1 << 56 and 0 <= size <= 24 * _MAX_ITEMS):
            raise UnreadableError
        try:
            data = self._read_bytes(address, size)
        except OSError as error:
            raise UnreadableError from error
        if len(data) != size:
            raise UnreadableError
        return data
