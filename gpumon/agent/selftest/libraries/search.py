"""This module finds where a library will be loaded from, and where copies of it lie unused."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Optional, Protocol

from gpumon.model import units
from gpumon.model.selftest.facts import Copy, Library, Via

UNREADABLE = "this user may not read it"
DAMAGED = "it is damaged, or is not a library"
_CUDNN_PART = re.compile(rb"cudnn_(?:ops|cnn|adv|graph)(?:_infer|_train)?(?=\.so|64_)")
_LARGEST_SHIM_BYTES = 8 << 20
"""A larger cuDNN file is taken for the whole library, and is not read (heuristic)."""
_TOOLKIT_SUBFOLDERS = ("lib64", "lib", "targets/*/lib", "bin", "bin/*", "Library/bin")


class Found(NamedTuple):
    path: Path
    via: Via


class Loader(Protocol):
    """A loader predicts the operating system's search for one framework's libraries."""

    folders: list[Path]
    """The loader searches these folders, and perhaps others that are not known."""
    link_folder: Optional[Path]
    search_is_known: bool

    def file_name(self, role: str, version: str) -> str: ...

    def any_version(self, role: str) -> str:
        """Return a pattern that matches this library's file name in any release."""

    def find(self, name: str) -> Optional[Found]: ...

    def damage(self, path: Path) -> Optional[str]:
        """Return why the file itself would not load, or None if it would."""

    def unmet_needs(self, path: Path, placed_in: Optional[Path] = None) -> list[str]:
        """Return the dependencies that would not be found if the library lay in `placed_in`."""

    def note_loaded(self, name: str) -> None:
        """Treat a library as loaded, so that it satisfies later ones wherever it lies."""

    def version(self, path: Path) -> Optional[str]: ...


def pip_folders(search_path: Sequence[str]) -> list[Path]:
    patterns = ("nvidia/*/lib", "nvidia/*/bin")
    return [f for entry in search_path for p in patterns for f in sorted(Path(entry).glob(p))]


def toolkits(prefix: Path, variables: Mapping[str, str]) -> list[Path]:
    """Return the usual folders of CUDA and cuDNN: the prefix first, then the newest."""
    named = [Path(v) for n, v in variables.items() if re.match(r"CUDA_(HOME|ROOT|PATH)", n) and v]
    programs = Path(variables.get("PROGRAMFILES", "/nonexistent"))
    patterns = (
        (Path("/usr/local"), "cuda*"),
        (Path("/opt"), "cuda*"),
        (Path("/usr/lib"), "cuda"),
        (programs, "NVIDIA GPU Computing Toolkit/CUDA/v*"),
        (programs, "NVIDIA/CUDNN/v*"),
        (Path(programs.anchor), "tools/cuda"),
        (Path.home(), "Downloads/cudnn*/*"),
        (Path.home(), "Downloads/cudnn*"),
    )
    usual = [f for parent, pattern in patterns for f in sorted(parent.glob(pattern), reverse=True)]
    return list(dict.fromkeys([prefix, *named, *usual]))


class LibrarySearch:
    def __init__(
        self,
        loader: Loader,
        from_pip: Sequence[Path],
        roots: Sequence[Path],
        also_in: Sequence[Path],
    ) -> None:
        self._loader = loader
        self._from_pip = from_pip
        self._roots = roots
        self._also_in = also_in

    def look_for(self, role: str, name: str) -> Library:
        """Look for one library. Call this in the order of loading, as one may need another."""
        loader = self._loader
        found = loader.find(name)
        if found is None:
            copies = self._copies(name, self._other_folders)
            loader.note_loaded(name)  # A library that needs this one is then not blamed too.
            return Library(
                role, name, copies=copies, other_versions=self._other_versions(role, name)
            )
        fault = loader.damage(found.path)
        if fault is None:
            needs = loader.unmet_needs(found.path) + self._missing_parts(found.path)
            fault = f"it needs {units.listed(needs)}, which is not found" if needs else None
        loader.note_loaded(name)
        hidden = self._copies(name, self._other_folders if fault else self._from_pip)
        return Library(
            role,
            name,
            str(found.path),
            found.via,
            fault,
            version=loader.version(found.path),
            copies=tuple(c for c in hidden if not os.path.samefile(c.path, found.path)),
        )

    @cached_property
    def _other_folders(self) -> list[Path]:
        in_roots = [
            f for root in self._roots for part in _TOOLKIT_SUBFOLDERS for f in root.glob(part)
        ]
        folders = dict.fromkeys([*self._from_pip, *self._also_in, *in_roots])
        return [folder for folder in folders if os.path.isdir(folder)]

    def _copies(self, name: str, folders: Sequence[Path]) -> tuple[Copy, ...]:
        paths = {
            os.path.realpath(folder / name): folder / name
            for folder in reversed(folders)
            if os.path.isfile(folder / name) and not self._loader.damage(folder / name)
        }
        ordered = sorted(paths.values(), key=lambda path: folders.index(path.parent))
        return tuple(
            Copy(str(path), self._dependencies(path), path.parent in self._from_pip)
            for path in ordered[:4]
        )

    def _dependencies(self, path: Path) -> tuple[str, ...]:
        """Return the other files that must be made reachable together with this copy."""
        files = sorted(path.parent.glob("*cudnn_*.so.?")) if "cudnn" in path.name else []
        waiting = [path]
        while waiting:
            for name in self._loader.unmet_needs(waiting.pop(), self._loader.link_folder):
                places = (folder / name for folder in (path.parent, *self._other_folders))
                found = next(filter(os.path.isfile, places), None)
                if found and found not in files:
                    files.append(found)
                    waiting.append(found)
        return tuple(map(str, files))

    def _missing_parts(self, path: Path) -> list[str]:
        """Return the missing parts of cuDNN, which from version 8 opens them on first use."""
        parts: set[str] = set()
        with contextlib.suppress(OSError):
            if "cudnn" in path.name and path.stat().st_size < _LARGEST_SHIM_BYTES:
                parts = {name.decode() for name in _CUDNN_PART.findall(path.read_bytes())}
        beside = Path(os.path.realpath(path)).parent
        return [
            name
            for name in (path.name.replace("cudnn", part) for part in sorted(parts))
            if not os.path.isfile(beside / name) and self._loader.find(name) is None
        ]

    def _other_versions(self, role: str, wanted: str) -> tuple[str, ...]:
        pattern = re.compile(self._loader.any_version(role), re.IGNORECASE)
        folders = dict.fromkeys([*self._loader.folders, *self._other_folders])
        others = {
            name: str(folder / name)
            for folder in reversed(folders)
            for name in _names_in(folder)
            if pattern.fullmatch(name) and name != wanted
        }
        return tuple(sorted(others.values()))[:3]


def shipped_by_pip(role: str, loader: Loader, from_pip: Sequence[Path]) -> Optional[str]:
    pattern = re.compile(loader.any_version(role))
    return next((n for folder in from_pip for n in _names_in(folder) if pattern.fullmatch(n)), None)


def _names_in(folder: Path) -> Iterator[str]:
    with contextlib.suppress(OSError):
        yield from sorted(os.listdir(folder))
