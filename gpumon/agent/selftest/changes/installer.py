"""This process runs an install's commands to their end, even if gpumon quits meanwhile."""

import json
import signal
import subprocess
import sys

from gpumon.children import detached


def main() -> None:
    """Run the commands in order. If one fails, exit with its number, counted from 1."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: None)
    variables = json.load(sys.stdin)
    for number, command in enumerate(json.loads(sys.argv[-1]), 1):
        ran = subprocess.run(
            command, env=variables, input=b"", stdout=sys.stdout, stderr=sys.stderr, **detached()
        )
        if ran.returncode:
            sys.exit(number)
