"""This module runs parts of the suite, and saves the table after each check."""

import contextlib
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpumon import __version__
from gpumon.hosts.kinds import LOCAL
from gpumon.model.errors import UserError
from gpumon.model.selftest.environments import Environment
from gpumon.monitor.monitor import Monitor
from gpumon.suite.harness import CheckFailedError, Plan
from gpumon.suite.jobs import Device, Workspace
from gpumon.suite.parts import PARTS, Check, checks_of
from gpumon.suite.results import Result, Row, save_check

_LONGEST_CHECK_S = 450
"""This leaves half a minute to clean up, so that each check ends within 8 minutes."""
_CAVEATS = {
    Device.CARD: "",
    Device.SIMULATED_CARD: " The card was simulated.",
    Device.CPU: " The jobs ran on the CPU, so this shows nothing about a real card.",
}


@dataclass(frozen=True)
class Options:
    pythons: Sequence[str]
    folder: Path
    parts: Sequence[str] = ()
    only: str = ""
    device: Device = Device.CARD
    small: bool = False


def run_suite(options: Options) -> Iterator[tuple[str, Row]]:
    """Yield each row with the name of its part, or raise UserError."""
    for part in options.parts:
        if part not in PARTS:
            raise UserError(f"There is no part “{part}”. The parts are: {', '.join(PARTS)}.")
    card, pythons = _card_and_pythons(options.pythons)
    with tempfile.TemporaryDirectory(prefix="suite-", ignore_cleanup_errors=True) as scratch:
        workspace = Workspace(pythons, Path(scratch), options.device)
        chosen = {part: _chosen(part, workspace, options) for part in options.parts or PARTS}
        if not any(chosen.values()):
            raise UserError(f"No check has “{options.only}” in its name.")
        versions = (each for found in workspace.versions.values() for each in found.items())
        packages = ", ".join(dict.fromkeys(f"{name} {version}" for name, version in versions))
        set_up = f"gpumon {__version__} on {card}, with {packages}.{_CAVEATS[options.device]}"
        try:
            (options.folder / "recordings").mkdir(parents=True, exist_ok=True)
            for part, checks in chosen.items():
                yield from _run_part(part, checks, workspace, set_up, options)
        except OSError as error:
            raise UserError(f"{error.filename or options.folder}: {error.strerror}.") from error


def _chosen(part: str, workspace: Workspace, options: Options) -> list[Check]:
    """Return the part's checks to run. An exact name excludes checks that only contain it."""
    checks = list(checks_of(part, workspace))
    named = [check for check in checks if check.name == options.only]
    named = named or [check for check in checks if options.only in check.name]
    return [check for check in named if check.in_a_small_run or options.only or not options.small]


def _run_part(
    part: str, checks: list[Check], workspace: Workspace, set_up: str, options: Options
) -> Iterator[tuple[str, Row]]:
    for check in checks:
        deadline = time.monotonic() + _LONGEST_CHECK_S
        plan = Plan(workspace, options.folder / "recordings", deadline, options.small)
        rows = list(_rows_of(check, plan))
        save_check(options.folder, part, check.name, set_up, rows, PARTS)
        yield from ((part, row) for row in rows)


def _rows_of(check: Check, plan: Plan) -> Iterator[Row]:
    if check.lacks:
        yield Row(check.name, "", f"It needs {' and '.join(check.lacks)}.", Result.SKIPPED)
        return
    try:
        yield from check.run(plan)
    except CheckFailedError as error:
        yield Row(check.name, "it runs", str(error), Result.FAILED)


def _card_and_pythons(pythons: Sequence[str]) -> tuple[str, list[str]]:
    """Return a description of the card, and the given Pythons or else the likeliest one."""
    with contextlib.closing(Monitor(None)) as monitor:
        monitor.set_viewing(True)
        state, found = monitor.link(LOCAL).state, list[list[Environment] | str]()
        if not pythons:
            monitor.environments.find(LOCAL, found.append)
        while not (state.driver and (pythons or found)):
            monitor.poll(wait_s=0.2)
        if not state.cards:
            raise UserError(f"The suite needs an NVIDIA card. {state.driver.reason}")
        card = f"{next(iter(state.cards.values())).name}, driver {state.driver.version}"
    if pythons:
        # The jobs run in another folder. Resolving a venv's link would leave the venv.
        return card, [
            str(Path(each).absolute()) if Path(each).exists() else each for each in pythons
        ]
    if isinstance(found[0], str) or not found[0]:
        raise UserError("No Python was found. Name one with --python.")
    return card, [found[0][0].python]
