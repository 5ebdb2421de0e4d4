"""gpumon keeps the user's settings, history and state in these folders."""

import os
from pathlib import Path

import platformdirs

from gpumon.atomic_files import make_private


def config_folder() -> Path:
    return platformdirs.user_config_path("gpumon", appauthor=False, roaming=True)


def data_folder() -> Path:
    return platformdirs.user_data_path("gpumon", appauthor=False)


def state_folder() -> Path:
    return platformdirs.user_state_path("gpumon", appauthor=False)


def make_all_private() -> None:
    """Close these folders and their files to other users, as earlier releases left them open."""
    if os.name == "nt":
        return
    for folder in (config_folder(), data_folder(), state_folder()):
        for parent, folders, files in os.walk(folder):
            make_private(Path(parent))
            # The companion's files are private already, and a file's mode there is an exit status.
            folders[:] = [name for name in folders if name != "endings"]
            for path in (Path(parent, name) for name in files):
                if not path.is_symlink():
                    make_private(path)
