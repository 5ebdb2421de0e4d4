"""An SSH host is reached through the system's OpenSSH client, with the user's keys and config."""

import base64
import glob
import hashlib
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from gpumon.atomic_files import text_of
from gpumon.children import detached
from gpumon.hosts.agent_connection import AgentFailure, Timeouts
from gpumon.hosts.remote_connection import AFTER_A_REFUSAL_S, PYTHON, RemoteConnection
from gpumon.model.errors import RefusedError, UserError
from gpumon.model.hosts import Host, NewKey

_DESTINATION = re.compile(r"(\w[\w.\\@+-]*@)?(\w[\w.-]*|\[[\da-fA-F:]+\])(:\d{1,5})?")
_PORT = re.compile(r":(\d+)$")
# The first value given for an option wins, and these come before the user's config.
_OPTIONS = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=3",
    "ServerAliveCountMax=3",
    "ControlMaster=no",  # Otherwise the user's own sessions would share ours, and end with it.
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "RemoteCommand=none",
    "RequestTTY=no",
)
_NEW_KEY = re.compile(r"No \S+ host key is known")
_KEY_REFUSED = (
    "{0} did not accept your SSH key. gpumon uses no passwords: add your public key to "
    "~/.ssh/authorized_keys there, and load the key into your SSH agent if it has a passphrase."
)
_SHARE_A_LOGIN = (
    "gpumon cannot type one, and Windows' OpenSSH cannot share a login of yours. Ask the machine's "
    "administrators for an SSH key or certificate that needs none, or run gpumon inside WSL."
    if sys.platform == "win32"
    else "gpumon cannot type one, but can use a login of yours that is open. In "
    "~/.ssh/config, give that host the lines “ControlMaster auto”, “ControlPath ~/.ssh/%C” and "
    "“ControlPersist 12h”. Then log in once with ssh {0}."
)
# An early retry cannot fix these failures, and repeated failed logins get an address banned.
_LASTING_FAULTS = {
    "IDENTIFICATION HAS CHANGED": (
        "The host key of {0} has changed, so someone may be intercepting the connection. If you "
        "know why it changed, remove the old one with ssh-keygen -R."
    ),
    "Host key verification failed": (
        "The host key of {0} is not known yet. Add the machine in Settings, or connect once with "
        "ssh, to see the key and accept it."
    ),
    "Permission denied (keyboard-interactive": "{0} wants a second factor. " + _SHARE_A_LOGIN,
    "Permission denied (password": "{0} wants a password. " + _SHARE_A_LOGIN,
    ",keyboard-interactive": f"{_KEY_REFUSED} It may also want a second factor. {_SHARE_A_LOGIN}",
    "Permission denied (": _KEY_REFUSED,
    "Too many authentication failures": (
        "{0} gave up after too many wrong keys. Name the right one in your SSH config, with "
        "IdentityFile and IdentitiesOnly."
    ),
    "python3": "{0} has no python3. Install Python 3.9 or later there.",
}
_LINE = re.compile(r"(?im)^[ \t]*(host|include)[ \t=]+([^#\n]*)")
_GIT_HOSTING_SITES = ("github.com", "gitlab.com", "bitbucket.org", "hf.co", "ssh.dev.azure.com")
_DEEPEST_INCLUDE = 4


class SshHost(Host):
    @classmethod
    def accepts(cls, name: str) -> bool:
        return bool(_DESTINATION.fullmatch(name))

    def connect(self) -> "SshConnection":
        command = [*ssh_command(self), shlex.join(PYTHON)]
        return SshConnection(self, command, Timeouts(restart_delays_s=(1, 3, 5, 15)))

    def check(self, accepted: NewKey | None = None, needs_python: bool = True) -> NewKey | None:
        if accepted:
            _trust(self, accepted)
        ran = run_command([*ssh_command(self), "python3 -c pass" if needs_python else "exit"])
        if ran.returncode == 0:
            return None
        if _NEW_KEY.search(ran.stderr):
            return _fetch_key(self)
        raise self.error_in(ran.stderr)

    def error_in(self, said: str) -> UserError:
        lasting = _lasting_fault(self, said)
        return RefusedError(lasting) if lasting else UserError(_unreachable(self, said))

    def has_an_open_login(self) -> bool:
        """Return whether the user has a shared connection open. This contacts no other machine."""
        ssh, *arguments = ssh_command(self)
        return run_command([ssh, "-O", "check", *arguments]).returncode == 0

    @property
    def private_words(self) -> list[str]:
        return [str(self), *_PORT.sub("", self).split("@")]

    @property
    def vs_code_flags(self) -> list[str]:
        return ["--remote", f"ssh-remote+{self}"]


KIND = SshHost


class SshConnection(RemoteConnection):
    def _explain(self, code: int | None, errors: str) -> AgentFailure:
        said = self._last_words(errors)
        if self._has_started:
            return AgentFailure(
                f"The link to {self.host} has dropped. gpumon is reconnecting.", said
            )
        lasting = _lasting_fault(self.host, said)
        if lasting:
            return AgentFailure(lasting, said, AFTER_A_REFUSAL_S)
        return AgentFailure(_unreachable(self.host, said), said)


