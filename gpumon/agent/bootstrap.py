"""This script runs first on a remote machine, to fetch the agent over standard input and start it.

It is sent as text, and imports nothing of gpumon's. It parses on any Python 3, so that it can say
which version is needed.
"""

import base64
import hashlib
import io
import os
import platform
import shutil
import sys
import tempfile
import time
import zipfile

MARK = "@gpumon "
_UNUSED_FOR_S = 30 * 86400
"""A cached agent is removed after a month without use (heuristic)."""
_FOR_X86_64 = ("psutil/", "bin/")


def _say(words: str) -> None:
    sys.stdout.write("\n" + MARK + words + "\n")  # Login scripts may have printed half a line.
    sys.stdout.flush()


def _unpack(digest: str, folder: str) -> None:
    _say("need")
    data = base64.b64decode(sys.stdin.buffer.readline())
    if hashlib.sha256(data).hexdigest() != digest:
        raise OSError("it was damaged on the way")
    cache = os.path.dirname(folder)
    os.makedirs(cache, 0o700, exist_ok=True)
    for name in os.listdir(cache):
        old = os.path.join(cache, name)
        if name.startswith("agent-") and time.time() - os.path.getmtime(old) > _UNUSED_FOR_S:
            shutil.rmtree(old, ignore_errors=True)
    draft = tempfile.mkdtemp(prefix="agent-", dir=cache)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as bundle:
            for name in bundle.namelist():
                if platform.machine() == "x86_64" or not name.startswith(_FOR_X86_64):
                    os.chmod(bundle.extract(name, draft), 0o755 if "bin/" in name else 0o644)
        os.rename(draft, folder)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        if not os.path.isdir(folder):  # Another gpumon may have got there first.
            raise


def bootstrap(digest: str) -> None:
    if sys.version_info[:2] < (3, 9) or sys.platform != "linux":
        found = "Python " + platform.python_version() + " on " + platform.system()
        _say("refused gpumon needs Linux with Python 3.9 or later there, and found " + found + ".")
        return
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.path.join(cache, "gpumon", "agent-" + digest[:16] + "-" + platform.machine())
    try:
        if not os.path.isdir(folder):
            _unpack(digest, folder)
        os.utime(folder)
    except OSError as error:
        _say("refused The agent could not be put in " + cache + ": " + str(error) + ".")
        return
    sys.path.insert(0, folder)
    try:
        server = __import__("gpumon.agent.server", fromlist=["main"])
    except ImportError:
        _say("refused gpumon's psutil does not suit it. Run there: pip install psutil py-spy")
        return
    os.environ["GPUMON_IS_REMOTE"] = "1"  # No shell has read the user's start-up files.
    _say("ready")
    server.main()
