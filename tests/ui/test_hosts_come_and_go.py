"""Pages outlive the machines that they show."""

import threading

import pytest

from gpumon.hosts.kinds import host_named, ssh
from gpumon.model.readings.gpus import Driver, DriverState
from gpumon.model.selftest.environments import Target
from gpumon.model.wire.protocol import AgentLeft
from gpumon.ui.window.widgets.chooser import Choice
from tests.rig.scripted import HalfRealHost, ScriptedHost
from tests.rig.waiting import PATIENCE_S
from tests.rig.window import buttons


def in_wsl(session, host):
    host.host = host_named("wsl:Ubuntu")
    session.monitor.add_host(host)
    return host


def test_a_card_that_windows_lets_rest_shows_the_load_that_wsl_reads(app, session, host):
    ubuntu = in_wsl(session, ScriptedHost())
    host.run(2, job=None)
    host.run(2, job=None, driver=Driver(DriverState.ASLEEP, "No job is busy."))
    ubuntu.run(2, gpu=95)
    assert [card.gpu.load_percent for card in session.monitor.cards] == [95]


def test_a_distribution_that_stops_during_why_is_not_started_again(window, session, wsl, see):
    ubuntu = in_wsl(session, ScriptedHost())
    ubuntu.run(15, gpu=8)
    window.ask_why(session.monitor.jobs[0].key)
    ubuntu.deliver(AgentLeft())
    see(window, "The job cannot be read")
    see(window, "This is about a run that has ended")
    window.why_page.ask(window.why_page.job)
    see(window, "WSL Ubuntu is no longer watched")
    assert list(session.monitor.links) == ["local"]


@pytest.fixture
def tested_in_wsl(window, session, card, miniature, click, see):
    ubuntu, page = in_wsl(session, HalfRealHost()), window.self_test_page
    target = Target(str(miniature.tensorflow(overlooks=["cusolver"]).cuda().python))
    click(window, "Self-test")
    page.targets.pick(Choice("there", "", "", "", target, host=ubuntu.host))
    click(page, "Quick checks only")
    see(page, "cannot find cuSOLVER")
    return ubuntu, page, target


def test_results_do_not_stay_for_the_same_path_on_another_machine(tested_in_wsl):
    _, page, target = tested_in_wsl
    assert "Apply…" in buttons(page)
    page.targets.pick(Choice("here", "", "", "", target, host="local"))
    assert "Apply…" not in buttons(page)


def test_an_apply_on_a_machine_that_has_left_fails_and_can_be_closed(tested_in_wsl, click, see):
    ubuntu, page, _ = tested_in_wsl
    click(page, "Apply…")
    dialog = page.results.dialog
    see(dialog, "Make this change?")
    ubuntu.deliver(AgentLeft())
    click(dialog, "Apply")
    see(dialog, "WSL Ubuntu is no longer watched")
    click(dialog, "Close")
    assert not dialog.isVisible()


def test_cancel_adds_no_machine(window, session, click, qtbot, monkeypatch):
    answer, before = threading.Event(), set(threading.enumerate())
    monkeypatch.setattr(
        ssh.SshHost, "check", lambda *_: None if answer.wait(PATIENCE_S) else "late"
    )
    monkeypatch.setattr(ssh.SshHost, "connect", pytest.fail)
    window.add_machine()
    window.machine_dialog.address.setText("lab")
    click(window.machine_dialog, "Connect")
    click(window.machine_dialog, "Cancel")
    answer.set()
    for thread in set(threading.enumerate()) - before:
        thread.join(PATIENCE_S)
    session.monitor.poll()
    assert session.settings.machines == ()
