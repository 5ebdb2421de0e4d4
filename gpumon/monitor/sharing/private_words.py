"""This module finds the names that a report or a recording from this computer must omit."""

import contextlib
import getpass
import socket
from pathlib import Path


def names_on_this_computer() -> list[str]:
    host = socket.gethostname()
    names = [host, host.split(".")[0], Path.home().name]
    with contextlib.suppress(OSError, KeyError):
        names.append(getpass.getuser())
    return names
