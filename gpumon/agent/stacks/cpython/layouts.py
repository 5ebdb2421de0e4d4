"""This table says where 64-bit CPython keeps the fields of its objects, in bytes.

To add a version, compile `tests/rig/cpython_offsets.c` against its headers, copy the numbers into
a new row of each table, and list the version in `tests/agent/test_cpython.py`.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Optional

_MINOR_IN_A_FILE_NAME = re.compile(r"(?:cpython-3|\.cp3|python3\.?)(\d\d?)(?!\d)")


class Layout(NamedTuple):
    """These numbers differ between versions and builds. One that a version lacks is 0."""

    minor: int
    header: int  # sizeof(PyObject)
    tuple_items: int  # PyTupleObject.ob_item
    closure: int  # PyFunctionObject.func_closure
    ascii_data: int  # sizeof(PyASCIIObject)
    compact_data: int  # sizeof(PyCompactUnicodeObject)
    kind_bit: int  # The lowest bit of PyASCIIObject.state.kind
    cached_keys: int  # PyHeapTypeObject.ht_cached_keys
    dict_values: int  # PyDictValues.values
    managed_dict: int  # MANAGED_DICT_OFFSET


LAYOUTS = {
    "3.7": Layout(7, 16, 24, 48, 48, 72, 2, 0, 0, 0),
    "3.8": Layout(8, 16, 24, 48, 48, 72, 2, 0, 0, 0),
    "3.9": Layout(9, 16, 24, 48, 48, 72, 2, 0, 0, 0),
    "3.10": Layout(10, 16, 24, 72, 48, 72, 2, 0, 0, 0),
    "3.11": Layout(11, 16, 24, 72, 48, 72, 2, 872, 0, -24),
    "3.12": Layout(12, 16, 24, 72, 40, 56, 2, 880, 0, -24),
    "3.13": Layout(13, 16, 24, 72, 40, 56, 2, 880, 8, -24),
    "3.14": Layout(14, 16, 32, 72, 40, 56, 2, 880, 8, -24),
    "3.15": Layout(15, 16, 32, 72, 40, 56, 2, 888, 8, -24),
    # Free-threaded builds
    "3.13t": Layout(13, 32, 40, 88, 56, 72, 2, 896, 8, -8),
    "3.14t": Layout(14, 32, 48, 88, 56, 72, 8, 896, 8, -8),
    "3.15t": Layout(15, 32, 48, 88, 56, 72, 8, 904, 8, -8),
}


class FrameLayout(NamedTuple):
    """These lead to a thread's frames. They are the same in both builds of a version.

    Those in a generator, a code object or a function count from the end of its header.
    """

    threads: int  # PyInterpreterState.threads.head
    thread_id: int  # PyThreadState.thread_id
    frame: int  # PyThreadState.current_frame, or the cframe that holds it
    in_cframe: Optional[int]  # _PyCFrame.current_frame
    previous: int  # A frame's caller
    code: int  # A frame's code
    slots: int  # A frame's variables, which its stack of values follows
    generator_frame: int  # PyGenObject.gi_iframe, or gi_frame, which points to it
    cleared: int  # FRAME_CLEARED
    stack_size: int  # PyCodeObject.co_stacksize
    first_line: int  # PyCodeObject.co_firstlineno
    names: int  # PyCodeObject.co_localsplusnames, or co_varnames
    file: int  # PyCodeObject.co_filename, which co_name follows
    function_code: int  # PyFunctionObject.func_code
    function_globals: int  # PyFunctionObject.func_globals
    instruction: int  # A frame's instr_ptr, prev_instr or f_lasti
    line_table: int  # PyCodeObject.co_linetable, or co_lnotab


FRAME_LAYOUTS = {
    7: FrameLayout(8, 176, 24, None, 24, 32, 360, 0, 0, 12, 20, 48, 80, 0, 8, 104, 96),
    8: FrameLayout(8, 176, 24, None, 24, 32, 360, 0, 0, 16, 24, 56, 88, 0, 8, 104, 104),
    9: FrameLayout(8, 176, 24, None, 24, 32, 360, 0, 0, 16, 24, 56, 88, 0, 8, 104, 104),
    10: FrameLayout(8, 176, 24, None, 24, 32, 352, 0, 0, 16, 24, 56, 88, 32, 0, 96, 104),
    11: FrameLayout(16, 152, 56, 8, 48, 32, 72, 64, 4, 52, 56, 80, 96, 32, 0, 56, 120),
    12: FrameLayout(72, 136, 56, 0, 8, 0, 72, 56, 4, 48, 52, 80, 96, 32, 0, 56, 120),
    13: FrameLayout(7344, 152, 72, None, 8, 0, 72, 56, 4, 48, 52, 80, 96, 32, 0, 56, 120),
    14: FrameLayout(7344, 152, 72, None, 8, 0, 80, 56, 4, 48, 52, 80, 96, 32, 0, 56, 120),
    15: FrameLayout(7336, 176, 72, None, 8, 0, 80, 56, 5, 48, 52, 80, 96, 32, 0, 56, 120),
}


class Field:
    """These offsets count from the end of an object's header, and are the same in every row."""

    OB_TYPE, OB_SIZE = -8, 0
    TP_NAME, TP_BASICSIZE, TP_FLAGS, TP_BASE, TP_DICT, TP_DICTOFFSET = 8, 16, 152, 240, 248, 272
    TP_ITERNEXT, TP_MRO = 208, 328
    OB_FVAL = 0  # float
    LENGTH, STATE, OB_SVAL = 0, 16, 16  # str, bytes
    OB_ITEM, USED, MA_KEYS = 8, 8, 16  # list, set, dict
    OB_REF, D_MEMBER, WRAPPED = 0, 24, 0  # cell, slot, property or staticmethod
    RANGE_START, RANGE_STEP, RANGE_LENGTH = 0, 16, 24
    DATE_AND_TIME = 9  # datetime


def possible_layouts(files: Iterable[str]) -> list[Layout]:
    """Return the rows for the version that most of a process's mapped files are named after.

    The names do not tell the build: conda's free-threaded program is called python3.14 too.
    """
    matches = filter(None, map(_MINOR_IN_A_FILE_NAME.search, files))
    minors = Counter(int(match[1]) for match in matches)
    minor = minors.most_common(1)[0][0] if minors else None
    return [layout for layout in LAYOUTS.values() if layout.minor == minor]
