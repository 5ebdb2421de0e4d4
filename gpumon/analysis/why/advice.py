"""Fits a fix to the job: to its framework, and to how it makes its data now."""

import re
from collections.abc import Mapping

from gpumon.analysis.stacks.classifier import calls_a_step
from gpumon.analysis.stacks.frames import dialects_of
from gpumon.analysis.stacks.library import Phase
from gpumon.analysis.thresholds import Shares
from gpumon.analysis.why.breakdown import Breakdown, works_for_a_loader
from gpumon.analysis.why.causes import Cause
from gpumon.analysis.why.inside_the_step import line_in_an_inner_loop
from gpumon.analysis.why.own_code import step_lines
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.stacks import Frame
from gpumon.model.results.findings import Fix

_VECTORISE = (
    "The slow line works in a Python loop, one item at a time. "
    "Do the same on the whole array at once, with NumPy or tensor operations."
)
_WAYS = {
    "dataset": "Give the data set workers, so that several batches are made at a time.",
    "threads": "Its workers are threads, which take turns at Python. Make them processes.",
    "workers": "It has workers already. Add more if cores are free, or do the work once, before "
    "training, if its result does not change.",
    "graph": "TensorFlow runs Python code one call at a time, however parallel the map is. "
    "Write the function with tf operations.",
}
_SMALL_CALLS = {
    "cell-loop": "The model runs this line in a Python loop, with little work in each pass. Use a "
    "layer that takes the whole sequence at once, such as LSTM or GRU, or a larger batch.",
    "one-at-a-time": "The model is called again and again on very little. Give it many prompts or "
    "samples in each call, which takes hardly longer than one does.",
}
_SEND_LESS = (
    "The copy does not block the loop, but the step cannot start until it ends. Send less: keep "
    "data that never changes on the GPU, and send images as bytes that become floats there."
)


def fitted(fix: Fix, cause: Cause, breakdown: Breakdown, examples: Mapping[str, str]) -> Fix:
    dialects = _dialects(breakdown)
    if (
        cause.id == "small-workload"
        and cause.line
        and cause.line == line_in_an_inner_loop(breakdown)
    ):
        trains = any(calls_a_step(line.text) for each in breakdown.loop for line in each.loop)
        name = "cell-loop" if trains else "one-at-a-time"
        return Fix(_SMALL_CALLS[name], example=_first(examples, [f"{d}-{name}" for d in dialects]))
    if (
        cause.id == "host-to-device-copy"
        and cause.line
        and _is_already_pinned(cause.line, breakdown)
    ):
        return Fix(_SEND_LESS)
    if cause.id != "python-input" or cause.line is None or not cause.is_exact:
        return Fix(fix.text, example=_first(examples, dialects))
    way = _way_of_loading(cause.line, breakdown)
    text = _WAYS.get(way, fix.text)
    example = _first(examples, [*(f"{name}-{way}" for name in dialects), *dialects])
    if _loops_over_items(cause.line, breakdown):
        lacks_workers = way in ("dataset", "threads")
        text = _VECTORISE + f" Workers help too. {text}" * lacks_workers
        other = example if lacks_workers else None
        example = "\n\n".join(filter(None, (examples["vectorised"], other)))
    return Fix(text, example=example)


def _is_already_pinned(line: Frame, breakdown: Breakdown) -> bool:
    return (
        "non_blocking=True" in breakdown.text_of(line)
        and breakdown.share(Phase.COPY) < Shares.WORTH_A_MENTION
    )


def _first(examples: Mapping[str, str], names: list[str]) -> str | None:
    return next((examples[name] for name in names if name in examples), None)


def _dialects(breakdown: Breakdown) -> list[str]:
    """The most exact first."""
    seen = dialects_of(frame for activity in breakdown.activities for frame in activity.frames)
    loaded = [name.name.lower() for name in FrameworkName if name in breakdown.frameworks]
    return [*(seen or loaded), "any"]


def _way_of_loading(line: Frame, breakdown: Breakdown) -> str:
    """Empty for a generator, or the loop's own code."""
    seen = [
        (number, thread.pid, activity)
        for number, thread in enumerate(breakdown.profile.threads)
        for activity in breakdown.activities_of(thread)
        if activity.blamed == line
    ]
    if any(pid != breakdown.driver.pid and works_for_a_loader(each) for _, pid, each in seen):
        return "workers"
    frames = {frame for _, _, activity in seen for frame in activity.frames}
    if any(frame.is_users and frame.name.startswith(("__getitem", "collate")) for frame in frames):
        in_a_pool = any(frame.file.endswith("multiprocessing/pool.py") for frame in frames)
        return "threads" if in_a_pool and len({number for number, _, _ in seen}) > 1 else "dataset"
    is_mapped = any(frame.file.endswith("/script_ops.py") for frame in frames)
    is_generated = any(frame.name.startswith("generator_") for frame in frames)
    return "graph" if is_mapped and not is_generated else ""


def _loops_over_items(line: Frame, breakdown: Breakdown) -> bool:
    """As opposed to the loop over the batches."""
    source = breakdown.source_of(line)
    if source is None:
        return False
    if not source.line.text.startswith("for ") and re.search(r"\bfor .+ in ", source.line.text):
        return True
    steps = step_lines(breakdown.activities)
    return bool(source.inner_loop) and not any(
        re.search(r"\byield\b|\.put\(", each.text)
        or calls_a_step(each.text)
        or (source.file, each.number) in steps
        for each in source.inner_loop
    )
