"""On Linux, the menu and the login start gpumon through freedesktop.org desktop entries."""

import os
import re
import sys
from pathlib import Path

import platformdirs

from gpumon.resource_files import resource

_ENTRY = """[Desktop Entry]
Type=Application
Name=gpumon
GenericName=GPU monitor for training jobs
Comment=Is your training job using the GPU, and if not, why not?
Exec={command}{flags}
Icon=gpumon
Categories=System;Monitor;
Keywords=GPU;CUDA;TensorFlow;PyTorch;JAX;
StartupWMClass=gpumon
Actions=self-test;

[Desktop Action self-test]
Name=Run the self-test
Exec={command} --self-test
"""


def add_to_menu() -> None:
    """Point the menu entry at the running copy of gpumon, which is known to work."""
    data = platformdirs.user_data_path()
    _write(data / "applications/gpumon.desktop", _entry(""))
    _write(data / "icons/hicolor/scalable/apps/gpumon.svg", resource("gpumon.svg").read_text())
    if starts_at_login():
        set_start_at_login(True)


def starts_at_login() -> bool:
    """Return whether the autostart entry exists, and the desktop has not switched it off."""
    text = _autostart().read_text(errors="replace") if _autostart().exists() else None
    return text is not None and not re.search(r"(?m)^(Hidden=true|X-.*-enabled=false)", text)


def set_start_at_login(wanted: bool) -> None:
    if wanted:
        _write(_autostart(), _entry(" --hidden"))
    else:
        _autostart().unlink(missing_ok=True)


def _autostart() -> Path:
    return platformdirs.user_config_path() / "autostart/gpumon.desktop"


def _entry(flags: str) -> str:
    is_script = os.path.basename(sys.argv[0]) == "gpumon"
    words = [os.path.abspath(sys.argv[0])] if is_script else [sys.executable, "-P", "-m", "gpumon"]
    return _ENTRY.format(command=" ".join(map(_quoted, words)), flags=flags)


def _quoted(word: str) -> str:
    """Escape a word once as an argument, and once more as a value in a desktop entry."""
    if re.fullmatch(r"[\w./-]+", word):
        return word
    argument = re.sub(r'["`$\\]', r"\\\g<0>", word).replace("%", "%%")
    return '"{}"'.format(argument.replace("\\", "\\\\").replace("\n", "\\n"))


def _write(path: Path, text: str) -> None:
    content = os.fsencode(text)
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
