"""Works in the current folder until the file named by its first argument says how to end."""

import json
import os
import sys
import time
from pathlib import Path

import jaxlib.xla_client  # noqa: F401

name = sys.argv[1]
facts = {"arguments": sys.argv[2:], "python": sys.executable, "variables": dict(os.environ)}
try:
    Path(f"{name}.started").write_text(json.dumps({**facts, "pid": os.getpid()}))
    print(f"{name} trains", flush=True)
    while not Path(name).exists():
        sum(range(100_000))
        time.sleep(0.005)
except KeyboardInterrupt:
    Path(f"{name}.saving").touch()
    while not Path(name).exists():
        time.sleep(0.05)
if Path(name).read_text() == "crash":
    raise KeyError(name)
