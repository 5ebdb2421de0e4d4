"""These checks ask who holds the card's memory, and what else may go wrong under load."""

from collections.abc import Iterator
from dataclasses import replace

from gpumon.analysis.knowledge import version
from gpumon.analysis.live.conditions import spills
from gpumon.analysis.selftest.context import CheckContext, Result, found
from gpumon.model import units
from gpumon.model.readings.gpus import Generation, Gpu
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.findings import Finding, Fix, Severity
from gpumon.model.selftest.changes import Variable
from gpumon.model.selftest.facts import Holder

_ENOUGH_FREE_SHARE = 0.5
"""With less free, other programs hold "most" of the memory, as the warning says."""
_TOO_LITTLE_FREE_SHARE = 0.12
"""This leaves under 1 GB of an 8 GB card, which is too little to train in (heuristic)."""
_ABOUT_TO_SPILL_FREE_SHARE = 0.03
"""With no sign of a spill, only a card this close to full earns a warning (heuristic)."""
_FIRST_DRIVER_TO_SPILL = (536, 40)  # From here on, Windows drivers use RAM when the card is full.
_GROWTH = "TF_FORCE_GPU_ALLOW_GROWTH"


def memory(context: CheckContext) -> Result | None:
    gpu = context.card.gpu if context.card else None
    if gpu is None or gpu.memory_used_mib is None or not gpu.memory_total_mib:
        return None
    free_mib = max(0.0, gpu.memory_total_mib - gpu.memory_used_mib)
    holders = [holder for holder in context.facts.nvml.holders if holder.gpu_uuid == gpu.uuid]
    summary = f"{units.memory_of(free_mib, gpu.memory_total_mib)} free on the {gpu.short_name}"
    free_share = free_mib / gpu.memory_total_mib
    findings = [
        *_held(context, holders, free_share, summary),
        *_risks(context, gpu, holders, free_share),
    ]
    return Result(summary, findings, [_describe(holder) for holder in context.facts.nvml.holders])


def _describe(holder: Holder) -> str:
    amount = "an unknown amount" if holder.memory_mib is None else units.memory(holder.memory_mib)
    name = holder.name or "A program that cannot be seen from here"
    return f"{name} (process {holder.pid}) holds {amount}"


def _held(
    context: CheckContext, holders: list[Holder], free_share: float, summary: str
) -> Iterator[Finding]:
    others = [holder for holder in holders if not holder.is_target]
    target_holds_some = len(others) < len(holders)
    if target_holds_some or free_share >= _ENOUGH_FREE_SHARE:
        severity = Severity.INFO
    else:
        severity = Severity.PROBLEM if free_share < _TOO_LITTLE_FREE_SHARE else Severity.WARNING
    if severity is Severity.INFO and not any(holder.computes for holder in others):
        return
    who, fix = "Other programs hold", None
    if len(others) == 1:
        who = f"{others[0].name} holds" if others[0].name else who
        fix = Fix("If you no longer need it, end it, or shut down its notebook's kernel.")
    part = "some" if severity is Severity.INFO else "most"
    finding = context.finding(
        "gpu-memory-held",
        f"{summary}.",
        *(f"{_describe(holder)}." for holder in others),
        None if others else "The driver does not say who holds the rest.",
        title=f"{who} {part} of the GPU's memory",
        severity=severity,
        fix=fix,
    )
    # A desktop's own programs are listed, but gpumon does not offer to end them.
    endable = (h for h in others if h.started is not None and h.computes)
    yield replace(finding, holders=tuple(endable))


def _risks(
    context: CheckContext, gpu: Gpu, holders: list[Holder], free_share: float
) -> Iterator[Finding]:
    driver, is_tensorflow = context.facts.nvml.version, context.uses(FrameworkName.TENSORFLOW)
    grows = context.facts.variable(_GROWTH) == "true"
    # TensorFlow and JAX fill the card on purpose, and never ask for more.
    takes_as_needed = context.uses(FrameworkName.PYTORCH) or (is_tensorflow and grows)
    full = free_share < _ABOUT_TO_SPILL_FREE_SHARE and any(holder.is_target for holder in holders)
    spilled = max((each.shared_memory_mib or 0 for each in holders if each.computes), default=0)
    if spills(gpu, spilled):
        in_ram = f"The card is full, and a job has {units.memory(spilled)} of shared memory."
        yield context.finding("sysmem-fallback", in_ram)
    elif gpu.wddm and full and takes_as_needed and version(driver) >= _FIRST_DRIVER_TO_SPILL:
        yield context.finding("sysmem-fallback", f"The card is full, with driver {driver}.")
    prone = is_tensorflow and context.has_cuda_build and (1, 13) <= context.release < (2, 4)
    if prone and context.capability == Generation.TURING and not grows:
        name, text = "cudnn-init-no-memory", "Turn on memory growth."
        yield context.finding(
            name,
            f"{context.label} on the {gpu.short_name} is prone to it, and {_GROWTH} is not set.",
            title="cuDNN may have no memory left to start in",
            severity=Severity.WARNING,
            fix=context.setting_fix(name, text, Variable(_GROWTH, "true")),
        )


def resets(context: CheckContext) -> Result | None:
    times = context.facts.computer.gpu_resets
    if not times:
        return None
    evidence = (f"Windows reset the NVIDIA driver at {time}." for time in times)
    title, severity = "Windows has reset the GPU in the past week", Severity.WARNING
    return found(context.finding("gpu-watchdog-timeout", *evidence, title=title, severity=severity))
