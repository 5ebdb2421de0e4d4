"""This module describes how a Windows machine is set up, from its registry and its event log."""

import contextlib
import ctypes
import itertools
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gpumon.agent.system import event_log
from gpumon.model.selftest.facts import Computer

assert sys.platform == "win32"

import winreg  # noqa: E402

_AVX = 39
_FIRST_BUILD_THAT_REPORTS_AVX = 19041
_WEEK_S = 7 * 24 * 3600


def describe(general: Computer) -> Computer:
    reports_avx = sys.getwindowsversion().build >= _FIRST_BUILD_THAT_REPORTS_AVX
    under_wine = hasattr(ctypes.windll.ntdll, "wine_get_version")
    has_avx = bool(ctypes.windll.kernel32.IsProcessorFeaturePresent(_AVX))
    return replace(
        general,
        windows=True,
        has_avx=has_avx if has_avx or (reports_avx and not under_wine) else None,
        gpu_resets=event_log.gpu_resets(_WEEK_S),
    )


def registered_pythons() -> list[Path]:
    """Return the Pythons that are in the registry, as PEP 514 describes it."""
    found = []
    for hive, branch in (
        (winreg.HKEY_CURRENT_USER, r"Software\Python"),
        (winreg.HKEY_LOCAL_MACHINE, r"Software\Python"),
        (winreg.HKEY_LOCAL_MACHINE, r"Software\Wow6432Node\Python"),
    ):
        for tag in (tag for company in _subkeys(hive, branch) for tag in _subkeys(hive, company)):
            with contextlib.suppress(OSError), winreg.OpenKey(hive, rf"{tag}\InstallPath") as key:
                try:
                    found.append(Path(winreg.QueryValueEx(key, "ExecutablePath")[0]))
                except OSError:
                    found.append(Path(winreg.QueryValueEx(key, "")[0]))
    return found


def _subkeys(hive: int, path: str) -> Iterator[str]:
    with contextlib.suppress(OSError), winreg.OpenKey(hive, path) as key:
        for index in itertools.count():
            yield rf"{path}\{winreg.EnumKey(key, index)}"
