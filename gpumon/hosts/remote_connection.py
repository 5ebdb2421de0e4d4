"""This connection sends the agent to another machine, over the pipe that it then speaks on."""

import base64
import hashlib
import io
import shutil
import sysconfig
import time
import zipfile
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from gpumon.children import LineChild
from gpumon.hosts.agent_connection import AgentConnection, AgentFailure
from gpumon.model.errors import UserError
from gpumon.model.hosts import REMOTE_AGENT_PROGRAM
from gpumon.model.readings.samples import Sample
from gpumon.model.wire.protocol import FromAgent
from gpumon.resource_files import resource

PYTHON = ("python3", "-c", REMOTE_AGENT_PROGRAM)
AFTER_A_REFUSAL_S = 120.0
"""A refused login is retried this seldom, as servers ban an address that fails often."""
_MARK = "@gpumon "
_BOOTSTRAP = Path(__file__).parents[1] / "agent" / "bootstrap.py"
READY_MADE = "agent-bundle.zip"
_OWN_CODE = ("__init__.py", "atomic_files.py", "children.py", "agent", "model")
_LIBRARIES = ("psutil", "pynvml", "elftools")


class RemoteConnection(AgentConnection):
    def _handshake(self, agent: LineChild, lines: Iterator[str]) -> AgentFailure | None:
        self._noise: deque[str] = deque(maxlen=10)
        self._has_started = False
        try:
            bundle = agent_bundle()
        except UserError as error:
            return AgentFailure(str(error), wait_s=AFTER_A_REFUSAL_S)
        # The home folder, which is the working directory there, may hold a "random.py".
        program = f"sys.path[:] = filter(None, sys.path)\n{_BOOTSTRAP.read_text(encoding='utf-8')}"
        agent.send(f"exec({program!a}); bootstrap({hashlib.sha256(bundle).hexdigest()!a})")
        for line in lines:
            word, _, rest = line.partition(_MARK)[2].partition(" ")
            if word == "need":
                agent.send(base64.b64encode(bundle).decode())
            elif word == "refused":
                return AgentFailure(rest, wait_s=AFTER_A_REFUSAL_S)
            elif word == "ready":
                self._has_started = True
                break
            else:
                self._noise.append(line.replace("\0", "").strip())
        return None

    def _adjusted(self, message: FromAgent) -> FromAgent:
        """Give a sample this machine's time, by which everything is shown and stored."""
        if not isinstance(message, Sample):
            return message
        now = time.time()
        return replace(message, time=now, clock_ahead_s=message.time - now)

    def _last_words(self, errors: str) -> str:
        lines = [line.strip() for line in (*self._noise, *errors.replace("\0", "").splitlines())]
        return "\n".join(filter(None, lines))


@cache
def agent_bundle() -> bytes:
    """Return the ready-made bundle or build one. Raise UserError if neither is possible."""
    if resource(READY_MADE).exists():
        return resource(READY_MADE).read_bytes()
    specs = [find_spec(name) for name in _LIBRARIES]
    origins = [Path(spec.origin) for spec in specs if spec and spec.origin]
    if sysconfig.get_platform() != "linux-x86_64" or len(origins) < len(specs):
        raise UserError(
            "This copy of gpumon has no agent for Linux x86-64 to send. On Windows, install gpumon "
            "with its installer, which brings one."
        )
    libraries = [path.parent if path.stem == "__init__" else path for path in origins]
    py_spy = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")
    return make_bundle(libraries, Path(py_spy) if py_spy else None)


def make_bundle(libraries: list[Path], py_spy: Path | None) -> bytes:
    """Zip the files reproducibly, as the bundle's hash names its folder on the remote machine."""
    package = Path(__file__).parents[1]
    files = [(file, package.parent) for name in _OWN_CODE for file in _files_in(package / name)]
    files += [(file, library.parent) for library in libraries for file in _files_in(library)]
    named = {file.relative_to(root).as_posix(): file for file, root in files}
    if py_spy:
        named["bin/py-spy"] = py_spy
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as bundle:
        for name in sorted(named):
            content = named[name].read_bytes()
            bundle.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 3)
    return packed.getvalue()


def _files_in(path: Path) -> Iterator[Path]:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.suffix in (".py", ".so") and "tests" not in file.relative_to(path.parent).parts:
            yield file
