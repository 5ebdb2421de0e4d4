"""Whether a line of the user's makes the data for the step, or does other work between steps.

One stack cannot tell, so this goes by the loop's source, and by where the steps were seen.
"""

import re
from collections.abc import Callable, Sequence

from gpumon.analysis.stacks.classifier import RUNS_THE_MODEL, Activity, calls_a_step
from gpumon.analysis.stacks.frames import library_of, package_of
from gpumon.analysis.stacks.library import Phase, Role
from gpumon.model.readings.profiles import Source
from gpumon.model.readings.stacks import Frame
from gpumon.model.source_lines import Line

_REPORTS = re.compile(
    r"\b(plt|wandb|mlflow|writer|logger|logging)\.|metric|accura|histogram|_score|confusion"
    r"|savefig|plot|evaluat|validat|\blog_",
    re.IGNORECASE,
)
_MAKES_DATA = re.compile(
    r"(?<![a-z])(fetch|load|collect|rollout|replay|augment|generate|next)", re.I
)
_NAME = re.compile(r"[A-Za-z_][\w.]*")
# An assignment, a loop's variables, or a call that fills a container.
_WRITES = re.compile(
    r"for (.+?) in |([\w.]+)\.(?:append|extend|add|push|put)\(|([^=(]+?)[-+*/]?=(?!=)"
)
_IN_A_STEP = (*RUNS_THE_MODEL, Phase.OVERHEAD)


def step_lines(seen: Sequence[Activity]) -> set[tuple[str, int]]:
    """The user's lines that were seen to run a step, or to call what does."""
    steps = (each for each in seen if each.phase in _IN_A_STEP)
    return {(frame.file, frame.line) for each in steps for frame in each.frames if frame.is_users}


class OwnCode:
    def __init__(
        self, seen: Sequence[Activity], loop: Sequence[Source], text_of: Callable[[Frame], str]
    ) -> None:
        self._text_of = text_of
        self._loops = {(source.file, source.line.number): source.loop for source in loop}
        steps = [each for each in seen if each.phase in _IN_A_STEP]
        self._step_lines = step_lines(seen)
        fetches = (e.blamed for e in seen if Role.FETCHES_NATIVELY in e.roles and e.blamed)
        self._loaders_loops = {frame for frame in fetches if text_of(frame).startswith("for ")}
        self._unknown_trainers = set(filter(None, map(_unknown_caller, steps)))

    def placed(self, activity: Activity) -> Activity:
        """The same activity, with a more exact phase if it is the user's own."""
        if activity.phase not in (Phase.OWN, Phase.UNKNOWN) or activity.blamed is None:
            return activity
        # A tf.data iterator is freed at its `for` line, where it waits for its threads to end.
        if activity.frames[0] in self._loaders_loops:
            return activity._replace(phase=Phase.FETCH)
        if self._is_up_to_an_unknown_library(activity, activity.blamed):
            return activity._replace(phase=Phase.UNKNOWN)
        is_between = self._is_between_steps(activity)
        return activity._replace(phase=Phase.BETWEEN_STEPS if is_between else Phase.OWN)

    def _is_up_to_an_unknown_library(self, activity: Activity, line: Frame) -> bool:
        """Not so for one that the user's own loop calls: that is the user's work."""
        packages = (package_of(frame.file) for frame in activity.frames if not frame.is_users)
        if self._unknown_trainers.intersection(packages):
            return True
        if activity.phase is not Phase.UNKNOWN or Role.TRAINING_LOOP in activity.roles:
            return False
        has_steps = bool(self._step_lines or self._loops)
        return not has_steps or (line.file, line.line) in self._step_lines

    def _is_between_steps(self, activity: Activity) -> bool:
        if Role.HAS_ITS_BATCH in activity.roles:
            return True
        own = [frame for frame in activity.frames if frame.is_users]
        for depth, frame in enumerate(own):
            if loop := self._loops.get((frame.file, frame.line)):
                words = " ".join(self._text_of(each) for each in own[: depth + 1])
                return self._follows_the_step(frame, loop, bool(_REPORTS.search(words)))
        return False

    def _follows_the_step(self, frame: Frame, loop: Sequence[Line], reports: bool) -> bool:
        """`loop` is the loop's own lines, and then those of the functions that it calls."""
        steps = [
            line
            for line in loop
            if (frame.file, line.number) in self._step_lines or calls_a_step(line.text)
            if line.number != frame.line and not line.text.startswith("def ")
        ]
        if _written_by(self._text_of(frame)) & _needed_by(steps, loop):
            return False
        if reports or _MAKES_DATA.search(self._text_of(frame).partition("#")[0]):
            return reports
        return any(loop[0].number <= step.number < frame.line for step in steps[:1])


def _unknown_caller(step: Activity) -> str | None:
    """The package that itself calls the framework's step, if it is not one that is known."""
    known = [n for n, f in enumerate(step.frames) if (each := library_of(f)) and each.trains]
    callers = step.frames[max(known) + 1 :] if known else ()
    if not callers or callers[0].is_users or library_of(callers[0]):
        return None
    return package_of(callers[0].file)


def _needed_by(steps: Sequence[Line], loop: Sequence[Line]) -> set[str]:
    """The names that the steps read, and those that these are made from."""
    needed = {name for line in steps for name in _names_in(line.text)}
    for _ in loop:
        makers = [line for line in loop if _written_by(line.text) & needed]
        more = {name for line in makers for name in _names_in(line.text)}
        if more <= needed:
            break
        needed |= more
    return needed


def _written_by(text: str) -> set[str]:
    found = _WRITES.match(text)
    target = next(filter(None, found.groups()), "") if found else ""
    return _names_in(re.sub(r"\[.*?\]", "", target))


def _names_in(text: str) -> set[str]:
    """Of `x.mean` that is `x`, and of `self.x.mean` it is `self.x`."""
    code = text.partition("#")[0].replace("self.", "self_")
    return {name.partition(".")[0] for name in _NAME.findall(code)} - {"_"}
