"""`gpumon doctor` runs the self-test. Only its flags are here, so that it imports quickly."""

import contextlib
import signal
from dataclasses import replace
from enum import Enum
from typing import Annotated

import typer

from gpumon.cli.options import HostOption, JsonFlag, VersionFlag
from gpumon.hosts.kinds import LOCAL
from gpumon.model.errors import UserError
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.selftest.environments import Target
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.settings.store import SettingsFile


class FrameworkChoice(Enum):
    TENSORFLOW = "tensorflow"
    PYTORCH = "pytorch"
    JAX = "jax"


def doctor(
    python: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Test this Python, with this shell's variables."),
    ] = None,
    pid: Annotated[
        int | None,
        typer.Option("--pid", metavar="PID", help="Test this job's Python, as it was started."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Run only the quick checks.")] = False,
    as_json: JsonFlag = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print a redacted report for a forum.")
    ] = False,
    framework: Annotated[
        FrameworkChoice | None,
        typer.Option(case_sensitive=False, help="Test this one, if several are installed."),
    ] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=1, help="Limit each stage of the live test."),
    ] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Offer the first fix, then test again.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Offer to remove what --apply added.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Agree to --apply or --undo, and to testing beside a job.")
    ] = False,
    host: HostOption = LOCAL,
    _version: VersionFlag = False,
) -> None:
    """Find out whether the GPU works in a Python environment, and if not, why not."""
    if python is not None and pid is not None:
        raise UserError("Give --python or --pid, not both.")
    if python == "":
        raise UserError("--python is empty.")
    if as_json and markdown:
        raise UserError("Give --json or --markdown, not both.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.closing(Monitor(SettingsFile())) as monitor:
        monitor.link(host)
        from gpumon.cli import doctor_session  # This slow import overlaps the agent's start.

        session = doctor_session.DoctorSession(monitor, host, quick, yes, time_limit)
        name = FrameworkName[framework.name] if framework else None
        target = Target(python, pid) if python or pid is not None else session.likeliest_target()
        report = session.run(replace(target, framework=name), apply, undo)
    raise typer.Exit(doctor_session.print_report(report, as_json, markdown))
