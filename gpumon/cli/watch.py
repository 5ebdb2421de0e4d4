"""`gpumon watch` prints the events of live jobs, and `gpumon replay` those of a recording."""

import contextlib
import math
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from gpumon.cli.background_printer import BackgroundPrinter, background_printer, show_or_exit
from gpumon.cli.events import as_json, as_text
from gpumon.cli.options import DemoFlag, VersionFlag, host_option
from gpumon.cli.terminal import show, warn
from gpumon.model.hosts import Host
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.settings.store import SettingsFile
from gpumon.monitor.state.views import AlertRaised, Event, Sampled

JsonLinesFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")]


class _TerminalSink:
    def __init__(self, json: bool, printer: BackgroundPrinter) -> None:
        self._format = as_json if json else as_text
        self._printer = printer

    def send(self, events: Sequence[Event]) -> None:
        for event in events:
            line = self._format(event)
            if line:
                self._printer.show(line, isinstance(event, Sampled))

    def close(self) -> None:
        """Do nothing, as the printer flushes its own lines."""


def watch(
    json: JsonLinesFlag = False,
    duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Stop after this long.")
    ] = None,
    prometheus: Annotated[
        str | None,
        typer.Option(metavar="[HOST:]PORT", help="Serve metrics, by default only locally."),
    ] = None,
    hosts: Annotated[
        list[Host] | None, host_option("Also watch this SSH host, or slurm:HOST. May be repeated.")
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
        """Stop once the current sample is in the history. A second signal stops at once."""
        stops.append(number)
        signal.signal(number, signal.default_int_handler)

    for number in (signal.SIGINT, signal.SIGTERM):  # A background job starts with SIGINT ignored.
        signal.signal(number, stop)
    deadline = math.inf if duration is None else time.monotonic() + duration
    with background_printer() as printer, contextlib.closing(Monitor(SettingsFile())) as monitor:
        if prometheus is not None:
            from gpumon.cli.metrics import PrometheusSink

            monitor.add_sink(PrometheusSink(monitor, prometheus))
        monitor.add_sink(_TerminalSink(json, printer))
        if record is not None:
            monitor.record_to(record)
        if demo:
            monitor.start_demo()
        else:
            monitor.watch_everything()
        for host in hosts or ():
            monitor.link(host)
        while not stops:
            printer.raise_if_failed()
            if monitor.problem:
                printer.warn(monitor.problem)
            monitor.problem = None
            left_s = deadline - time.monotonic()
            if left_s <= 0:
                return
            monitor.poll(wait_s=min(left_s, 1.0))
        raise KeyboardInterrupt


def replay(
    file: Annotated[
        Path, typer.Argument(help="A recording or log from gpumon, nvidia-smi, GPU-Z or HWiNFO.")
    ],
    json: JsonLinesFlag = False,
    gpu: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Judge card N instead of the busiest.")
    ] = None,
    columns: Annotated[
        str, typer.Option(metavar="A,B,...", help="Name the columns of a headerless table.")
    ] = "",
    _version: VersionFlag = False,
) -> None:
    """Judge a recording, as if its jobs were running now."""
    from gpumon.monitor.replay import replay as replay_recording

    settings, problem = SettingsFile().load()
    warn(problem)
    alerts, format_event = 0, as_json if json else as_text
    names = columns.split(",") if columns else []
    for event in replay_recording(file, settings.thresholds, gpu, names):
        alerts += isinstance(event, AlertRaised)
        line = None if isinstance(event, Sampled) else format_event(event)
        if line:
            show_or_exit(line)
    if not json:
        show([f"{alerts or 'No'} alert{'' if alerts == 1 else 's'}."])
