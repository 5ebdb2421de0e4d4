"""This module holds back the finishes of a sweep's runs, and sums them up once it has ended."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gpumon.model import units
from gpumon.model.readings.results import TrialState
from gpumon.model.results.arguments import rounded
from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.results.sweeps import LONGEST_GAP_S, Member, Sweep, can_be_swept
from gpumon.model.results.verdicts import SWEEP_ENDED, Verdict
from gpumon.monitor.state.views import AlertKind, AlertRaised, JobEnded, JobView, Sampled

NEXT_RUN_WITHIN_S = 30
"""A finish waits this long for another run, which has to load its framework to be seen."""
_SILENT_FOR_S = 3600
"""A sweep whose machine has not been heard from for this long is summed up as it stands."""
_MOST_FAILURES_TOLD = 3
"""Every trial of a study or task of an array may fail, so later ones are only counted."""
_LONGEST_ARGUMENTS_CHARS = 200


@dataclass
class _Group:
    began: float
    active_at: float
    running: dict[str, str] = field(default_factory=dict)
    """This has the host of each job that is running, or that waits in Slurm's queue."""
    arguments: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """This has the arguments of each job that has belonged to the group."""
    ended: list[Member] = field(default_factory=list)
    last: JobEnded | None = None
    held: list[Ending] = field(default_factory=list)
    has_trained: bool = False
    failures: int = 0
    longest_gap_s: float = 0.0


