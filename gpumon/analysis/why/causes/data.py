"""These causes keep the GPU waiting for its next batch."""

import re
from collections.abc import Iterator
from dataclasses import replace

from gpumon.analysis.load import Cores, Disk
from gpumon.analysis.stacks import Activity, calls_a_step
from gpumon.analysis.why.breakdown import Breakdown, most_blamed
from gpumon.analysis.why.cause import Cause, Examples, Observation, example_for, whole_phase
from gpumon.analysis.why.causes.transfers import wait_that_delays_the_batch
from gpumon.analysis.why.classified_profile import works_for_a_loader
from gpumon.analysis.why.inside_the_step import has_tiny_steps
from gpumon.analysis.why.own_code import step_lines, steps_an_environment
from gpumon.analysis.why.producers import Producer, find_producer
from gpumon.model import units
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.profiles import Frame
from gpumon.model.results.findings import Fix
from gpumon.model.training.library import Phase, Role

_VECTORISE = (
    "The slow line works in a Python loop, one item at a time. "
    "Do the same on the whole array at once, with NumPy or tensor operations."
)
_FIX_BY_WAY_OF_LOADING = {
    "dataset": "Give the data set workers, so that several batches are made at a time.",
    "threads": "Its workers are threads, which take turns at Python. Make them processes.",
    "workers": "It has workers already. Add more if cores are free, or do the work once, before "
    "training, if its result does not change.",
    "graph": "TensorFlow runs Python code one call at a time, however parallel the map is. "
    "Write the function with tf operations.",
}
_IN_THE_ENVIRONMENT = "The time goes into the steps of its environment."
_FIX_FOR_AN_ENVIRONMENT = (
    "Make the environment's step cheaper, and run several copies of the environment side by side, "
    "each in a process of its own."
)
_FIX_FOR_PARALLEL_ENVIRONMENTS = (
    "Its environments already run side by side. Make their step cheaper, or add more of them if "
    "cores are free."
)


def _slow_data(breakdown: Breakdown) -> Iterator[Observation]:
    for seen in (_wait_for_a_loader(breakdown), _data_made_in_the_loop(breakdown)):
        if seen:
            yield from _with_array_layout(seen, breakdown)


def _wait_for_a_loader(breakdown: Breakdown) -> Observation | None:
    in_the_step = breakdown.lost_beside_a_loader
    wait = Observation(
        NATIVE_INPUT,
        breakdown.lost_to_data - _wait_for_new_workers(breakdown),
        most_blamed(breakdown.of(Phase.FETCH) or breakdown.of(Phase.STEP)),
        is_exact=False,
        overlap=breakdown.wait_for_data + in_the_step - breakdown.lost_to_data,
        in_doubt=in_the_step,
    )
    producer, profile = find_producer(breakdown), breakdown.profile
    cores = breakdown.cores_in_words
    if _is_mostly_an_environment(breakdown.of(Phase.FETCH), breakdown):
        return _in_the_environment(_produced_by(producer, wait, cores) if producer else wait)
    if producer and (producer.line or not has_tiny_steps(breakdown)):
        return _produced_by(producer, wait, cores)
    if _rests(breakdown):
        read = f"It reads {units.memory(profile.read_mib_s or 0)} a second from disk."
        return replace(wait, cause=INPUT_WAIT, evidence=(cores, read))
    if has_tiny_steps(breakdown):
        return None
    if breakdown.frameworks == [FrameworkName.PYTORCH]:  # There is no tf.data to blame.
        return replace(wait, cause=PYTHON_INPUT, evidence=(cores,))
    silent = "No Python code was at work meanwhile."
    if breakdown.cpu_is_crowded and (profile.cores or 0) < Cores.RESTING:
        silent = "Other programs crowd the CPU, so a tf.py_function in it could go unseen."
    return replace(wait, evidence=(silent, cores))


def _is_mostly_an_environment(activities: list[Activity], breakdown: Breakdown) -> bool:
    inside = sum(steps_an_environment(each, breakdown.text_of) for each in activities)
    return inside * 2 > len(activities)


