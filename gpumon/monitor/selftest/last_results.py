"""Each environment's last self-test is saved, so that the page can show it again."""

import contextlib
import hashlib
from dataclasses import dataclass
from pathlib import Path

from gpumon.atomic_files import make_private_folder, write_atomically
from gpumon.model.hosts import Host
from gpumon.model.results.self_tests import SelfTestReport
from gpumon.model.selftest.environments import Target
from gpumon.model.wire import codec
from gpumon.monitor.folders import state_folder

_MAX_RESULTS = 30


@dataclass(frozen=True)
class LastResult:
    time: float
    report: SelfTestReport


def keep(host: Host, target: Target, result: LastResult) -> None:
    """Save the result. It is only a convenience, so a failure to save is ignored."""
    path = _path(host, target)
    with contextlib.suppress(OSError):
        make_private_folder(path.parent)
        write_atomically(path, codec.encode(result).encode())
        oldest_first = sorted(path.parent.glob("*.json"), key=lambda each: each.stat().st_mtime)
        for old in oldest_first[:-_MAX_RESULTS]:
            old.unlink()


def last_result(host: Host, target: Target) -> LastResult | None:
    with contextlib.suppress(OSError, ValueError, codec.WireError):
        result: LastResult = codec.decode(_path(host, target).read_text("utf-8"), LastResult)
        return result
    return None


def _path(host: Host, target: Target) -> Path:
    name = hashlib.sha256(ascii((host, target)).encode()).hexdigest()[:24]
    return state_folder() / "self-tests" / f"{name}.json"
