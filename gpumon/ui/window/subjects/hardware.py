"""This module describes each card, and each machine that has no card of its own to show."""

from dataclasses import replace
from typing import NamedTuple

from gpumon.model import units
from gpumon.model.hosts import Host
from gpumon.model.readings.gpus import Driver, DriverState, Gpu, ProcessName
from gpumon.model.readings.samples import Machine
from gpumon.model.results.verdicts import IDLE_HOLDER, Statement
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.state.host_state import HostState
from gpumon.monitor.state.views import CardView
from gpumon.ui import words
from gpumon.ui.glyphs import Symbol
from gpumon.ui.window.subjects.subject import HARDWARE, Subject
from gpumon.ui.window.widgets.figures import Shown

_WAITING_FOR_JOBS = (
    "Start a TensorFlow, PyTorch or JAX script or notebook as you always do. "
    "It will appear here by itself."
)
_JOB_CONDITIONS_ON_CARD = (IDLE_HOLDER, "gpu-memory-running-out")
_WARNINGS = ("gpu-throttled", "spills-into-ram")
_WORTH_NAMING_MIB = 500
"""A program that holds less is too small to crowd out a job (heuristic)."""


class CardHolder(NamedTuple):
    host: Host
    pid: int
    name: str
    is_a_job: bool
    memory_mib: float | None
    load_percent: float | None
    known: ProcessName | None
    """This is None for a process that gpumon cannot see, such as one outside its container."""


def holders_of(card: CardView, monitor: Monitor) -> list[CardHolder]:
    """Return the processes on a card, largest first, from Windows and each WSL distribution."""
    holders = []
    for state in monitor.hosts.values():
        same = state.cards.get(card.uuid)
        if same is None or same.gpu is None or same.identity != card.identity:
            continue
        names = {each.pid: each for each in state.machine.gpu_holders}
        jobs = {pid: view.title for view in state.jobs.values() for pid in view.reading.pids}
        for each in same.gpu.processes or ():
            known = names.get(each.pid)
            name = jobs.get(each.pid) or (known.name if known else f"Process {each.pid}")
            figures = each.memory_mib, each.load_percent
            holders.append(
                CardHolder(state.host, each.pid, name, each.pid in jobs, *figures, known)
            )
    return sorted(holders, key=lambda each: -(each.memory_mib or 0))


def hardware_of(monitor: Monitor) -> dict[Host, list[Subject]]:
    """Return each host's cards, or the machine itself if it has no card of its own to show."""
    cards, hardware = monitor.cards, {}
    for host, state in monitor.hosts.items():
        if host != host.machine and not state.jobs:
            continue  # Its cluster lists that Slurm job.
        own = [_card_subject(card, monitor) for card in cards if card.host == host]
        machine = _cluster_subject if host.is_a_login_node else _computer_subject
        hardware[host] = own or [machine(state, monitor)]
    return hardware


def _card_subject(card: CardView, monitor: Monitor) -> Subject:
    gpu, state = card.gpu, monitor.hosts[card.host]
    driver, glyph, advice = state.driver, Symbol.GPU, ""
    if gpu is None:
        if driver and driver.state is DriverState.FAILING:
            glyph = Symbol.PROBLEM
        status = _host_status(state) if state.is_unreachable else driver_label(driver)
        headline, reason = f"No readings from the {card.name}", "Waiting for the driver."
        if driver and driver.state is not DriverState.OK:
            reason = driver.reason
    else:
        status = _memory(gpu) or ("Shares the RAM" if gpu.shares_ram else "Memory unknown")
        headline, reason = _who_holds(card, monitor)
        advice = "" if state.jobs else _WAITING_FOR_JOBS
    warning = next((each for each in card.conditions if each.id in _WARNINGS), None)
    if warning:
        glyph = Symbol.PROBLEM
        status = warning.headline.removeprefix(f"The {card.name} is ").capitalize()
        headline, reason, advice = warning.headline, warning.reason, warning.advice
    load = units.percent(round(gpu.load_percent)) if gpu and gpu.load_percent is not None else ""
    idle = (v for v in monitor.jobs if v.holds_memory_idly and gpu and v.holds(card.uuid))
    return Subject(
        key=card.key,
        section=HARDWARE,
        name=words.labelled(card.name, card.host, monitor.settings),
        status=f"GPU {card.index}: {status}" if len(state.cards) > 1 else status,
        glyph=glyph,
        headline=headline,
        reason=reason,
        advice=advice,
        notes=tuple(each.in_full for each in notes_on(card) if each != warning),
        timeline=card.timeline,
        now=state.time,
        memory_scale_mib=memory_scale_mib(gpu),
        facts=(*(card_facts(gpu) if gpu else (card.name,)), *_ram_facts(state.machine)),
        origin=f"Driver {driver.version}" if driver and driver.version else "",
        offers_self_test=card.host.can_run_programs and not state.jobs,
        job_to_end=next((view.key for view in idle if view.can_be_ended), ""),
        is_on_a_cluster=card.host.is_scheduled,
        load=load,
        figures=_figures(gpu, load, warning) if gpu else (),
    )


def _who_holds(card: CardView, monitor: Monitor) -> tuple[str, str]:
    users = [v.title for v in monitor.jobs if v.holds(card.uuid)]
    others = [
        f" {each.name} holds {units.memory(each.memory_mib)}."
        for each in holders_of(card, monitor)
        if not each.is_a_job and each.memory_mib and each.memory_mib >= _WORTH_NAMING_MIB
    ]
    if not users:
        return f"No training job is using the {card.name}", "".join(others[:3]).strip()
    headline = f"{len(users)} job{' holds' if len(users) == 1 else 's hold'} the {card.name}"
    named = ", ".join(users[:6]) + (" and others" if len(users) > 6 else "")
    return headline, f"{named}.{''.join(others[:3])}"


