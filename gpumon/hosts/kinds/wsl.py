"""A WSL host is one distribution. gpumon starts an agent only in those that are running."""

import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from gpumon.children import detached
from gpumon.hosts.agent_connection import AgentFailure
from gpumon.hosts.remote_connection import AFTER_A_REFUSAL_S, PYTHON, RemoteConnection
from gpumon.model.errors import UserError
from gpumon.model.hosts import Host
from gpumon.model.wire.protocol import Configure, ToAgent

_PREFIX = "wsl:"
_POLL_EVERY_S = 10.0
"""Running distributions are listed this often, as each list starts wsl.exe (heuristic)."""
_STAY_AWAY_S, _STAY_AWAY_AGAIN_S = 120.0, 600.0
"""After its agent leaves, a distribution gets this long to stop, and longer if it did not stop
last time (heuristic)."""
_NOT_FOR_TRAINING = re.compile(r"(docker|rancher)-desktop|podman-machine", re.IGNORECASE)
_DISTRIBUTIONS_KEY = r"Software\Microsoft\Windows\CurrentVersion\Lxss"
_NAME = re.compile(r"\w[\w.-]*")


def find_wsl() -> str | None:
    """Return the path of wsl.exe, or None inside WSL, where Windows' programs are on PATH too."""
    is_inside = sys.platform == "linux" and "microsoft" in os.uname().release.lower()
    return None if is_inside else shutil.which("wsl.exe")


def _has_distributions() -> bool:
    """Ask the registry, as wsl.exe without WSL answers every call with an offer to install it."""
    if sys.platform == "win32":
        import winreg

        try:
            with winreg.OpenKey(winreg.HKEY_CURRENT_USER, _DISTRIBUTIONS_KEY) as key:
                return winreg.QueryInfoKey(key)[0] > 0
        except OSError:
            return False
    return True


def distributions(wsl: str, *filters: str) -> list["WslHost"]:
    if not _has_distributions():
        return []
    command = [wsl, "--list", *filters, "--quiet"]
    try:
        listing = subprocess.run(command, input=b"", capture_output=True, timeout=20, **detached())
    except (OSError, subprocess.TimeoutExpired):
        return []
    # The output is UTF-16 unless WSL_UTF8 is set. Some versions print a sentence for an empty list.
    codec = "utf-16-le" if b"\0" in listing.stdout else "utf-8"
    lines = listing.stdout.decode(codec, errors="replace").lstrip("\ufeff").splitlines()
    names = [line.strip() for line in lines if _NAME.fullmatch(line.strip())]
    if listing.returncode:
        return []
    return [WslHost(_PREFIX + name) for name in names if not _NOT_FOR_TRAINING.match(name)]


class WslHost(Host):
    is_on_this_computer = True

    @classmethod
    def accepts(cls, name: str) -> bool:
        return name.startswith(_PREFIX)

    def connect(self) -> "WslConnection":
        program = find_wsl()
        if program is None:
            raise UserError("There is no WSL on this computer.")
        return WslConnection(self, program)

    @property
    def distribution(self) -> str:
        return self.removeprefix(_PREFIX)

    @property
    def label(self) -> str:
        return f"WSL {self.distribution}"

    @property
    def vs_code_flags(self) -> list[str]:
        return ["--remote", f"wsl+{self.distribution}"]

    def path_here(self, file: str) -> str:
        drive = re.match(r"/mnt/([a-z])(/.*)", file)
        path = f"{drive[1].upper()}:{drive[2]}" if drive else f"//wsl$/{self.distribution}{file}"
        return path.replace("/", "\\")

    def path_there(self, file: str) -> str:
        path = re.sub(r"(?i)^//wsl(\$|\.localhost)/[^/]+", "", file.replace("\\", "/"))
        return re.sub(r"^(\w):", lambda drive: f"/mnt/{drive[1].lower()}", path)


KIND = WslHost


class WslConnection(RemoteConnection):
    def __init__(self, host: WslHost, wsl: str) -> None:
        command = [wsl, "--distribution", host.distribution, "--cd", "~", "--exec", *PYTHON]
        super().__init__(host, command)
        self._wsl, self._distribution = wsl, host.distribution

    def send(self, message: ToAgent) -> None:
        if isinstance(message, Configure):
            message = replace(message, leave_when_alone=True)
        super().send(message)

    def _is_there(self) -> bool:
        """Return whether the distribution runs, as any command would start a stopped one."""
        return self.host in distributions(self._wsl, "--running")

    def _explain(self, code: int | None, errors: str) -> AgentFailure:
        said = self._last_words(errors)
        if self._has_started or code is None:
            return super()._explain(code, said)
        reason = f"gpumon cannot run in {self._distribution}: {said[-200:] or 'wsl.exe failed'}"
        if "python3" in said:
            reason = f"{self._distribution} has no python3. Run there: sudo apt install python3"
        return AgentFailure(reason, said, AFTER_A_REFUSAL_S)


class WslWatcher:
    """The watcher calls `found`, on its own thread, for each distribution that starts running."""

    def __init__(
        self,
        wsl: str,
        found: Callable[[WslConnection], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._wsl, self._found, self._clock = wsl, found, clock
        self._lock = threading.Lock()
        self._connected: set[str] = set()
        self._away_until: dict[str, float] = {}
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def note_left(self, name: str) -> None:
        """Stay away from a distribution for a while, as a new agent would keep it from stopping."""
        with self._lock:
            self._connected.discard(name)
            wait_s = _STAY_AWAY_AGAIN_S if name in self._away_until else _STAY_AWAY_S
            self._away_until[name] = self._clock() + wait_s

    def poll(self) -> None:
        running = distributions(self._wsl, "--running")
        with self._lock:
            self._away_until = {n: until for n, until in self._away_until.items() if n in running}
            due = [n for n in running if self._clock() >= self._away_until.get(n, 0)]
            new = [name for name in due if name not in self._connected]
            self._connected.update(new)
        for name in new:
            self._found(WslConnection(name, self._wsl))

    def _watch(self) -> None:
        while not self._stopping.is_set():
            self.poll()
            self._stopping.wait(_POLL_EVERY_S)
