"""The welcome, the desktop's menu, another machine, and an error that nobody expected."""

import configparser
import logging
import os
import sys

import pytest
from PySide6.QtWidgets import QApplication, QMessageBox

from gpumon.monitor.desktop import startup
from gpumon.monitor.error_log import log_path, start_logging
from gpumon.monitor.settings.store import SettingsFile
from gpumon.ui.app import ErrorDialog
from tests.rig.miniature import Miniature, write
from tests.rig.window import choose, shown_text


@pytest.fixture
def host():
    return None


def test_the_welcome_comes_once_with_what_was_found(
    card, tmp_path, monkeypatch, app, session, click, see
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("WORKON_HOME", str(tmp_path / "envs"))
    thesis = Miniature(tmp_path / "envs/thesis").tensorflow("2.19.0").cuda()
    monkeypatch.setenv("PATH", f"{thesis.prefix}/bin:{os.environ['PATH']}")
    session.monitor.watch_everything()
    app.apply_flags("")
    window = app.open_window()
    for text in (
        "Welcome",
        "RTX 3070",
        "Version 570.86.15",
        "thesis: TensorFlow 2.19.0",
        "no tray",
    ):
        see(window, text)
    click(window, "Start gpumon when I log in")
    assert startup.starts_at_login()
    click(window, "Run the self-test")
    see(window, "TensorFlow 2.19.0, built for CUDA")
    app.apply_flags("")
    assert (SettingsFile().load()[0].welcomed, "Welcome" in shown_text(window)) == (True, False)


def test_the_menu_entry_survives_an_odd_path(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ['/my "envs"/100%/$bin/gpumon'])
    startup.add_to_menu()
    entry = configparser.ConfigParser(interpolation=None)
    entry.read(tmp_path / "xdg_data_home/applications/gpumon.desktop")
    assert entry["Desktop Entry"]["Exec"] == r'"/my \\"envs\\"/100%%/\\$bin/gpumon"'
    assert (tmp_path / "xdg_data_home/icons/hicolor/scalable/apps/gpumon.svg").exists()
    assert not startup.starts_at_login()


def test_a_machine_is_added_once_its_key_is_accepted_and_removed(
    sshd, window, session, click, see, qtbot
):
    choose(window.sidebar.more.menu(), "Add a machine…")
    dialog = window.machine_dialog
    qtbot.keyClicks(dialog.address, "lab")
    click(dialog, "Connect")
    see(dialog, "SHA256:")
    assert not sshd.known_hosts.exists()
    click(dialog, "Trust this key")
    see(window, "lab is connected")
    see(window, "RTX 3070")
    assert SettingsFile().load()[0].machines == ("lab",)
    click(window, "Settings")
    window.settings_page.ensureWidgetVisible(window.settings_page.machines)
    click(window, "Remove")
    assert (SettingsFile().load()[0].machines, list(session.monitor.links)) == ((), [])


def test_an_unexpected_error_is_logged_and_shown_once(qapp, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    start_logging()
    error_dialog = ErrorDialog()
    for _ in range(3):
        error_dialog.note(KeyError("<b>odd"))
    QApplication.processEvents()
    (box,) = [
        w for w in QApplication.topLevelWidgets() if isinstance(w, QMessageBox) and w.isVisible()
    ]
    assert str(log_path()) in box.text()
    assert "KeyError: '<b>odd'" in log_path().read_text()
    box.close()


def test_it_offers_the_ssh_config_s_hosts_and_makes_a_key(
    window, tmp_path, monkeypatch, click, see
):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(
        tmp_path / ".ssh/config",
        "Include more/*\nHost lab gpu-? # two\n  User a\nHost github.com\n",
    )
    write(tmp_path / ".ssh/more/one", 'host="cluster"\nInclude config\n')
    window.add_machine()
    dialog = window.machine_dialog
    click(dialog, "Make a key")
    see(dialog, "authorized_keys")
    assert (tmp_path / ".ssh/id_ed25519.pub").read_text().split()[1] in shown_text(dialog)
    assert [each.text() for each in dialog.known_hosts.menu().actions()] == ["cluster", "lab"]
    choose(dialog.known_hosts.menu(), "lab")
    assert dialog.address.text() == "lab"
    dialog.reject()
