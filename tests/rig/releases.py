"""Earlier releases, taken from the repository's history."""

import subprocess
from pathlib import Path

import pytest

FIRST_RELEASE, SECOND_RELEASE = "2a64f26", "bb306fd"


def unpack_release(folder, commit=FIRST_RELEASE):
    folder.mkdir(parents=True, exist_ok=True)
    command = ["git", "-C", Path(__file__).parents[2], "archive", commit]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This copy of the repository lacks commit {commit}.")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
