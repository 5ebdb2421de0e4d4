"""Analysis reads no files, so it is given its texts and tables in these records."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gpumon.analysis.log_signs import Sign
from gpumon.model.results.findings import Catalogue

Version = tuple[int, ...]


class CudaRelease(NamedTuple):
    """These limits apply from one CUDA release until the next in the table."""

    cuda: Version
    least_driver: int
    oldest_card: int
    newest_card: int
    cudnn: str
    """TensorFlow's builds for the release were tested with this cuDNN."""


class ScriptError(NamedTuple):
    """This is a common mistake in a script, which has its own text but no id."""

    pattern: str
    title: str
    fix: str


@dataclass(frozen=True)
class Knowledge:
    catalogue: Catalogue
    cuda_releases: tuple[CudaRelease, ...]
    signs: tuple[Sign, ...]
    examples: Mapping[str, Mapping[str, str]]
    """The code that shows each fix is listed by the finding's id, and then by dialect."""
    script_errors: tuple[ScriptError, ...]

    def cuda_release(self, cuda: Version) -> CudaRelease | None:
        """Return the row that covers this version, or None if its major release is unknown."""
        known = [r for r in self.cuda_releases if r.cuda <= (*cuda, 0) and r.cuda[:1] == cuda[:1]]
        return known[-1] if known else None


def version(text: str | None) -> Version:
    """Return the leading numbers of a version, or () if it has none."""
    found = re.match(r"\d{1,9}(\.\d{1,9})*", text or "")
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(numbers: Version) -> str:
    return ".".join(map(str, numbers))