def _in_the_environment(seen: Observation) -> Observation:
    """Blame the environment even if it sleeps, as it then waits for a game and not for storage."""
    return replace(seen, cause=PYTHON_INPUT, evidence=(_IN_THE_ENVIRONMENT, *seen.evidence))


def _rests(breakdown: Breakdown) -> bool:
    """Return whether the job uses so little CPU that it must be waiting for storage."""
    profile = breakdown.profile
    reads = (profile.read_mib_s or 0) >= Disk.QUIET
    most = Cores.IDLE if breakdown.cpu_is_crowded and not reads else Cores.RESTING
    return profile.cores is not None and profile.cores < most


def _produced_by(producer: Producer, wait: Observation, cores: str | None) -> Observation:
    function, inside = producer.function, None
    if function and not function.is_users:
        inside = f"Beneath it runs {function.name}, in {function.file.rpartition('-packages/')[2]}."
    return replace(
        wait,
        cause=INPUT_WAIT if producer.waits else PYTHON_INPUT,
        line=producer.line or wait.line,
        evidence=(inside, cores),
        is_exact=producer.line is not None,
    )


def _data_made_in_the_loop(breakdown: Breakdown) -> Observation:
    own, pid = breakdown.of(Phase.OWN), breakdown.loop_thread.pid
    # A thread that sleeps inside a framework is waiting for the GPU, and not for storage.
    asleep = [each for each in own if breakdown.is_asleep(each, pid) and not each.waits_for_gpu]
    awake = [each for each in own if each.waits_for_gpu or not breakdown.is_asleep(each, pid)]
    waits = breakdown.lost_in(asleep) > breakdown.lost_in(awake)
    seen = whole_phase(INPUT_WAIT if waits else PYTHON_INPUT, Phase.OWN, breakdown)
    where = "It runs between the steps, on the thread that feeds the GPU."
    blamed = asleep if waits else awake
    seen = replace(seen, line=most_blamed(blamed), evidence=(where,))
    return _in_the_environment(seen) if _is_mostly_an_environment(blamed, breakdown) else seen


def _with_array_layout(seen: Observation, breakdown: Breakdown) -> Iterator[Observation]:
    """Blame an array's layout in place of slow Python, but only if the layout was read."""
    source = breakdown.source_of(seen.line) if seen.is_exact else None
    arrays = source.gathers if source and seen.cause is PYTHON_INPUT else ()
    scattered = next((array for array in arrays if array.column_major), None)
    if scattered:
        shape = " \u00d7 ".join(map(str, scattered.shape))
        layout = f"{scattered.name} is {shape}, and its memory holds it column by column."
        yield replace(seen, cause=COLUMN_MAJOR, evidence=(layout, *seen.evidence))
        return
    yield seen
    unread = next((array for array in arrays if array.column_major is None), None)
    if unread:
        check = f"The layout of {unread.name} could not be read."
        yield replace(seen, cause=CHECK_ARRAY_LAYOUT, evidence=(check,), is_certain=False)


def _fix_for_the_loader(
    seen: Observation, breakdown: Breakdown, general: Fix, examples: Examples
) -> Fix:
    if _IN_THE_ENVIRONMENT in seen.evidence:
        return _fix_for_an_environment(breakdown, examples)
    if seen.line is None or not seen.is_exact:
        return general
    way = _way_of_loading(seen.line, breakdown)
    text = _FIX_BY_WAY_OF_LOADING.get(way, general.text)
    example = example_for(breakdown, examples, way) or general.example
    if not _loops_over_items(seen.line, breakdown):
        return Fix(text, example=example)
    if way not in ("dataset", "threads"):
        return Fix(_VECTORISE, example=examples["vectorised"])
    both = f"{examples['vectorised']}\n\n{example}"
    return Fix(f"{_VECTORISE} Workers help too. {text}", example=both)


