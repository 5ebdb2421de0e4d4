"""This module predicts LoadLibrary's search for TensorFlow, which differs from that of ctypes."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Optional

import pefile

from gpumon.agent.selftest.libraries.search import DAMAGED, UNREADABLE, Found
from gpumon.model.selftest.facts import Via

_X86 = 0x14C
_CUDA_DLL = re.compile(r"cu[a-z]|nvjitlink|zlibwapi", re.IGNORECASE)


class _Dll(NamedTuple):
    is_32_bit: bool
    needed: tuple[str, ...]
    version: Optional[str]


class WindowsLoader:
    link_folder: Optional[Path] = None
    search_is_known = True

    def __init__(
        self, variables: Mapping[str, str], working_folder: Path, program: Path, from_store: bool
    ) -> None:
        windows = Path(variables.get("SYSTEMROOT", r"C:\Windows"))
        self._route = [(program.parent, Via.BUILT_IN), (windows / "System32", Via.SYSTEM)]
        if not from_store:  # Windows gives a Store app neither PATH nor the working directory.
            entries = filter(None, variables.get("PATH", "").split(";"))
            self._route += [(windows, Via.SYSTEM), (working_folder, Via.VARIABLE)]
            self._route += [(Path(entry.strip('"')), Via.VARIABLE) for entry in entries]
        self.folders = [folder for folder, _ in self._route]

    def file_name(self, role: str, version: str) -> str:
        return f"{role}64_{version.replace('.', '')}.dll"

    def any_version(self, role: str) -> str:
        return rf"{role}64_\d+\.dll"

    def find(self, name: str) -> Optional[Found]:
        places = (Found(folder / name, via) for folder, via in self._route)
        return next((found for found in places if os.path.isfile(found.path)), None)

    def damage(self, path: Path) -> Optional[str]:
        try:
            dll = _read(path)
        except PermissionError:
            return UNREADABLE
        except (OSError, ValueError, pefile.PEFormatError):
            return DAMAGED
        return "it is a 32-bit library" if dll.is_32_bit else None

    def unmet_needs(self, path: Path, placed_in: Optional[Path] = None) -> list[str]:
        needed = () if self.damage(path) else _read(path).needed
        return [name for name in needed if _CUDA_DLL.match(name) and not self.find(name)]

    def note_loaded(self, name: str) -> None:
        """Do nothing, since Windows uses the same search for every library."""

    def version(self, path: Path) -> Optional[str]:
        return None if self.damage(path) else _read(path).version


def _read(path: Path) -> _Dll:
    with path.open("rb"):  # pefile hides why a file cannot be opened.
        pass
    with pefile.PE(str(path), fast_load=True) as dll:
        names = ("IMAGE_DIRECTORY_ENTRY_IMPORT", "IMAGE_DIRECTORY_ENTRY_RESOURCE")
        dll.parse_data_directories([pefile.DIRECTORY_ENTRY[name] for name in names])
        version = None
        for info in getattr(dll, "VS_FIXEDFILEINFO", ()):
            major, minor = divmod(info.FileVersionMS, 1 << 16)
            version = f"{major}.{minor}.{info.FileVersionLS >> 16}"
        needed = tuple(entry.dll.decode() for entry in getattr(dll, "DIRECTORY_ENTRY_IMPORT", ()))
        return _Dll(dll.FILE_HEADER.Machine == _X86, needed, version)
