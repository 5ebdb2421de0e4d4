"""This is the one table of series. The graphs, history, CSV and Prometheus all follow from it."""

import math
from dataclasses import dataclass
from typing import Callable, NamedTuple, Optional

from gpumon.model import units
from gpumon.model.readings.gpus import Gpu
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Machine, Sample
from gpumon.model.results import axes
from gpumon.model.results.progress import RunProgress
from gpumon.model.results.usage import GpuUse, Hold


@dataclass(frozen=True)
class Unit:
    in_words: Callable[[float], str]
    axis_label: str
    per_axis_unit: float = 1
    axis_top: Optional[float] = None
    is_of_any_size: bool = False
    least_top: float = 0

    def axis(self, highest: float) -> tuple[float, list[tuple[float, str]]]:
        """Return the top of an axis that can hold the value, and the axis' labelled levels."""
        top = self.axis_top or axes.round_top(max(highest / self.per_axis_unit, self.least_top))
        if self.is_of_any_size and highest > 0:
            tens = 10.0 ** (math.floor(math.log10(highest)) - 1)
            top = next(
                each * tens for each in (10, 20, 40, 60, 80, 100, 200) if each * tens >= highest
            )
        return top * self.per_axis_unit, axes.levels(top, self.axis_label)


class Graphed(NamedTuple):
    graph: str
    """This is the graph's title. It draws its first series as an area, and a second as a line."""
    label: str
    unit: Unit
    colour: str = "gpu"
    """The choices are "gpu", "cpu" and "special"."""
    is_of_cards_only: bool = False


class Stored(NamedTuple):
    column: str
    """This is a column of the history's `samples`. A new one needs a step in `migrations.py`."""
    scale: int = 1
    """The value is multiplied by this, and stored as a whole number."""
    keeps_the_most: bool = False
    """Merged samples keep their highest value, and not their mean."""
    peak_of: Optional["Series"] = None


class Metric(NamedTuple):
    name: str
    meaning: str
    factor: float = 1
    """This converts the value to Prometheus' base unit."""


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    """The name is also the column's in a CSV file."""
    of_job: Callable[[JobReading, GpuUse], Optional[float]] = lambda _job, _use: None
    of_card: Callable[[Gpu], Optional[float]] = lambda _gpu: None
    of_machine: Callable[[Machine], Optional[float]] = lambda _machine: None
    of_progress: Optional[Callable[[RunProgress], Optional[float]]] = None
    card_stands_in: bool = False
    """A job with no figure of its own gets the card's, or 0 if it holds no card."""
    machine_stands_in: bool = False
    is_precise: bool = False
    """A timeline keeps all the digits of its values, and not only seven."""
    graphed: Optional[Graphed] = None
    stored: Optional[Stored] = None
    job_metric: Optional[Metric] = None
    card_metric: Optional[Metric] = None

    def of_a_job(
        self, reading: JobReading, use: GpuUse, progress: Optional[RunProgress]
    ) -> Optional[float]:
        if self.of_progress is None:
            return self.of_job(reading, use)
        return self.of_progress(progress) if progress else None

    @property
    def keeps_the_most(self) -> bool:
        return self.stored is not None and self.stored.keeps_the_most


def _cores_in_use(machine: Machine) -> Optional[float]:
    if machine.cpu_percent is None or machine.cpu_count is None:
        return None
    return machine.cpu_percent / 100 * machine.cpu_count


def _of_cards(title: str, unit: str, top: Optional[float] = None) -> Graphed:
    in_words = Unit(lambda value: f"{value:,.0f} {unit}", unit, 1, top, is_of_any_size=not top)
    return Graphed(title, title, in_words, is_of_cards_only=True)


_MEMORY = Unit(units.memory, "GB", per_axis_unit=1024)