def _fix_for_an_environment(breakdown: Breakdown, examples: Examples) -> Fix:
    waits = breakdown.of(Phase.FETCH)
    is_parallel = sum(Role.HANDS_OVER in each.roles for each in waits) * 2 > len(waits)
    text = _FIX_FOR_PARALLEL_ENVIRONMENTS if is_parallel else _FIX_FOR_AN_ENVIRONMENT
    return Fix(text, example=example_for(breakdown, examples, "environment"))


def _way_of_loading(line: Frame, breakdown: Breakdown) -> str:
    """Return a key of `_FIX_BY_WAY_OF_LOADING`, or "" for a generator or the loop's own code."""
    seen = [
        (number, thread.pid, activity)
        for number, thread in enumerate(breakdown.profile.threads)
        for activity in breakdown.activities_of(thread)
        if activity.blamed == line
    ]
    if any(pid != breakdown.loop_thread.pid and works_for_a_loader(each) for _, pid, each in seen):
        return "workers"
    frames = {frame for _, _, activity in seen for frame in activity.frames}
    if any(frame.is_users and frame.name.startswith(("__getitem", "collate")) for frame in frames):
        in_a_pool = any(frame.file.endswith("multiprocessing/pool.py") for frame in frames)
        return "threads" if in_a_pool and len({number for number, _, _ in seen}) > 1 else "dataset"
    is_mapped = any(frame.file.endswith("/script_ops.py") for frame in frames)
    is_generated = any(frame.name.startswith("generator_") for frame in frames)
    return "graph" if is_mapped and not is_generated else ""


def _loops_over_items(line: Frame, breakdown: Breakdown) -> bool:
    """Return whether the line is in a loop over single items, and not in the loop over batches."""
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


PYTHON_INPUT = Cause(
    id="python-input",
    headline="{waits} for data {share} of the time",
    rule=_slow_data,
    follow_up=wait_that_delays_the_batch,
    advice=_fix_for_the_loader,
    is_lasting=True,
    waits_for_data=True,
)
NATIVE_INPUT = Cause(
    id="native-input",
    headline="{waits} for data {share} of the time",
    rule=_slow_data,
    is_lasting=True,
    waits_for_data=True,
)
INPUT_WAIT = Cause(
    id="input-wait",
    headline="{waits} for storage {share} of the time",
    rule=_slow_data,
    is_lasting=True,
    waits_for_data=True,
    waits_for_storage=True,
)
COLUMN_MAJOR = Cause(
    id="column-major",
    headline="{waits} for data {share} of the time",
    rule=_slow_data,
    follow_up=wait_that_delays_the_batch,
    is_lasting=True,
    waits_for_data=True,
)
CHECK_ARRAY_LAYOUT = Cause(
    id="check-array-layout",
    headline="{job} may be gathering rows from a column-major array",
    rule=_slow_data,
)


def _starting_workers(breakdown: Breakdown) -> Iterator[Observation]:
    share = breakdown.lost(Phase.WORKERS) + _wait_for_new_workers(breakdown)
    # On Windows one start can outlast the profile, but a start in a later epoch must be a repeat.
    is_certain = breakdown.recurs(Phase.WORKERS) or (breakdown.profile.pace.epoch or 0) > 1
    once = None if is_certain else "Only one start was seen, so it may be a rare one."
    line = most_blamed(breakdown.of(Phase.WORKERS) or breakdown.of(Phase.FETCH))
    yield Observation(WORKER_STARTUP, share, line, (once,), is_exact=False, is_certain=is_certain)


def _wait_for_new_workers(breakdown: Breakdown) -> float:
    """Return the part of the wait for data in which the workers are still importing."""
    workers = [
        thread for thread in breakdown.profile.threads if thread.pid != breakdown.loop_thread.pid
    ]
    activities = [activity for thread in workers for activity in breakdown.activities_of(thread)]
    starting = sum(Role.STARTS_A_WORKER in activity.roles for activity in activities)
    return breakdown.lost(Phase.FETCH) * starting / len(activities) if starting else 0.0


WORKER_STARTUP = Cause(
    id="worker-startup",
    headline="{waits} for workers to start {share} of the time",
    rule=_starting_workers,
    can_hide_training=True,
)
