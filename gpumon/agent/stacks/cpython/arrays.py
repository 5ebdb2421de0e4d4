"""This module reads the shapes of arrays, tensors and tables, and single items of arrays."""

import contextlib
import math

from gpumon.agent.stacks.cpython.objects import Objects, UnreadableError

TENSOR_CLASSES = ("torch._C.TensorBase", "torch._C._TensorBase")
_ARRAY_DATA, _ARRAY_RANK, _ARRAY_TYPE, _TYPE_KIND, _TYPE_CODE = 0, 8, 40, 8, 9
"""NumPy's C interface fixes these offsets from the end of an object's header."""
_MAX_ARRAY_RANK = 64
_MAX_INLINE_RANK = 5
"""A tensor has room for this many sizes and strides. Its offset and its item count follow."""
_TENSOR_WORDS, _MANAGER_WORDS = 28, 8
"""The sizes of a tensor and the axes of a table lie within this many words of their owners."""


def shape_and_strides(objects: Objects, array: int) -> tuple[list[int], list[int]]:
    """Return the layout of a NumPy array."""
    objects.expect(array, "numpy.ndarray")
    rank, shape, strides = objects.unpack("<i4xQQ", array, _ARRAY_RANK)
    if not 0 < rank <= _MAX_ARRAY_RANK:
        raise UnreadableError
    signed = [(word ^ 1 << 63) - (1 << 63) for word in objects.words(strides, rank)]
    return objects.words(shape, rank), signed


def integer_in(objects: Objects, array: int, index: int) -> int:
    """Return one item of a flat array of 64-bit integers, such as the last of some running sums."""
    shape, strides = shape_and_strides(objects, array)
    (kind,) = objects.unpack("c", objects.field(array, _ARRAY_TYPE), _TYPE_KIND)
    if kind != b"i" or strides != [8] or not -shape[0] <= index < shape[0]:
        raise UnreadableError
    return objects.word(objects.field(array, _ARRAY_DATA) + 8 * (index % shape[0]))


def real_in(objects: Objects, address: int) -> float:
    """Return a float, or the one in an array with no axes, as `loss.numpy()` gives."""
    if not objects.is_a(address, "numpy.ndarray"):
        return objects.real(address)
    data, rank = objects.unpack("<Qi", address, _ARRAY_DATA)
    (code,) = objects.unpack("c", objects.field(address, _ARRAY_TYPE), _TYPE_CODE)
    if rank or code not in b"fd":
        raise UnreadableError
    # NumPy and `struct` have the same codes for these two types.
    return float(objects.unpack(f"<{code.decode()}", data, -objects.layout.header)[0])


def shape_of(objects: Objects, address: int) -> list[int]:
    """Return the shape of an array or a tensor.

    Where a tensor keeps its sizes depends on the release and the compiler. So they are sought, and
    are trusted only if their product is the tensor's count of items.
    """
    if objects.is_a(address, "numpy.ndarray"):
        return shape_and_strides(objects, address)[0]
    objects.expect(address, *TENSOR_CLASSES)
    # In some releases, a flag comes before the pointer to the C++ tensor.
    for pointer in objects.unpack("<QQ", address, 0):
        with contextlib.suppress(UnreadableError):
            words = objects.words(pointer, _TENSOR_WORDS)
            for at, items in enumerate(words[2 * _MAX_INLINE_RANK + 2 :]):
                rank = words[at]
                sizes = words[at + 1 : at + 1 + rank]
                if 0 < rank <= _MAX_INLINE_RANK and 0 < items == math.prod(sizes):
                    return sizes
    raise UnreadableError


def index_of(objects: Objects, table: int) -> int:
    """Return the index of a DataFrame or a Series, which is the last of its manager's axes."""
    manager = objects.attributes(table)["_mgr"]
    for axes in objects.unpack(f"<{_MANAGER_WORDS}Q", manager, 0):
        with contextlib.suppress(UnreadableError):
            if objects.is_a(objects.item(axes, -1), "Index"):
                return objects.item(axes, -1)
    raise UnreadableError