GPU_PERCENT = Series(
    "gpu_percent",
    of_job=lambda _, use: use.load_percent,
    of_card=lambda gpu: gpu.load_percent,
    card_stands_in=True,
    graphed=Graphed("GPU load", "GPU", Unit(units.percent, "%", axis_top=100)),
    stored=Stored("gpu", scale=100),
    job_metric=Metric("gpu_utilization_ratio", "Its own GPU load.", 0.01),
    card_metric=Metric("utilization_ratio", "Share of time with a kernel or a copy.", 0.01),
)
CPU_CORES = Series(
    "cpu_cores",
    of_job=lambda job, _: job.cpu_cores,
    of_machine=_cores_in_use,
    graphed=Graphed("CPU load", "CPU", Unit(units.cores, "cores", least_top=4), "cpu"),
    stored=Stored("cpu", scale=100),
    job_metric=Metric("cpu_cores", "CPU load, in cores."),
)
GPU_MEMORY_MIB = Series(
    "gpu_memory_mib",
    of_job=lambda _, use: use.memory_mib,
    of_card=lambda gpu: gpu.memory_used_mib,
    card_stands_in=True,
    graphed=Graphed("Memory", "GPU memory", _MEMORY),
    stored=Stored("gpu_memory_mib", keeps_the_most=True),
    job_metric=Metric("gpu_memory_bytes", "GPU memory that it holds.", units.MIB),
    card_metric=Metric("memory_used_bytes", "Memory in use.", units.MIB),
)
RAM_MIB = Series(
    "ram_mib",
    of_job=lambda job, _: job.ram_mib,
    of_machine=lambda machine: machine.ram_used_mib,
    graphed=Graphed("Memory", "RAM", _MEMORY, "cpu"),
    stored=Stored("ram_mib", keeps_the_most=True),
    job_metric=Metric("resident_memory_bytes", "RAM in use.", units.MIB),
)
DISK_READ_MIB_S = Series(
    "disk_read_mib_s", lambda job, _: job.disk_read_mib_s, stored=Stored("disk", scale=100)
)
CACHE_MIB = Series("compile_cache_mib")
PCIE_MIB_S = Series(
    "pcie_mib_s", of_card=lambda gpu: gpu.pcie_mib_s, graphed=_of_cards("PCIe", "MB/s")
)

# Add new series at the end, as the stored ones are the columns of a CSV file, in this order.
LOSS = Series(
    "loss",
    of_progress=lambda progress: progress.loss,
    graphed=Graphed("Loss", "Loss", Unit(units.number, "", is_of_any_size=True), "special"),
    stored=Stored("loss", scale=10**7),
    job_metric=Metric("loss", "Its loss, where that is a plain number."),
)

SERIES = (
    GPU_PERCENT,
    CPU_CORES,
    GPU_MEMORY_MIB,
    RAM_MIB,
    DISK_READ_MIB_S,
    Series(
        "power_w",
        of_job=lambda _, use: use.card.power_w if use.card else None,
        of_card=lambda gpu: gpu.power_w,
        graphed=_of_cards("Power", "W"),
        stored=Stored("power_w"),
        card_metric=Metric("power_watts", "Power drawn."),
    ),
    Series("gpu_percent_peak", stored=Stored("gpu_peak", 100, True, peak_of=GPU_PERCENT)),
    Series("cpu_cores_peak", stored=Stored("cpu_peak", 100, True, peak_of=CPU_CORES)),
    Series(
        "gpu_memory_total_mib",
        of_job=lambda _, use: use.card.memory_total_mib if use.card else None,
        of_card=lambda gpu: gpu.memory_total_mib,
        stored=Stored("gpu_memory_total_mib", keeps_the_most=True),
        card_metric=Metric("memory_total_bytes", "Memory in all.", units.MIB),
    ),
    Series(
        "ram_total_mib",
        of_machine=lambda machine: machine.ram_total_mib,
        machine_stands_in=True,
        stored=Stored("ram_total_mib", keeps_the_most=True),
    ),
    Series(
        "temperature_c",
        of_card=lambda gpu: gpu.temperature_c,
        graphed=_of_cards("Temperature", "°C", top=100),
        card_metric=Metric("temperature_celsius", "Temperature."),
    ),
    Series(
        "clock_mhz",
        of_card=lambda gpu: gpu.clock_mhz,
        graphed=_of_cards("Clock", "MHz"),
        card_metric=Metric("clock_hertz", "Clock of its cores.", 1e6),
    ),
    Series(
        "steps_per_second",
        of_progress=lambda progress: progress.steps_per_second,
        stored=Stored("steps_per_second", scale=1000),
        job_metric=Metric("steps_per_second", "Its speed."),
    ),
    LOSS,
    Series(
        "items_per_second",
        of_progress=lambda progress: progress.items_per_second,
        job_metric=Metric("items_per_second", "Samples that it trains on in a second."),
    ),
    Series("step", of_progress=lambda p: p.step, job_metric=Metric("step", "Steps done.")),
    Series(
        "epoch", of_progress=lambda p: p.epoch, job_metric=Metric("epoch", "Its epoch, from 1.")
    ),
    Series(
        "share_done",
        of_progress=lambda progress: progress.share_done,
        job_metric=Metric("done_ratio", "Share of the whole run that is done."),
    ),
    Series(
        "seconds_left",
        of_progress=lambda progress: progress.seconds_left,
        job_metric=Metric("left_seconds", "Estimated time until it finishes."),
    ),
    Series("fan_percent", of_card=lambda gpu: gpu.fan_percent, graphed=_of_cards("Fan", "%", 100)),
    PCIE_MIB_S,
)

