from pathlib import Path

import pytest

from gpumon.hosts.kinds import host_named
from gpumon.model.source_lines import Location
from gpumon.monitor.desktop import editors

AWKWARD = "/home/a b/x&y; z.py"


@pytest.fixture(autouse=True)
def all_installed(monkeypatch):
    monkeypatch.setattr(editors.shutil, "which", lambda name: name)


def test_a_file_s_name_is_one_argument_of_each_command():
    commands = editors.editor_commands(Location(AWKWARD, 7), host_named("local"))
    assert [command[1:] for command in commands.values()] == [
        ["--goto", f"{AWKWARD}:7"],
        ["--line", "7", str(Path(AWKWARD))],
        [str(Path(AWKWARD))],
    ]


@pytest.mark.parametrize(
    ("file", "on_windows"),
    [("/home/a/t.py", r"\\wsl$\Ubuntu\home\a\t.py"), ("/mnt/c/work/t.py", r"C:\work\t.py")],
)
def test_a_file_in_wsl(file, on_windows):
    commands = editors.editor_commands(Location(file, 7), host_named("wsl:Ubuntu"))
    assert commands["VS Code"][1:] == ["--remote", "wsl+Ubuntu", "--goto", f"{file}:7"]
    assert commands["PyCharm"][-1] == commands["The system's editor"][-1] == on_windows


def test_only_vs_code_reaches_another_machine_and_none_a_file_with_no_path():
    assert list(editors.editor_commands(Location("/t.py", 7), host_named("lab"))) == ["VS Code"]
    for file in ("<string>", "--wait", "Untitled.ipynb"):
        assert editors.editor_commands(Location(file, 7), host_named("local")) == {}
