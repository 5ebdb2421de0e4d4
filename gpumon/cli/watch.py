"""`gpumon watch` and `gpumon replay`."""

import contextlib
import math
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from gpumon.cli.background_printer import BackgroundPrinter, show_or_exit
from gpumon.cli.options import VersionFlag
from gpumon.cli.terminal import show, warn
from gpumon.cli.terminal_sink import TerminalSink
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.settings.store import SettingsFile
from gpumon.monitor.state.views import AlertRaised, Sampled

_LAST_LINES_WAIT_S = 2
JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
DemoFlag = Annotated[bool, typer.Option("--demo", help="Play simulated jobs.")]


def watch(
    json: JsonFlag = False,
    duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Stop after this long.")
    ] = None,
    prometheus: Annotated[
        str | None,
        typer.Option(metavar="[HOST:]PORT", help="Serve metrics, on loopback by default."),
    ] = None,
    hosts: Annotated[
        list[str] | None,
        typer.Option("--host", metavar="HOST", help="Also watch this SSH host. May be repeated."),
    ] = None,
    record: Annotated[
        Path | None,
        typer.Option(metavar="FILE.jsonl", help="Also write a redacted recording, for replay."),
    ] = None,
    demo: DemoFlag = False,
    _version: VersionFlag = False,
) -> None:
    """Watch jobs without a window, until Ctrl+C."""
    stops: list[int] = []

    def stop(number: int, _frame: object) -> None:
        """Let the sample that is being handled reach the history. A second signal does not wait."""
        stops.append(number)
        signal.signal(number, signal.default_int_handler)

    for number in (signal.SIGINT, signal.SIGTERM):  # A background job starts with SIGINT ignored.
        signal.signal(number, stop)
    deadline = math.inf if duration is None else time.monotonic() + duration
    with _printing() as printer, contextlib.closing(Monitor(SettingsFile())) as monitor:
        if prometheus is not None:
            from gpumon.cli.metrics import PrometheusSink

            monitor.add_sink(PrometheusSink(monitor, prometheus))
        monitor.add_sink(TerminalSink(json, printer.show))
        if record is not None:
            monitor.record_to(record)
        (monitor.start_demo if demo else monitor.watch_everything)()
        for host in hosts or ():
            monitor.link(host)
        while not stops:
            printer.check()
            if monitor.problem:
                printer.warn(monitor.problem)
            monitor.problem = None
            if (left := deadline - time.monotonic()) <= 0:
                return
            monitor.poll(wait_s=min(left, 1.0))
        raise KeyboardInterrupt


@contextlib.contextmanager
def _printing() -> Iterator[BackgroundPrinter]:
    """At the end of `--duration` it waits for a slow reader. After Ctrl+C it hardly does."""
    printer = BackgroundPrinter()
    try:
        yield printer
        printer.finish(None)
        printer.check()
    except KeyboardInterrupt:
        if not printer.finish(_LAST_LINES_WAIT_S):
            os._exit(0)  # All else is closed, and a normal exit would wait to flush the output.
    except Exception:
        printer.finish(_LAST_LINES_WAIT_S)
        raise


def replay(
    file: Annotated[Path, typer.Argument(help="From gpumon, nvidia-smi, GPU-Z or HWiNFO.")],
    json: JsonFlag = False,
    gpu: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Judge this card, not the busiest.")
    ] = None,
    columns: Annotated[
        str, typer.Option(metavar="A,B,...", help="The columns of a table with no header.")
    ] = "",
    _version: VersionFlag = False,
) -> None:
    """Judge a recording, as if its jobs were running now."""
    from gpumon.monitor.replay import replay as replay_recording

    settings, problem = SettingsFile().load()
    warn(problem)
    alerts, terminal = 0, TerminalSink(json, show_or_exit)
    names = columns.split(",") if columns else []
    for event in replay_recording(file, settings.thresholds, gpu, names):
        alerts += isinstance(event, AlertRaised)
        if not isinstance(event, Sampled):
            terminal.send([event])
    if not json:
        show([f"{alerts or 'No'} alert{'' if alerts == 1 else 's'}."])