def _figures(gpu: Gpu, load: str, warning: Statement | None) -> tuple[Shown, ...]:
    def read(value: float | None, unit: str) -> str | None:
        return None if value is None else f"{value:,.0f} {unit}"

    used, total, clock = gpu.memory_used_mib, gpu.memory_total_mib, read(gpu.clock_mhz, "MHz")
    fan, limit = read(gpu.fan_percent, "%"), read(gpu.power_limit_w, "W")
    heat = Shown("Temperature", read(gpu.temperature_c, "°C"), f"fan at {fan}" if fan else "")
    work = Shown("GPU load", load or None, f"at {clock}" if clock else "")
    if warning and warning.headline.endswith("too hot"):
        heat = heat._replace(detail="too hot", tone="warning")
    elif warning and warning.id == "gpu-throttled":
        work = work._replace(detail=f"slowed to {clock}" if clock else "slowed", tone="warning")
    of_what = f"of {units.memory(total)}" if total else ""
    if gpu.shares_ram:
        of_what = "shared with RAM"
    return (
        work,
        Shown("GPU memory", None if used is None else units.memory(used), of_what),
        heat,
        Shown("Power", read(gpu.power_w, "W"), f"of {limit}" if limit else ""),
    )


def _memory(gpu: Gpu) -> str | None:
    used, total = gpu.memory_used_mib, gpu.memory_total_mib
    if used is not None and gpu.shares_ram:
        return f"{units.memory(used)} of the RAM"
    return units.memory_of(used, total) if used is not None and total else None


def _cluster_subject(state: HostState, monitor: Monitor) -> Subject:
    subject = _computer_subject(state, monitor)
    if state.is_unreachable:
        return subject
    places = (view.reading.scheduler for view in monitor.jobs if view.host.machine == state.host)
    count = len({place.job_id for place in places if place})
    headline = f"You have {units.counted(count, 'job') if count else 'no job'} on {subject.name}"
    return replace(
        subject,
        status="Slurm cluster",
        is_known_only_to_slurm=True,
        headline=headline if state.time else "Asking Slurm for your jobs",
        reason="gpumon asks Slurm about twice a minute, so a new job takes that long to appear.",
    )


def _computer_subject(state: HostState, monitor: Monitor) -> Subject:
    driver, machine, name = state.driver, state.machine, monitor.settings.name_of(state.host)
    driver_state = driver.state if driver else None
    headline, reason, advice = "Looking for GPUs and jobs", "This takes a second or two.", ""
    if driver and state.is_unreachable:
        headline, reason = f"There are no readings from {name}", driver.reason
    elif state.cards:
        headline, reason = f"{name} is being watched", "It shares this computer's GPU."
        advice = "" if state.jobs else _WAITING_FOR_JOBS
    elif driver and driver_state is DriverState.ABSENT:
        headline, reason = "There is no NVIDIA GPU to read", driver.reason
        advice = "gpumon still finds training jobs here, and graphs their CPU load and RAM."
    elif driver and driver_state is DriverState.FAILING:
        headline, reason = "The GPU cannot be read", driver.reason
        advice = "gpumon keeps trying, and meanwhile graphs CPU load and RAM."
    facts = [f"{machine.cpu_count} CPU cores"] if machine.cpu_count else []
    has_no_gpu = driver_state in (DriverState.ABSENT, DriverState.FAILING)
    has_read_the_driver = driver_state not in (None, DriverState.ASLEEP)
    return Subject(
        key=f"{state.host}:computer",
        section=HARDWARE,
        name=name,
        status=_host_status(state),
        glyph=Symbol.PROBLEM if driver_state is DriverState.FAILING else Symbol.COMPUTER,
        headline=headline,
        reason=reason,
        advice=advice,
        timeline=state.machine_timeline,
        now=state.time,
        facts=(*facts, *_ram_facts(machine)),
        is_on_a_cluster=state.host.is_scheduled,
        offers_demo=state.host.is_local and has_no_gpu,
        offers_self_test=has_read_the_driver
        and not (state.is_unreachable or state.host.is_scheduled),
    )


def notes_on(card: CardView) -> list[Statement]:
    """Return the card's conditions, and those of its jobs that concern the card."""
    of_jobs = (each for each in card.conditions_of_jobs if each.id in _JOB_CONDITIONS_ON_CARD)
    return [*card.conditions, *of_jobs]


def _host_status(state: HostState) -> str:
    if state.is_unreachable and not state.host.is_local:
        return "Not connected"
    return "Watched" if state.cards and not state.is_unreachable else driver_label(state.driver)


def memory_scale_mib(gpu: Gpu | None) -> float:
    """Return the least height of the memory graph: the card's memory, or 0 if that is unknown."""
    return (gpu.memory_total_mib or 0) if gpu else 0


def driver_label(driver: Driver | None) -> str:
    return words.DRIVER_LABELS[driver.state] if driver else "Looking for GPUs"


def card_facts(gpu: Gpu) -> tuple[str, ...]:
    facts = [gpu.short_name]
    if gpu.temperature_c is not None:
        facts.append(f"{gpu.temperature_c:.0f} °C")
    if gpu.power_w is not None:
        facts.append(f"{gpu.power_w:.0f} W")
    if gpu.clock_mhz is not None:
        facts.append(f"{gpu.clock_mhz:.0f} MHz")
    memory = _memory(gpu)
    if memory:
        facts.append(f"GPU memory {memory}")
    return tuple(facts)


def _ram_facts(machine: Machine) -> tuple[str, ...]:
    used, total = machine.ram_used_mib, machine.ram_total_mib
    return (f"RAM {units.memory_of(used, total)}",) if used and total else ()
