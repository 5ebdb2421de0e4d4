"""On Windows, a box says why gpumon cannot start. It avoids Qt, which may be what failed."""

import ctypes
import sys

_ERROR_ICON = 0x10


def show_failure(message: str) -> None:
    if sys.platform == "win32":
        ctypes.windll.user32.MessageBoxW(None, message, "gpumon", _ERROR_ICON)
