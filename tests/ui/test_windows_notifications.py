"""Windows' notification service cannot run here, so a mock with the library's names stands in."""

import sys
import threading
from types import SimpleNamespace

import pytest

from gpumon.ui import windows_notifications
from gpumon.ui.windows_notifications import WindowsNotifications

ACTIONS = {"default": "Open", "why": "Why?", "snooze": "Snooze for 1 hour"}


@pytest.fixture
def centre(monkeypatch):
    shown = []
    library = SimpleNamespace(
        InteractableWindowsToaster=lambda *_: SimpleNamespace(
            show_toast=shown.append, remove_toast=shown.remove
        ),
        Toast=lambda text_fields, **options: SimpleNamespace(text_fields=text_fields, **options),
        ToastButton=lambda content, arguments: (content, arguments),
        ToastDuration=SimpleNamespace(Long="long"),
    )
    monkeypatch.setitem(sys.modules, "windows_toasts", library)
    monkeypatch.setattr(windows_notifications, "_register_the_app", lambda: None)
    return shown


@pytest.mark.parametrize(("arguments", "action"), [("why", "why"), ("the toast's tag", "default")])
def test_it_stays_until_it_is_clicked_on_another_thread(session, centre, qtbot, arguments, action):
    notifications = WindowsNotifications(session)
    notifications.show("job", "Title", "Body", ACTIONS, pytest.fail)
    (toast,) = centre
    assert toast.actions == [("Why?", "why"), ("Snooze for 1 hour", "snooze")]
    with qtbot.waitSignal(notifications.chosen) as chosen:
        threading.Thread(
            target=toast.on_activated, args=[SimpleNamespace(arguments=arguments)]
        ).start()
    assert (chosen.args, centre) == (["job", action], [])


def test_without_the_service_the_tray_balloon_takes_over(session, monkeypatch):
    monkeypatch.setitem(sys.modules, "windows_toasts", None)
    failures = []
    WindowsNotifications(session).show("job", "Title", "Body", ACTIONS, lambda: failures.append(1))
    assert failures == [1]
