"""What the scripts share. Each runs until it is ended, with the fault that its argument names."""

import functools
import os
import sys
import tempfile
from pathlib import Path

FAULT = sys.argv[1]
sys.path.append(str(Path(__file__).parents[2] / "progress"))
os.chdir(tempfile.mkdtemp())


@functools.cache
def _announce():
    print("training", flush=True)


def announce(*_, **__):
    _announce()
