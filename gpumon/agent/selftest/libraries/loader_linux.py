"""This module predicts glibc's search for a library from the files, without loading any."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, Optional

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from gpumon.agent.selftest.environments.layout import is_inside
from gpumon.agent.selftest.libraries.search import DAMAGED, UNREADABLE, Found
from gpumon.model.selftest.facts import Via

_SYSTEM_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")


class _Binary(NamedTuple):
    machine: str = ""
    needed: tuple[str, ...] = ()
    rpath: str = ""
    runpath: Optional[str] = None


class LinuxLoader:
    def __init__(
        self,
        variables: Mapping[str, str],
        working_folder: Path,
        program: Path,
        opener: Optional[Path],
        presumed_folders: Sequence[Path],
    ) -> None:
        """Work out the search path of `opener`, or use `presumed_folders` if it is unreadable."""
        self._read = cache(_read_binary)
        own, python = (self._read(opener) if opener else None), self._read(program) or _Binary()
        self.search_is_known = own is not None
        self._machine = (own or python).machine
        library_path = variables.get("LD_LIBRARY_PATH")
        listed = re.split("[:;]", library_path) if library_path else []
        self._from_variable = [working_folder / entry for entry in listed]
        # An RPATH, unlike a RUNPATH, is inherited. Conda's Python finds its lib folder that way.
        self._inherited = _expand(python.rpath, program.parent) if python.runpath is None else []
        preloaded = re.split("[: ]", variables.get("LD_PRELOAD", ""))
        self._loaded = {*python.needed, *map(os.path.basename, preloaded)}
        if own and opener:
            self._loaded.update(own.needed)
            self._route = self._route_of(own, opener.parent)
        else:
            self._route = [(folder, Via.VARIABLE) for folder in self._from_variable]
            self._route += [(folder, Via.BUILT_IN) for folder in presumed_folders]
        self.folders = [folder for folder, _ in self._route]
        self.link_folder = self._best_for_links(opener) if own and opener else None

    def file_name(self, role: str, version: str) -> str:
        return f"lib{role}.so.{version}"

    def any_version(self, role: str) -> str:
        return rf"lib{role}\.so\.\d+(\.\d)?"

    def find(self, name: str) -> Optional[Found]:
        return self._search(name, self._route)

    def damage(self, path: Path) -> Optional[str]:
        if not os.access(path, os.R_OK):
            return UNREADABLE
        return DAMAGED if self._read(path) is None else None

    def unmet_needs(self, path: Path, placed_in: Optional[Path] = None) -> list[str]:
        unmet, seen = [], set(self._loaded)
        waiting = [(path, placed_in or path.parent)]
        while waiting:
            file, origin = waiting.pop()
            binary = self._read(file) or _Binary()
            for name in (name for name in binary.needed if name not in seen):
                seen.add(name)
                found = self._search(name, self._route_of(binary, origin))
                if found is None:
                    unmet.append(name)
                elif found.via is not Via.SYSTEM or name.startswith(("libcu", "libnv")):
                    waiting.append((found.path, found.path.parent))
        return unmet

    def note_loaded(self, name: str) -> None:
        self._loaded.add(name)

    def version(self, path: Path) -> Optional[str]:
        found = re.search(r"\.so\.(\d+\.\d+\.\d+)", os.path.realpath(path))
        return found[1] if found else None

    def _route_of(self, binary: _Binary, origin: Path) -> list[tuple[Path, Via]]:
        early = _expand(binary.rpath, origin) + self._inherited if binary.runpath is None else []
        return [
            *((folder, Via.BUILT_IN) for folder in early),
            *((folder, Via.VARIABLE) for folder in self._from_variable),
            *((folder, Via.BUILT_IN) for folder in _expand(binary.runpath or "", origin)),
        ]

    def _search(self, name: str, route: list[tuple[Path, Via]]) -> Optional[Found]:
        def places() -> Iterator[Found]:
            yield from (Found(folder / name, via) for folder, via in route)
            yield from (Found(path, Via.SYSTEM) for path in self._ld_cache.get(name, ()))
            yield from (Found(Path(folder, name), Via.SYSTEM) for folder in _SYSTEM_FOLDERS)

        for found in places():
            if os.path.isfile(found.path):
                binary = self._read(found.path)
                # The loader skips a library for another processor, but not a damaged one.
                if binary is None or binary.machine == (self._machine or binary.machine):
                    return found
        return None

    def _best_for_links(self, opener: Path) -> Optional[Path]:
        packages = opener.parent.parent
        own = [f for f, via in self._route if via is Via.BUILT_IN and is_inside(f, packages)]
        # pip's CUDA libraries find one another from any of their folders.
        return min(own, key=lambda f: (f != opener.parent, "cublas" not in f.parts), default=None)

    @cached_property
    def _ld_cache(self) -> dict[str, list[Path]]:
        paths: dict[str, list[Path]] = {}
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, timeout=5)
            for name, path in re.findall(r"(\S+) \(.*\) => (.*)", os.fsdecode(listing.stdout)):
                paths.setdefault(name, []).append(Path(path))
        return paths


def _read_binary(path: Path) -> Optional[_Binary]:
    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            size = path.stat().st_size
            if elf["e_shoff"] + elf["e_shnum"] * elf["e_shentsize"] > size:
                return None  # The file is truncated, as after an interrupted download.
            # The loader needs no sections, and parsing them is most of the cost.
            elf.header["e_shoff"] = elf.header["e_shnum"] = 0
            tags = [tag for part in elf.iter_segments("PT_DYNAMIC") for tag in part.iter_tags()]
            paths = {
                kind: getattr(tag, kind)
                for tag in tags
                for kind in ("rpath", "runpath")
                if hasattr(tag, kind)
            }
            needed = tuple(tag.needed for tag in tags if hasattr(tag, "needed"))
            return _Binary(elf["e_machine"], needed, **paths)
    except (OSError, ELFError, ValueError, OverflowError):
        return None


def _expand(search_path: str, origin: Path) -> list[Path]:
    entries = (entry for entry in dict.fromkeys(search_path.split(":")) if entry)
    paths = (re.sub(r"\$(ORIGIN|\{ORIGIN\})", lambda _: str(origin), entry) for entry in entries)
    return list(dict.fromkeys(Path(os.path.normpath(p)) for p in paths if os.path.isdir(p)))
