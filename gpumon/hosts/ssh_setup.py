"""This module reads the user's SSH hosts and key, and makes a key for a user who has none."""

import glob
import re
import subprocess
from pathlib import Path

from gpumon.children import detached
from gpumon.model.errors import UserError

_LINE = re.compile(r"(?im)^[ \t]*(host|include)[ \t=]+([^#\n]*)")
_CODE_HOSTS = ("github.com", "gitlab.com", "bitbucket.org", "hf.co", "ssh.dev.azure.com")
_DEEPEST_INCLUDE = 4


def configured_hosts() -> list[str]:
    names = _hosts_in(_folder() / "config", 0)
    return [name for name in dict.fromkeys(names) if name not in _CODE_HOSTS]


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
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def _folder() -> Path:
    return Path.home() / ".ssh"