GRAPHED = {series: series.graphed for series in SERIES if series.graphed}
STORED = {series: series.stored for series in SERIES if series.stored}
PEAKS = {stored.peak_of: series for series, stored in STORED.items() if stored.peak_of}
"""This maps a series to the one that keeps its peaks, if it has one."""
RUN_GRAPHED = [series for series, graphed in GRAPHED.items() if not graphed.is_of_cards_only]
CARD_GRAPHED = [series for series in GRAPHED if series.of_progress is None]


def _graphs_of(drawn: list[Series]) -> dict[str, list[Series]]:
    titles = dict.fromkeys(GRAPHED[series].graph for series in drawn)
    return {title: [each for each in drawn if GRAPHED[each].graph == title] for title in titles}


GRAPHS, CARD_GRAPHS = _graphs_of(RUN_GRAPHED), _graphs_of(CARD_GRAPHED)
OPTIONAL_GRAPHS = ("Loss", "Power", "Temperature", "Clock", "Fan", "PCIe")
"""These graphs are shown only when they have something to draw."""
_KEPT = [series for series in SERIES if series in RUN_GRAPHED or series.stored]
_MEASURED = [each for each in _KEPT if not each.of_progress and each not in PEAKS.values()]
_OF_PROGRESS = {series: series.of_progress for series in _KEPT if series.of_progress}

Row = dict[Series, Optional[float]]
"""A row holds each series' value in one sample. A series that it lacks is unknown."""


def job_row(reading: JobReading, use: GpuUse, sample: Sample) -> Row:
    """Return what a sample shows of a job, for the series that are graphed or stored."""
    row = {}
    for series in _MEASURED:
        value = series.of_job(reading, use)
        if value is None and series.card_stands_in:
            if use.card:
                value = series.of_card(use.card)
            elif use.hold is Hold.NOT_HELD and sample.gpus:
                value = 0.0
        elif series.machine_stands_in:
            value = series.of_machine(sample.machine)
        row[series] = value
    return row


def progress_row(progress: RunProgress) -> Row:
    return {series: value_in(progress) for series, value_in in _OF_PROGRESS.items()}


def card_row(gpu: Optional[Gpu], machine: Machine) -> Row:
    """Return the graphed readings of a card, and of the machine around it."""
    row = {}
    for series in CARD_GRAPHED:
        value = series.of_card(gpu) if gpu else None
        row[series] = series.of_machine(machine) if value is None else value
    return row


def graph_axis(
    drawn: list[Series], highest: Callable[[Series], float]
) -> tuple[float, list[tuple[float, str]]]:
    """Return the top and the levels of the axis that these series share."""
    return GRAPHED[drawn[0]].unit.axis(max(map(highest, drawn)))
