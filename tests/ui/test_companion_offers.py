"""The companion, from the offer to its removal. The samples are scripted, and the agent is real."""

import pytest
from PySide6.QtWidgets import QMessageBox

from gpumon.model.readings.profiles import Barrier, ProcessUse, Profile, Refusal
from gpumon.model.wire.protocol import ProfileJob
from gpumon.ui.window.dialogs.companion_dialog import OFFER
from tests.rig.scripted import HalfRealHost, job_in
from tests.rig.simulation import PID, REFUSED
from tests.rig.waiting import PATIENCE_S
from tests.rig.window import buttons


@pytest.fixture
def host():
    return HalfRealHost()


def refuse(host, **ways):
    refusal = Refusal(Barrier.PTRACE, "kernel.yama.ptrace_scope is 1", companion_helps=True, **ways)
    host.stacks, host.profile = (
        REFUSED,
        Profile("train.py", 6, (ProcessUse(PID, 0, 1.0),), refusal=refusal),
    )


def test_a_refused_read_offers_it_and_settings_removes_it(
    window, host, miniature, click, see, qtbot
):
    refuse(host)
    host.run(30, cores=0.0, job=job_in(miniature))
    see(window, "can neither name a line nor notice a stall")
    click(window, "Let gpumon look into it…")
    click(window, OFFER)
    dialog = window.why_page.companion_dialog
    see(dialog, "Any other program that you run")
    see(dialog, f"Add the file {miniature.packages}/gpumon_companion.pth")
    assert not list(miniature.packages.glob("gpumon*"))
    click(dialog, "Add")
    see(dialog, "The companion is added")
    click(dialog, "Close")
    assert len(list(miniature.packages.glob("gpumon*"))) == 3

    click(window, "Settings")
    see(window, "These have it:")
    names = window.settings_page.companions.names
    assert names.currentItem().text() == str(miniature.prefix)
    buttons(window)["Remove…"].click()
    click(window.findChild(QMessageBox), "Remove")
    qtbot.waitUntil(lambda: not names.count(), timeout=PATIENCE_S * 1000)
    assert not list(miniature.packages.glob("gpumon*"))


def test_a_self_test_offers_it(window, host, miniature, click, see):
    host.run(40, holds=False, job=job_in(miniature.tensorflow()))
    click(window, "Run the self-test")
    see(window, "Let gpumon inspect this environment's jobs")
    buttons(window)[OFFER].click()
    dialog = window.self_test_page.results.companion_dialog
    click(dialog, "Add")
    click(dialog, "Close")
    assert (miniature.packages / "gpumon_companion.pth").exists()
    assert OFFER not in buttons(window)


def test_in_wsl_root_is_used_only_once_the_user_has_agreed(window, host, click, see):
    def elevated():
        return [each for each in host.asked if isinstance(each, ProfileJob) and each.elevated]

    refuse(host, can_prompt=True, needs_no_password=True)
    host.run(150, gpu=8)
    click(window, "Why?")
    click(window, "Read it as administrator…")
    box = window.findChild(QMessageBox)
    assert ("until the job or gpumon ends" in box.text(), elevated()) == (True, [])
    click(box, "Read it")
    assert len(elevated()) == 1
