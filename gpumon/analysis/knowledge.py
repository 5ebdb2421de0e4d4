"""The texts and tables that analysis is given, as it reads no files itself."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gpumon.analysis.log_signs import Sign
from gpumon.model.results.findings import Catalogue

Version = tuple[int, ...]


class CudaRelease(NamedTuple):
    """Holds from this release until the next in the table."""

    cuda: Version
    least_driver: int
    oldest_card: int
    newest_card: int
    cudnn: str
    """What TensorFlow's builds for it were tested with."""


class ScriptError(NamedTuple):
    """A common mistake in a script, which has words of its own but no id."""

    pattern: str
    title: str
    fix: str

    def matches(self, error: str) -> bool:
        return re.search(self.pattern, error) is not None


@dataclass(frozen=True)
class Knowledge:
    catalogue: Catalogue
    cuda_releases: tuple[CudaRelease, ...]
    signs: tuple[Sign, ...]
    examples: Mapping[str, Mapping[str, str]]
    """Code, by finding and then by dialect."""
    script_errors: tuple[ScriptError, ...]

    def cuda_release(self, cuda: Version) -> CudaRelease | None:
        """None for a major release that the table does not know."""
        known = [r for r in self.cuda_releases if r.cuda <= (*cuda, 0) and r.cuda[:1] == cuda[:1]]
        return known[-1] if known else None


def version(text: str | None) -> Version:
    """The leading numbers of a version, and () if it has none."""
    found = re.match(r"\d{1,9}(\.\d{1,9})*", text or "")
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(numbers: Version) -> str:
    return ".".join(map(str, numbers))
