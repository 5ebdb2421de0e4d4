"""These tasks read what only the user's own Python can tell. None imports a framework."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import os
import sys
from typing import Any, Callable

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_LOAD_WITH_ALTERED_SEARCH_PATH = 0x8  # TensorFlow loads its DLLs with this flag.


def _python(modules: list[str]) -> dict[str, Any]:
    return {
        "python": sys.executable,
        "prefix": sys.prefix,
        "is_venv": hasattr(sys, "real_prefix") or sys.prefix != sys.base_prefix,
        "program": _program(),
        "version": ".".join(map(str, sys.version_info[:3])),
        "bits": ctypes.sizeof(ctypes.c_void_p) * 8,
        "path": sys.path,
        "modules": {name: _origin(name) for name in modules},
        "variables": _variables(),
    }


def _program() -> str:
    """Return the executable that really runs, behind any link or launcher."""
    if sys.platform == "win32":
        name = ctypes.create_unicode_buffer(32768)
        ctypes.windll.kernel32.GetModuleFileNameW(None, name, len(name))
        return name.value
    return os.path.realpath(sys.executable)


def _origin(name: str) -> str | None:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    return spec.origin if spec and spec.has_location else None


def _variables() -> dict[str, str]:
    """Return the current variables, but LD_LIBRARY_PATH as the loader read it at the start."""
    variables = dict(os.environ)
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        at_start = [os.fsdecode(entry) for entry in file.read().split(b"\0")]
        variables.pop("LD_LIBRARY_PATH", None)
        for name, _, value in (entry.partition("=") for entry in at_start):
            if name == "LD_LIBRARY_PATH":
                variables[name] = value
    return variables


def _load(library: str) -> ctypes.CDLL:
    if sys.platform == "win32" and sys.version_info[:2] != (3, 7):
        return ctypes.CDLL(library, winmode=_LOAD_WITH_ALTERED_SEARCH_PATH)
    return ctypes.CDLL(library)


def _cuda(unmask: bool) -> dict[str, Any]:
    """List the cards that CUDA sees. This creates no context, so it takes no GPU memory."""
    if unmask:
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    try:
        cuda = _load("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        return {"load_error": str(error)}
    version = _number(cuda.cuDriverGetVersion)
    code = cuda.cuInit(0)
    if code:
        return {"init_error": code, "version": version}
    devices = [_number(cuda.cuDeviceGet, i) for i in range(_number(cuda.cuDeviceGetCount) or 0)]
    return {"version": version, "cards": [_card(cuda, device) for device in devices]}


def _card(cuda: ctypes.CDLL, device: int | None) -> dict[str, Any]:
    major = _number(cuda.cuDeviceGetAttribute, _CAPABILITY_MAJOR, device or 0)
    minor = _number(cuda.cuDeviceGetAttribute, _CAPABILITY_MINOR, device or 0)
    return {
        "name": _text(cuda.cuDeviceGetName, device or 0) or "NVIDIA GPU",
        "pci": _text(cuda.cuDeviceGetPCIBusId, device or 0),
        "capability": None if major is None or minor is None else major * 10 + minor,
    }


def _number(function: Callable[..., int], *arguments: int) -> int | None:
    result = ctypes.c_int()
    return None if function(ctypes.byref(result), *arguments) else result.value


def _text(function: Callable[..., int], device: int) -> str | None:
    result = ctypes.create_string_buffer(256)
    return None if function(result, len(result), device) else result.value.decode(errors="replace")


def _cudnn(path: str) -> int | None:
    try:
        function = _load(path).cudnnGetVersion
    except (OSError, AttributeError):
        return None
    function.restype = ctypes.c_size_t
    return int(function())


TASKS: dict[str, Callable[[Any], Any]] = {"python": _python, "cuda": _cuda, "cudnn": _cudnn}
