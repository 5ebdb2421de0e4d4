"""This module keeps samples in the timelines, and reads them back for a recording.

Each reading is split in two. Its changing numbers are series, most of which the graphs or the rules
keep already. Its other fields are its description, which is stored only when it changes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

from gpumon.model.readings.gpus import Gpu, GpuProcess
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Machine, Sample
from gpumon.model.results import series
from gpumon.model.results.series import Row, Series
from gpumon.model.results.timeline import RECENT_S, Description, Excerpt, Timeline

_Record = TypeVar("_Record")
_NUMBER = Series("sample_number", is_precise=True)
"""The rows that one sample added to different timelines have the same number."""


class _Layout(Generic[_Record]):
    def __init__(
        self,
        kind: type[_Record],
        shared: Mapping[str, Series],
        added: Sequence[Series],
        parts: Sequence[str] = (),
    ) -> None:
        """Say where each of a record's fields is kept. Any that is not named is described.

        The `shared` fields are in the timeline already. The `added` series are named after their
        fields, and serve only recordings. The `parts` are records with layouts of their own.
        """
        self._kind, self._added = kind, added
        self._series = {**shared, **{each.name: each for each in added}}
        names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
        self._described = [name for name in names if name not in (*self._series, *parts)]
        self._describe = attrgetter(*self._described)

    def split(self, record: _Record, row: Row) -> Description:
        """Put the record's added series into the row, and return its description."""
        for each in self._added:
            row[each] = getattr(record, each.name)
        description: Description = self._describe(record)
        return description

    def join(self, description: Description, row: Row, **parts: Any) -> _Record:
        numbers = {name: row.get(each) for name, each in self._series.items()}
        return self._kind(**dict(zip(self._described, description)), **numbers, **parts)


_SAMPLE = _Layout(
    Sample,
    {},
    [Series(name, is_precise=True) for name in ("time", "interval", "clock_ahead_s")],
    parts=("machine", "gpus", "jobs"),
)
_MACHINE = _Layout(
    Machine, {"ram_used_mib": series.RAM_MIB}, [Series("cpu_percent"), Series("swap_used_mib")]
)
_CARD = _Layout(
    Gpu,
    {
        "load_percent": series.GPU_PERCENT,
        "memory_used_mib": series.GPU_MEMORY_MIB,
        **{each.name: each for each, graphed in series.GRAPHED.items() if graphed.is_of_cards_only},
    },
    [],
    parts=("processes",),
)
_JOB = _Layout(
    JobReading,
    {
        "cpu_cores": series.CPU_CORES,
        "ram_mib": series.RAM_MIB,
        "disk_read_mib_s": series.DISK_READ_MIB_S,
        "compile_cache_mib": series.CACHE_MIB,
    },
    [Series("xla_cores"), Series("written_mib", is_precise=True)],
)


@cache
def _process_at(_place: int) -> _Layout[GpuProcess]:
    """Return the layout for a place in a card's list of processes, which has its own series."""
    names = ("load_percent", "memory_mib", "shared_memory_mib")
    return _Layout(GpuProcess, {}, [Series(name) for name in names])


def keep_sample(
    number: int, sample: Sample, machine: Timeline, cards: list[Timeline], jobs: list[Timeline]
) -> None:
    """Complete the rows that a sample has added to the timelines, so that it can be read back.

    `cards` and `jobs` are in the sample's order. `number` counts the seconds covered so far.
    """
    for timeline, reading in zip(jobs, sample.jobs):
        row: Row = {_NUMBER: number}
        timeline.describe(_JOB.split(reading, row), row)
    for timeline, gpu in zip(cards, sample.gpus):
        row = {_NUMBER: number}
        listed = gpu.processes and [  # An unknown list stays None.
            _process_at(place).split(process, row) for place, process in enumerate(gpu.processes)
        ]
        timeline.describe((_CARD.split(gpu, row), listed), row)
    row = {_NUMBER: number}
    uuids = [gpu.uuid for gpu in sample.gpus]
    machine.describe((_SAMPLE.split(sample, row), _MACHINE.split(sample.machine, row), uuids), row)


class PastSamples(NamedTuple):
    """These are the recent rows that concern one job. They may be read later, on any thread."""

    machine: Excerpt
    cards: Mapping[str, Excerpt]
    job: Excerpt

    def read(self) -> list[tuple[int, Sample]]:
        """Return the last ten minutes' samples with their numbers, from the job's first one on.

        The other jobs are left out, but their load on the cards stays in.
        """
        machine, job = _by_number(self.machine), _by_number(self.job)
        cards = {uuid: _by_number(excerpt) for uuid, excerpt in self.cards.items()}
        samples: list[tuple[int, Sample]] = []
        last = max(machine, default=0)
        for number, ((of_sample, of_machine, uuids), row) in machine.items():
            # Each timeline drops its old rows at its own time.
            if (samples or number in job) and all(number in cards[uuid] for uuid in uuids):
                sample = _SAMPLE.join(
                    of_sample,
                    row,
                    machine=_MACHINE.join(of_machine, row),
                    gpus=tuple(_card(*cards[uuid][number]) for uuid in uuids),
                    jobs=(_JOB.join(*job[number]),) if number in job else (),
                )
                if last - number + sample.seconds_covered <= RECENT_S:
                    samples.append((number, sample))
        return samples


def _by_number(excerpt: Excerpt) -> dict[int, tuple[Description, Row]]:
    return {round(row[_NUMBER] or 0): (description, row) for description, row in excerpt.rows()}


def _card(description: Description, row: Row) -> Gpu:
    of_card, listed = description
    processes = listed and tuple(_process_at(n).join(each, row) for n, each in enumerate(listed))
    return _CARD.join(of_card, row, processes=processes)
