"""The built installer, from a silent install to its removal, under Wine."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import pefile
import pytest

from gpumon import __version__
from tests.rig.miniature import write
from tests.rig.releases import unpack_release
from tests.rig.waiting import wait_for
from tests.rig.wine import build_installer, windows_path, windows_python

pytestmark = [pytest.mark.installer, pytest.mark.timeout(900)]

APPS = r"Microsoft\Windows\CurrentVersion\Uninstall\gpumon"
RUN = r"Microsoft\Windows\CurrentVersion\Run"
WINDOWED, CONSOLE = 2, 3
RELEASED_HISTORY = Path(__file__).parents[1] / "history/released/history-1.sqlite"


def test_what_was_built(installer):
    assert pefile.PE(installer, fast_load=True).FILE_HEADER.Machine == 0x8664
    with zipfile.ZipFile(installer.with_name(f"gpumon-{__version__}-portable.zip")) as portable:
        for name, subsystem in (("gpumon.exe", WINDOWED), ("gpumon-cli.exe", CONSOLE)):
            program = pefile.PE(data=portable.read(f"gpumon/{name}"))
            details = program.FileInfo[0][0].StringTable[0].entries
            assert subsystem == program.OPTIONAL_HEADER.Subsystem
            assert details[b"ProductVersion"] == __version__.encode()
            kinds = {entry.id for entry in program.DIRECTORY_ENTRY_RESOURCE.entries}
            assert pefile.RESOURCE_TYPE["RT_GROUP_ICON"] in kinds
        licences = " ".join(name.lower() for name in portable.namelist() if "/Licences/" in name)
    for library in ("python-3", "openssl", "lgpl-3", "numpy", "psutil", "py_spy", "pyelftools"):
        assert library in licences


def test_install_start_upgrade_while_running_and_uninstall(wine, desktop, processes):
    def has_tray_icon():
        return "explorer.exe" in desktop.tray_tree()  # Wine's shell draws it.

    desktop.start_tray()
    wine.install("/AUTOSTART")
    menu = wine.home / "AppData/Roaming/Microsoft/Windows/Start Menu/Programs"
    assert {link.name for link in menu.glob("*.lnk")} == {"gpumon.lnk", "gpumon self-test.lnk"}
    assert __version__ in wine.registry(APPS)
    assert wine.run(wine.cli[1], "--version").stdout.strip() == f"gpumon {__version__}"

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    app = processes.start(
        ["wine", "start", "/wait", "/unix", wine.program / "gpumon.exe"], wine.variables, **quiet
    )
    wait_for(desktop.app_windows, "the window")
    wait_for(has_tray_icon, "the tray icon")
    settings = wine.home / "AppData/Roaming/gpumon/settings.json"
    wait_for(settings.exists)

    history = write(wine.home / "AppData/Local/gpumon/history.damaged-1.sqlite", "runs")
    users_own = write(wine.program / "Lib/notes.txt", "mine")
    wine.install()
    app.wait()
    wait_for(has_tray_icon, "the new copy's tray icon")
    assert json.loads(settings.read_text())["welcomed"]
    assert "gpumon.exe" in wine.registry(RUN)

    wine.run_quietly(wine.program / "uninstall.exe", "/S")
    wait_for(lambda: not (wine.program / "uninstall.exe").exists(), "the files to go")
    wait_for(lambda: __version__ not in wine.registry(APPS), "the uninstaller")
    left = {path for path in wine.program.rglob("*") if path.is_file()}
    assert left == {users_own, wine.program / "ucrtbase.dll"}
    assert (history.exists(), settings.exists(), list(menu.glob("*.lnk"))) == (True, True, [])
    assert "gpumon.exe" not in wine.registry(RUN)


@pytest.mark.wine
def test_the_uninstaller_removes_the_companions_if_told_to(wine, monkeypatch):
    monkeypatch.delenv("XDG_STATE_HOME")  # It has no drive, so it would move with the folder.
    python = windows_python("plain", "3.12", "colorama")
    for flags, left in ((["/S"], 1), (["/S", "/PURGE"], 0)):
        wine.install()
        added = wine.run(wine.cli[1], "companion", "add", "--python", windows_path(python), "--yes")
        assert added.returncode == 0
        wine.run_quietly(wine.program / "uninstall.exe", *flags)
        wait_for(lambda: __version__ not in wine.registry(APPS), "the uninstaller")
        assert len(list(python.parent.rglob("gpumon_companion.pth"))) == left


@pytest.mark.wine
def test_it_upgrades_over_the_first_release_while_that_runs(wine, desktop, processes, tmp_path):
    def modules():
        return {path.stem for path in (wine.program / "Lib/site-packages/gpumon/monitor").glob("*")}

    old = build_installer(tmp_path / "dist", unpack_release(tmp_path / "old"))
    desktop.start_tray()
    wine.install("/AUTOSTART", installer=old)
    assert wine.run(wine.cli[1], "--version").stdout.strip() == "gpumon 0.1.0"
    kept, settings = wine.home / "AppData/Local/gpumon", wine.home / "AppData/Roaming/gpumon"
    write(settings / "settings.json", '{"version": 1, "theme": "dark"}')
    kept.mkdir(parents=True, exist_ok=True)
    shutil.copy(RELEASED_HISTORY, kept / "history.sqlite")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    app = processes.start(
        ["wine", "start", "/wait", "/unix", wine.program / "gpumon.exe"], wine.variables, **quiet
    )
    wait_for(desktop.app_windows, "the window")
    assert "inquiries" in modules()

    wine.install()
    app.wait()
    wait_for(lambda: "explorer.exe" in desktop.tray_tree(), "the new copy's tray icon")
    assert wine.run(wine.cli[1], "--version").stdout.strip() == f"gpumon {__version__}"
    assert "inquiries" not in modules()
    assert len(json.loads(wine.run(wine.cli[1], "history", "--json").stdout)) == 2
    assert json.loads((settings / "settings.json").read_text())["theme"] == "dark"
    assert "gpumon.exe" in wine.registry(RUN)

    write(kept / "endings/12.json", "a traceback")
    wine.run_quietly(wine.program / "uninstall.exe", "/S", "/PURGE")
    wait_for(lambda: not kept.exists() and not settings.exists(), lambda: [*kept.rglob("*")])
