"""The hits in one log, and the claims that rules make from them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gpumon.analysis.knowledge import CudaRelease, Version
from gpumon.analysis.logs.scanner import Hit
from gpumon.model.results.findings import Severity


@dataclass(frozen=True)
class Claim:
    """A finding, by its id, with the messages that show it."""

    id: str
    hits: Sequence[Hit]
    reasoning: str | None = None
    severity: Severity | None = None
    title: str | None = None
    fix: str | None = None
    is_guess: bool = False
    """The same lines have other causes too."""


class Clues:
    def __init__(
        self, hits: Sequence[Hit], tail: str = "", releases: Sequence[CudaRelease] = ()
    ) -> None:
        self.hits, self.releases = hits, releases
        self.tail = tail
        """The end of the log, for rules that need its lines or its last figures."""
        self._by_name: dict[str, list[Hit]] = defaultdict(list)
        for hit in hits:
            self._by_name[hit.sign.name].append(hit)

    def of(self, *names: str) -> list[Hit]:
        found = (hit for name in names for hit in self._by_name.get(name, ()))
        return sorted(found, key=lambda hit: hit.position)

    def value(self, name: str, *signs: str) -> str | None:
        return next((hit.values[name] for hit in self.of(*signs) if name in hit.values), None)

    @property
    def on_windows(self) -> bool:
        return bool(self.of("on-windows")) and not self.of("on-wsl")

    @property
    def capability(self) -> int | None:
        """Of the first card that the log describes."""
        stated = self.of("no-kernel-binaries", "torch-unsupported", "capability")
        return capability_in(stated[0]) if stated else None

    def cuda(self, *signs: str) -> Version:
        """The release that the names of the libraries give away."""
        for hit in self.of(*signs):
            name = hit.values["library"]
            if windows := re.fullmatch(r"cudart64_(\d+)\.dll", name):
                digits = windows[1]
                is_major_only = digits in ("12", "13")
                return (int(digits),) if is_major_only else divmod(int(digits), 10)
            if linux := re.fullmatch(
                r"libcu(?:dart|blas)\.so\.(\d+)\.(\d)|libcudart\.so\.(\d+)", name
            ):
                return tuple(int(number) for number in linux.groups() if number)
        return ()


def capability_in(hit: Hit) -> int:
    values = hit.values
    if "major" in values:
        return int(values["major"]) * 10 + int(values["minor"])
    return int((values.get("sm") or values["capability"]).replace(".", "")[:4])
