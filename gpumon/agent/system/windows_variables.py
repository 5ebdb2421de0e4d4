"""Windows keeps the environment variables that the user has set for new programs."""

import ctypes
import sys
from ctypes import wintypes

assert sys.platform == "win32"

_TOKEN_QUERY_AND_DUPLICATE = 0x0008 | 0x0002
_THIS_PROCESS = wintypes.HANDLE(-1)


def stored_variables() -> dict[str, str]:
    """Return the variables that a program started now would get, or none if Windows refuses."""
    token, block, variables = wintypes.HANDLE(), ctypes.c_void_p(), {}
    windows = ctypes.windll
    if not windows.advapi32.OpenProcessToken(
        _THIS_PROCESS, _TOKEN_QUERY_AND_DUPLICATE, ctypes.byref(token)
    ):
        return {}
    if windows.userenv.CreateEnvironmentBlock(ctypes.byref(block), token, False):
        address = block.value or 0
        while entry := ctypes.wstring_at(address):
            address += len(entry.encode("utf-16-le", "surrogatepass")) + 2
            name, _, value = entry.partition("=")
            variables[name.upper()] = value
        windows.userenv.DestroyEnvironmentBlock(block)
    windows.kernel32.CloseHandle(token)
    return variables
