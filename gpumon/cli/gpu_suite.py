"""`gpumon gpu-suite` runs the suite for real cards."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from gpumon.cli.options import VersionFlag
from gpumon.cli.terminal import show


def gpu_suite(
    pythons: Annotated[
        list[str] | None,
        typer.Option(
            "--python", metavar="PATH", help="Run the jobs in this Python. May be repeated."
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Write the results and recordings here.")
    ] = Path("gpu-suite"),
    parts: Annotated[
        list[str] | None,
        typer.Option("--part", metavar="NAME", help="Run only this part. May be repeated."),
    ] = None,
    only: Annotated[
        str, typer.Option(metavar="TEXT", help="Run only checks whose name contains this.")
    ] = "",
    on_cpu: Annotated[
        bool, typer.Option("--cpu", help="Run the jobs on the CPU, with a stand-in driver.")
    ] = False,
    simulated: Annotated[bool, typer.Option("--simulated", hidden=True)] = False,
    small: Annotated[bool, typer.Option("--small", help="Run a few checks, briefly.")] = False,
    _version: VersionFlag = False,
) -> None:
    """Test gpumon itself on this card, with PyTorch, JAX or TensorFlow jobs (about 2 hours)."""
    from gpumon.suite.jobs import Device
    from gpumon.suite.results import Result
    from gpumon.suite.runner import Options, run_suite

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    failures = 0
    card = Device.SIMULATED_CARD if simulated else Device.CARD
    device = Device.CPU if on_cpu else card
    for part, row in run_suite(Options(pythons or (), out, parts or (), only, device, small)):
        failures += row.result is Result.FAILED
        show([f"{row.result:8} {part}: {row.check}: {row.seen}"])
    show([f"{failures or 'None'} failed. The table is in {out / 'results.md'}."])
    raise typer.Exit(1 if failures else 0)
