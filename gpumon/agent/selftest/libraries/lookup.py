"""Each library that a framework needs: where it is found, or where a copy lies unused."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Optional

from gpumon.agent.selftest.libraries.loader import Loader
from gpumon.model import units
from gpumon.model.selftest.facts import Copy, Library

_CUDNN_PART = re.compile(rb"cudnn_(?:ops|cnn|adv|graph)(?:_infer|_train)?(?=\.so|64_)")
_LARGEST_SHIM = 8 << 20
_IN_A_TOOLKIT = ("lib64", "lib", "targets/*/lib", "bin", "bin/*", "Library/bin")


def pip_folders(search_path: Sequence[str]) -> list[Path]:
    patterns = ("nvidia/*/lib", "nvidia/*/bin")
    return [f for entry in search_path for p in patterns for f in sorted(Path(entry).glob(p))]


def toolkits(prefix: Path, variables: Mapping[str, str]) -> list[Path]:
    """Folders where CUDA or cuDNN is commonly installed or unpacked, the newest first."""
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
        also_in: Sequence[Path] = (),
    ) -> None:
        self._loader = loader
        self._from_pip = from_pip
        self._roots = roots
        self._also_in = also_in

    def look_for(self, role: str, name: str) -> Library:
        """In the order in which they are opened, as one may need another."""
        loader = self._loader
        found = loader.find(name)
        if found is None:
            copies = self._copies(name, self._elsewhere)
            loader.note_loaded(name)  # So that one that needs it is not blamed as well.
            return Library(role, name, copies=copies, other_versions=self._others(role, name))
        fault, needs = loader.damage(found.path), []
        if fault is None:
            needs = loader.unmet_needs(found.path) + self._missing_parts(found.path)
            fault = f"it needs {units.listed(needs)}, which is not found" if needs else None
        loader.note_loaded(name)
        hidden = self._copies(name, self._elsewhere if fault else self._from_pip)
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
    def _elsewhere(self) -> list[Path]:
        in_roots = [f for root in self._roots for part in _IN_A_TOOLKIT for f in root.glob(part)]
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
            Copy(str(path), self._companions(path), path.parent in self._from_pip)
            for path in ordered[:4]
        )

    def _companions(self, path: Path) -> tuple[str, ...]:
        files = sorted(path.parent.glob("*cudnn_*.so.?")) if "cudnn" in path.name else []
        waiting = [path]
        while waiting:
            for name in self._loader.unmet_needs(waiting.pop(), self._loader.link_folder):
                places = (folder / name for folder in (path.parent, *self._elsewhere))
                found = next(filter(os.path.isfile, places), None)
                if found and found not in files:
                    files.append(found)
                    waiting.append(found)
        return tuple(map(str, files))

    def _missing_parts(self, path: Path) -> list[str]:
        """From version 8, cuDNN is a small library that opens the real ones when they are used."""
        parts: set[str] = set()
        with contextlib.suppress(OSError):
            if "cudnn" in path.name and path.stat().st_size < _LARGEST_SHIM:
                parts = {name.decode() for name in _CUDNN_PART.findall(path.read_bytes())}
        beside = Path(os.path.realpath(path)).parent
        return [
            name
            for name in (path.name.replace("cudnn", part) for part in sorted(parts))
            if not os.path.isfile(beside / name) and self._loader.find(name) is None
        ]

    def _others(self, role: str, wanted: str) -> tuple[str, ...]:
        pattern = re.compile(self._loader.any_version(role), re.IGNORECASE)
        folders = dict.fromkeys([*self._loader.folders, *self._elsewhere])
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
