"""The first release, taken from the repository's history."""

import subprocess
from pathlib import Path

import pytest

FIRST_RELEASE = "2a64f26"


def unpack_first_release(folder):
    folder.mkdir(parents=True, exist_ok=True)
    command = ["git", "-C", Path(__file__).parents[2], "archive", FIRST_RELEASE]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This copy of the repository lacks commit {FIRST_RELEASE}.")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