class Sweeps:
    """The alerts that come out of here are candidates, which the policy may still hold back."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, str], _Group] = {}
        self._failed_trials: dict[str, tuple[set[int], int]] = {}
        """For each job, these trials are known to have failed, and this many have been told."""
        self._told_trials: deque[tuple[str, str]] = deque(maxlen=100)
        """These are hosts and keys of trials, as each process of a shared study sees them all."""

    def take_ending(self, event: JobEnded) -> Iterator[AlertRaised]:
        view, ending = event.job, event.ending
        self._failed_trials.pop(view.key, None)
        if _array_of(view):  # Its task may have run unseen.
            self._note_running(view, event.time)
        group = self._groups.get(_group_of(view))
        if group is None or view.key not in group.arguments:
            yield _alert(event, _with_arguments(ending, view))
            return
        group.running.pop(view.key, None)
        group.ended.append(_member(view, ending, len(group.ended) + 1))
        group.last, group.active_at = event, event.time
        group.failures += ending.outcome.is_failure
        if ending.outcome.is_failure and _array_of(view) and group.failures > _MOST_FAILURES_TOLD:
            group.held.append(ending)
        elif ending.outcome.is_failure:
            # Nobody is there to see a sweep's run fail before its first step.
            told = replace(ending, was_training=ending.was_training or group.has_trained)
            yield _alert(event, _with_arguments(told, view, list(group.arguments.values())))
        elif ending.outcome is not Outcome.STOPPED and ending.was_training:
            group.held.append(ending)
        group.has_trained |= ending.was_training
        if ending.outcome is Outcome.STOPPED and not (group.running or _array_of(view)):
            yield from _summary(self._groups.pop(_group_of(view)))

    def take_sample(self, event: Sampled) -> Iterator[AlertRaised]:
        now = event.sample.time
        for view in event.jobs:
            if view.reading.results:
                yield from self._of_failed_trials(view, now)
            job = view.job
            is_a_run = job.is_a_process and not (job.is_notebook or job.is_on_a_further_node)
            if _array_of(view) or (is_a_run and can_be_swept(job.script)):
                self._note_running(view, now)
        sampled = {view.key for view in event.jobs}
        for key, group in list(self._groups.items()):
            group.running = {
                job: host
                for job, host in group.running.items()
                if host != event.host or job in sampled
            }
            wait_s = min(max(NEXT_RUN_WITHIN_S, 2 * group.longest_gap_s), LONGEST_GAP_S)
            if abs(now - group.active_at) >= (_SILENT_FOR_S if group.running else wait_s):
                yield from _summary(self._groups.pop(key))

    def take_all(self) -> Iterator[AlertRaised]:
        """Yield whatever is held back, as gpumon is about to stop watching."""
        while self._groups:
            yield from _summary(self._groups.popitem()[1])

    def _note_running(self, view: JobView, now: float) -> None:
        group = self._groups.get(_group_of(view))
        # A forgotten run must not hold the rest back.
        if view.assessment.verdict is Verdict.IDLE and not _array_of(view):
            if group:
                group.running.pop(view.key, None)
            return
        if group is None:
            group = self._groups[_group_of(view)] = _Group(min(view.started, now), now)
        if view.key not in group.arguments:
            group.arguments[view.key] = view.job.arguments
            if group.ended and not group.running:
                group.longest_gap_s = max(group.longest_gap_s, now - group.active_at)
        group.running[view.key] = view.host
        group.active_at = now

    def _of_failed_trials(self, view: JobView, now: float) -> Iterator[AlertRaised]:
        """Tell of a trial that its study has outlived. If the job crashes, its ending tells."""
        trials = {f.about.trial: f.about for f in view.results.fits.values() if f.about.trial}
        latest = max((each.number for each in trials), default=0)
        failed = {t.number: about for t, about in trials.items() if t.state is TrialState.FAILED}
        known, told = self._failed_trials.get(view.key, (set(failed), 0))
        for number in sorted(n for n in failed.keys() - known if n < latest):
            known.add(number)
            trial = view.host, f"{failed[number].key} {failed[number].arguments}"
            if told < _MOST_FAILURES_TOLD and trial not in self._told_trials:
                self._told_trials.append(trial)
                told, words = told + 1, rounded(failed[number].arguments)
                ending = Ending(
                    "job-failed",
                    f"Trial {number} of {view.job.name} failed",
                    f"Its parameters were {' '.join(words) or 'not seen'}. The study goes on.",
                    outcome=Outcome.CRASHED,
                    time=now,
                    was_training=True,
                    arguments=(words,),
                    part=f"trial {number}",
                )
                yield AlertRaised(now, view, AlertKind.ENDING, ending)
        if trials:
            self._failed_trials[view.key] = known, told


def _array_of(view: JobView) -> str:
    return view.reading.scheduler.array if view.reading.scheduler else ""


def _group_of(view: JobView) -> tuple[str, str]:
    return view.host.machine, _array_of(view) or view.job.script


def _alert(event: JobEnded, ending: Ending) -> AlertRaised:
    return AlertRaised(event.time, event.job, AlertKind.ENDING, ending)


def _member(view: JobView, ending: Ending, number: int) -> Member:
    result, speed = view.results.result, view.throughput
    trial_arguments = result.fit.about.arguments if result and result.trial else ()
    return Member(
        f"run {number}",
        (*view.job.arguments, *trial_arguments),
        ending.outcome.label.lower(),
        result.fit if result else None,
        ending.lasted_s,
        speed.items_per_second if speed else None,
        has_other_fits=result is not None and result.has_other_fits,
    )


def _with_arguments(
    ending: Ending, view: JobView, others: list[tuple[str, ...]] | None = None
) -> Ending:
    """Begin a failure's reason with what tells this run from the others of its sweep."""
    if not ending.outcome.is_failure:
        return ending
    members = [Member("", each, "") for each in (view.job.arguments, *(others or ()))]
    words = Sweep(members).differing[0] or rounded(view.job.arguments)
    for fit in list(view.results.fits.values())[-1:]:
        words += rounded(fit.about.arguments)
    if not words:
        return ending
    while len(" ".join(words)) > _LONGEST_ARGUMENTS_CHARS:
        words = words[:-1]
    sentence, is_in_a_sweep = f"It had {' '.join(words)}.", len(others or ()) > 1
    parts = (sentence, ending.reason) if is_in_a_sweep else (ending.reason, sentence)
    return replace(ending, reason=" ".join(parts), arguments=(*ending.arguments, words))


def _summary(group: _Group) -> Iterator[AlertRaised]:
    last = group.last
    if last is None or not group.held:
        return
    sweep = Sweep(group.ended)
    if len(group.held) == 1 and not sweep.columns and last.ending is group.held[0]:
        yield _alert(last, last.ending)  # It was one run, or one that was tried again.
        return
    name, seconds = last.job.job.name, last.time - group.began
    state = "goes on" if group.running else "has ended"
    took = f"It took {units.duration(seconds)}."
    summary = Ending(
        SWEEP_ENDED,
        f"The sweep of {name} {state}: {sweep.outcomes_in_words}",
        f"{sweep.in_words(sweep.leading_metric)} {'' if group.running else took}".strip(),
        lasted_s=seconds,
        outcome=Outcome.FINISHED
        if Outcome.FINISHED in (e.outcome for e in group.held)
        else Outcome.UNKNOWN,
        time=last.time,
        was_training=True,
        arguments=tuple(dict.fromkeys(sweep.differing)),
        part="sweep",
    )
    yield _alert(last, summary)