def _trust(destination: SshHost, key: NewKey) -> None:
    """Add the key that the user saw to their known_hosts, or raise UserError."""
    ssh, *arguments = ssh_command(destination)
    config = run_command([ssh, "-G", *arguments]).stdout
    files = re.search(r"(?m)^userknownhostsfile (.*?)(?: (?:[/~]|[A-Z]:).*)?$", config)
    path = Path(files[1] if files else "~/.ssh/known_hosts").expanduser()
    if path.as_posix().lower() in ("/dev/null", "nul", "none"):
        raise UserError(
            f"Your SSH config keeps no host keys for {destination}, and gpumon connects only to a "
            "key that you have accepted. Remove its UserKnownHostsFile line, and try again."
        )
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        unfinished = path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")
        with path.open("ab") as known_hosts:
            known_hosts.write((b"\n" if unfinished else b"") + f"{key.known_hosts_line}\n".encode())
    except OSError as error:
        raise UserError(f"The key could not be saved to {path}: {error.strerror}.") from error


def ssh_command(destination: SshHost, *first: str) -> list[str]:
    found = _PORT.search(destination)
    port = ["-p", found[1]] if found else []
    host = re.sub(r"[\[\]]", "", _PORT.sub("", destination))
    options = [word for option in (*first, *_OPTIONS) for word in ("-o", option)]
    return ["ssh", *options, *port, "--", host]


def _fetch_key(destination: SshHost) -> NewKey:
    """Fetch the host key without logging in. This uses ssh, so aliases and jump hosts apply."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, "known_hosts")
        scratch.touch()
        options = (f'UserKnownHostsFile="{scratch.as_posix()}"', "StrictHostKeyChecking=accept-new")
        ran = run_command(
            [*ssh_command(destination, *options, "PreferredAuthentications=none"), "exit"]
        )
        lines = scratch.read_text().splitlines()
    if not lines:
        raise UserError(_unreachable(destination, ran.stderr))
    _, kind, blob = lines[0].split()[:3]
    digest = base64.b64encode(hashlib.sha256(base64.b64decode(blob)).digest()).decode()
    return NewKey(kind, f"SHA256:{digest.rstrip('=')}", lines[0])


def run_command(command: list[str], text: str = "") -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            command,
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=40,
            **detached(),
        )
    except FileNotFoundError:
        raise UserError(
            "OpenSSH's client is not installed. On Windows, add it under Settings, Optional "
            "features. On Debian or Ubuntu, install openssh-client."
        ) from None
    except subprocess.TimeoutExpired:
        raise UserError("The machine did not answer within 40 s.") from None


def _lasting_fault(destination: str, said: str) -> str | None:
    return next(
        (text.format(destination) for sign, text in _LASTING_FAULTS.items() if sign in said), None
    )


def _unreachable(destination: str, said: str) -> str:
    last = said.strip().rpartition("\n")[2].removeprefix("ssh: ").rstrip(".")[:200]
    return f"{destination} cannot be reached: {last or 'it does not answer'}."


def configured_hosts() -> list[str]:
    names = _hosts_in(_folder() / "config", 0)
    return [name for name in dict.fromkeys(names) if name not in _GIT_HOSTING_SITES]


def public_key() -> str | None:
    for path in sorted(_folder().glob("id_*.pub"), key=lambda each: "ed25519" not in each.name):
        text = _text_of(path).strip()
        if text:
            return text
    return None


def make_key() -> str:
    """Make a key with no passphrase, as gpumon cannot ask for one. Return its public part."""
    private = _folder() / "id_ed25519"
    if private.exists():
        raise UserError(f"There is a key in {private} already, but its .pub file is missing.")
    command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(private)]
    try:
        _folder().mkdir(0o700, exist_ok=True)
        ran = subprocess.run(command, input=b"", capture_output=True, timeout=30, **detached())
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError("ssh-keygen could not be run. It is a part of OpenSSH's client.") from error
    key = public_key()
    if key:
        return key
    raise UserError(f"No key was made: {ran.stderr.decode(errors='replace').strip()}")


def _hosts_in(file: Path, depth: int) -> list[str]:
    names: list[str] = []
    for keyword, rest in _LINE.findall(_text_of(file)):
        words = [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', rest)]
        if keyword.lower() == "host":
            names += [word for word in words if re.fullmatch(r"\w[\w.-]*", word)]
        elif depth < _DEEPEST_INCLUDE:
            patterns = (str(_folder() / word.replace("~/", f"{Path.home()}/")) for word in words)
            included = (path for pattern in patterns for path in sorted(glob.glob(pattern)))
            names += [name for path in included for name in _hosts_in(Path(path), depth + 1)]
    return names


def _text_of(file: Path) -> str:
    return text_of(file).removeprefix("\ufeff")


def _folder() -> Path:
    return Path.home() / ".ssh"
