"""`gpumon send-test` checks that messages reach the user."""

import typer

from gpumon.cli.options import VersionFlag
from gpumon.cli.terminal import show, warn
from gpumon.model.errors import UserError
from gpumon.model.services import NextStep, service_name
from gpumon.monitor.alerts.outbox import TEST, send
from gpumon.monitor.settings.store import SettingsFile


def send_test(_version: VersionFlag = False) -> None:
    """Send a test message to each of the services in the settings."""
    file = SettingsFile()
    settings, problem = file.load()
    warn(problem)
    if not settings.notify_urls:
        raise UserError(
            f"There is nowhere to send it. Add Apprise URLs to notify_urls in {file.path}."
        )
    failures = 0
    for url in settings.notify_urls:
        failure = send(url, TEST)
        failures += failure is not None
        name = service_name(url)
        if failure is None:
            show([f"Sent to {name}."])
        elif failure.next_step is NextStep.UNSURE:
            show([f"Not confirmed by {name}: {failure.reason}."])
        else:
            show([f"Not sent to {name}: {failure.reason}."])
    raise typer.Exit(1 if failures else 0)
