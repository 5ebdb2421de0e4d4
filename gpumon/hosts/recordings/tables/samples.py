"""A table, played as one training job that holds one of its cards."""

import itertools
import math
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import IO

from gpumon.hosts.recordings.tables.header import find_header, header_named
from gpumon.hosts.recordings.tables.reader import TableReader
from gpumon.hosts.recordings.tables.rows import RowWalker
from gpumon.hosts.recordings.tables.series import CardSeries
from gpumon.model.errors import RecordingError
from gpumon.model.readings.gpus import Driver, DriverState, Gpu, GpuProcess
from gpumon.model.readings.jobs import Job, JobReading
from gpumon.model.readings.samples import Machine, Sample
from gpumon.model.results.recordings import Summary, choose_card

_DRIVER = Driver(DriverState.OK, "The readings come from a recording.")
_PID = 0
_MOST_TITLE_ROWS = 50
_LONGEST_LINE = 100_000


def read_table(
    file: IO[str], path: Path, gpu: int | None, columns: Sequence[str]
) -> tuple[Iterator[Sample], Summary]:
    """Checks the whole file first, so that a bad one raises RecordingError before any verdict."""
    lines = iter(lambda: file.readline(_LONGEST_LINE), "")
    first = list(itertools.islice(lines, _MOST_TITLE_ROWS))
    if not "".join(first).strip():
        raise RecordingError("the file is empty")
    header = header_named(columns, first) if columns else find_header(first)
    above, saved = header.rows_above_the_data, max(path.stat().st_mtime, 86_400)
    reader = TableReader(
        header, date.fromtimestamp(saved), above > 0 and first[above - 1] in first[above:]
    )
    rest = itertools.chain(first[above:], lines)
    walker = RowWalker(header, reader)
    walker.walk(rest)
    are_numbered = all(key.isascii() and key.isdigit() for key in reader.cards)
    cards = {
        int(key[:9]) if are_numbered else number: series
        for number, (key, series) in enumerate(reader.cards.items())
    }
    number = choose_card({n: series.mean_percent for n, series in cards.items()}, gpu)
    series = cards[number or 0]
    summary = Summary(
        abs(series.last - series.first),
        series.mean_percent,
        number,
        len(cards),
        series.has_cpu,
        reader.has_times,
        walker.cut_off,
    )
    return _samples(series, number or 0, path), summary


def _samples(series: CardSeries, index: int, path: Path) -> Iterator[Sample]:
    start = min(series.first, series.last)
    job = Job(f"{_PID}-{start:.2f}", _PID, start, path.name, str(path), known_to_train=True)
    previous = start - 1
    for row in series.oldest_first():
        time = row[0]
        if time == previous:
            continue
        known = (None if math.isnan(value) else value for value in row[1:])
        load, cores, memory, ram, disk, memory_total, ram_total = known
        gpu = Gpu(
            uuid="recorded",
            index=index,
            name=series.name,
            load_percent=load,
            memory_used_mib=memory,
            memory_total_mib=memory_total,
            processes=(GpuProcess(_PID, memory_mib=memory),),
        )
        reading = JobReading(job, (_PID,), cores, ram, disk)
        machine = Machine(ram_total_mib=ram_total)
        yield Sample(time, time - previous, machine, _DRIVER, (gpu,), (reading,))
        previous = time
