"""`gpumon explain` reads a log."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpumon.cli import findings
from gpumon.cli.options import JsonFlag, VersionFlag
from gpumon.cli.terminal import show
from gpumon.model.errors import UserError


def explain(
    file: Annotated[str, typer.Argument(help="A log, a notebook, or - for standard input.")],
    as_json: JsonFlag = False,
    _version: VersionFlag = False,
) -> None:
    """Say which lines of a log matter, and what they mean."""
    from gpumon.monitor import logs  # Other commands start sooner without it.

    if file == "-" and sys.stdin is None:
        raise UserError("There is no standard input to read.")
    report = logs.explain(sys.stdin.buffer if file == "-" else Path(file))
    if as_json:
        about_gpu = {"gpu": report.gpu, "gpu_found": report.gpu_found}
        fields = {**about_gpu, **findings.report_as_json(report), "setup": vars(report.setup)}
        show([json.dumps(fields)])
    else:
        lines = [f"{report.headline}.", *findings.wrapped(report.summary)]
        lines += findings.wrapped(", ".join(report.setup.in_words), "Set-up: ", "  ")
        lines += findings.as_text(report.findings)
        show(lines)
    raise typer.Exit(findings.exit_code(report.findings))
