"""This module puts a hang into words: the wait, its line, the rank at fault and the fix."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpumon.analysis.knowledge import Knowledge
from gpumon.analysis.load import GpuLoad
from gpumon.analysis.why.breakdown import Breakdown
from gpumon.analysis.why.hangs.hang import Hang, Waiter
from gpumon.analysis.why.hangs.waits import BREAKPOINT_LINE, Wait, Waiting
from gpumon.model import units
from gpumon.model.results.findings import Finding
from gpumon.model.source_lines import Location


def describe_hang(hang: Hang, breakdown: Breakdown, knowledge: Knowledge) -> tuple[Finding, str]:
    """Return the hang's finding, and the sentences that say where the job waits."""
    culprit, waiting = hang.culprit, hang.culprit.waiting
    elsewhere = [each for each in hang.others if each.place != culprit.place]
    is_awaited = any(each.waiting.wait is Wait.COLLECTIVE for each in elsewhere)
    # A rank that merely rests is at fault only because the others expect it.
    if is_awaited and (waiting.may_be_at_rest or waiting.wait is Wait.GPU):
        waiting = Waiting(Wait.COLLECTIVE)
    peers = [each for each in hang.others if each.place == culprit.place]
    is_alone = not peers and (waiting.wait is not culprit.waiting.wait or _stands_out(hang))
    missing = _missing_ranks(hang, breakdown)
    places = list(_places(hang, breakdown))
    if missing:
        places.append(f"{_ranks(missing)} {'has' if len(missing) == 1 else 'have'} ended.")
    entry = ".".join(filter(None, (waiting.wait.value, waiting.variant)))
    load = _load_in_words(waiting, breakdown)
    finding = replace(
        knowledge.catalogue.finding(entry, *places, load, _call_in_words(culprit)),
        location=_locate(culprit, breakdown),
        rank=missing[0] if len(missing) == 1 else culprit.rank if is_alone else None,
    )
    return finding, " ".join(filter(None, (*places, load)))


def _stands_out(hang: Hang) -> bool:
    """Return whether one rank can be named. Of two in different calls, either may be wrong."""
    all_wait = hang.culprit.waiting.wait is Wait.COLLECTIVE
    return not all_wait or (len(hang.others) > 1 and len({w.place for w in hang.others}) == 1)


def _missing_ranks(hang: Hang, breakdown: Breakdown) -> list[int]:
    seen, started = set(breakdown.rank_threads), breakdown.profile.ranks_started or 0
    # A process that could not be read may be the missing rank.
    all_were_read = all(each.reads for each in breakdown.profile.processes)
    if not seen or not started or not all_were_read or hang.culprit.waiting.variant == "start":
        return []
    first = min(seen) // started * started
    return [rank for rank in range(first, first + started) if rank not in seen]


def _places(hang: Hang, breakdown: Breakdown) -> Iterator[str]:
    ranks_at: dict[str, list[int]] = defaultdict(list)
    waiters = (hang.culprit, *hang.others)
    for waiter in waiters:
        location = _locate(waiter, breakdown)
        library = _library_frame(waiter)
        place = f"at {location.in_words}" if location else f"in {library}" if library else ""
        shares_its_line = any(w.line == waiter.line and w.place != waiter.place for w in waiters)
        if location and waiter.call and shares_its_line:
            place += f", in {waiter.call.name}"
        if waiter.rank is not None:
            ranks_at[place or "as it exits"].append(waiter.rank)
        elif place:
            yield f"It waits {place}."
    for number, (place, ranks) in enumerate(ranks_at.items()):
        is_at_fault = number == 0 and len(ranks_at) > 1
        verbs = ("is", "are") if is_at_fault else ("waits", "wait")
        yield f"{_ranks(sorted(ranks))} {verbs[len(ranks) > 1]} {place}."


def _ranks(numbers: Sequence[int]) -> str:
    return f"{'Rank' if len(numbers) == 1 else 'Ranks'} {units.listed(list(map(str, numbers)))}"


def _locate(waiter: Waiter, breakdown: Breakdown) -> Location | None:
    location = breakdown.locate(waiter.line)
    if location is None or waiter.waiting.variant != "breakpoint":
        return location
    # Up to Python 3.12, pdb stops at the line after the call.
    earlier = [each for each in location.neighbours if each.number <= location.line]
    source = breakdown.source_of(waiter.line)
    if source and source.inner_loop and source.inner_loop[0].number == location.line:
        earlier += source.inner_loop  # After a loop's last line, that is its first.
    call = next((each for each in reversed(earlier) if BREAKPOINT_LINE.search(each.text)), None)
    return replace(location, line=call.number, source=call.text.strip()) if call else location


def _library_frame(waiter: Waiter) -> str | None:
    call = waiter.call
    return f"{call.name}, {call.library_path.lstrip('/')} line {call.line}" if call else None


def _call_in_words(waiter: Waiter) -> str | None:
    function = _library_frame(waiter)
    return f"The call that does not return is {function}." if function else None


def _load_in_words(waiting: Waiting, breakdown: Breakdown) -> str | None:
    gpu = breakdown.gpu
    if waiting.wait not in (Wait.GPU, Wait.COLLECTIVE) or (gpu.load or 0) < GpuLoad.NOISE:
        return None
    load = f"The GPU shows {units.percent(gpu.load or 0)} load, as it does while a kernel waits."
    return f"{load} {gpu.power_in_words}" if gpu.draws_little_power else load
