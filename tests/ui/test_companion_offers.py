"""The companion, from the offer to its removal. The samples are scripted, and the agent is real."""

from dataclasses import replace

import pytest
from PySide6.QtWidgets import QMessageBox

from gpumon.model.readings.profiles import Barrier, ProcessUse, Profile, Refusal
from gpumon.model.results.endings import Outcome
from gpumon.model.wire.protocol import ProfileJob
from gpumon.ui.window.dialogs.companion_dialog import NEXT_TIME, OFFER
from gpumon.ui.window.welcome.page import WelcomePage
from tests.rig.runs import ended_run, store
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


def add_it(dialog, miniature, click):
    click(dialog, "Add")
    click(dialog, "Close")
    assert (miniature.packages / "gpumon_companion.pth").exists()


def choose_and_add(offer, miniature, click, qtbot):
    def is_listed():
        return any(each.detail == str(miniature.python) for each in offer.chooser.choices)

    qtbot.waitUntil(is_listed, timeout=PATIENCE_S * 1000)
    offer.chooser.setCurrentIndex(
        [c.detail for c in offer.chooser.choices].index(str(miniature.python))
    )
    click(offer, "Add the companion…")
    add_it(offer.dialog, miniature, click)
    qtbot.waitUntil(lambda: not is_listed(), timeout=PATIENCE_S * 1000)


def test_settings_offers_it(window, session, miniature, click, see, qtbot):
    session.monitor.environments.remember(str(miniature.prefix))
    click(window, "Settings")
    choose_and_add(window.settings_page.companions.offer, miniature, click, qtbot)
    see(window, "These have it:")


def test_the_welcome_page_offers_it(overview, session, miniature, click, see, qtbot):
    session.monitor.environments.remember(str(miniature.prefix))
    overview.show_welcome()
    choose_and_add(overview.findChild(WelcomePage).offer, miniature, click, qtbot)
    see(overview, "It is in my env")


def test_a_crash_in_the_history_offers_it(window, miniature, click, see):
    run = ended_run(1, outcome=Outcome.CRASHED)
    run.ending = replace(run.ending, cause="script-error")
    run.environment["Environment"] = str(miniature.prefix)
    store(run)
    click(window, "History")
    see(window, "1 run")
    click(window, "Open")
    click(window, NEXT_TIME)
    add_it(window.history_page.view.companion_dialog, miniature, click)
