"""Several commands share these options."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import typer

from gpumon import __version__
from gpumon.cli.terminal import show
from gpumon.hosts.kinds import host_named
from gpumon.model.errors import UserError
from gpumon.model.hosts import Host


class Desktop(NamedTuple):
    """The command line calls these parts of the tray app, which it must not import."""

    start_app: Callable[[Sequence[str]], int]
    """This takes the names of the app's flags, and returns its exit code."""
    draw_png: Callable[[str], bytes]


def _print_version(wanted: bool) -> None:
    if wanted:
        show([f"gpumon {__version__}"])
        raise typer.Exit


def host_option(help_text: str) -> Any:
    return typer.Option("--host", metavar="HOST", parser=host_named, help=help_text)


VersionFlag = Annotated[
    bool,
    typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version."),
]
DemoFlag = Annotated[bool, typer.Option("--demo", help="Show simulated jobs.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
HostOption = Annotated[Host, host_option("Work on this SSH host, wsl:DISTRIBUTION or slurm:HOST.")]
JobArgument = Annotated[
    str,
    typer.Argument(metavar="PID", help="The job's process id, or on a cluster its id in Slurm."),
]


def pid_in(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,30}", text):
        raise UserError(f"Invalid value for 'PID': it has to be a whole number, not “{text[:40]}”.")
    return int(text)
