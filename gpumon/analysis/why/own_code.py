"""This module tells the user's lines that make data from those that do other work between steps.

One stack cannot tell, so it goes by the loop's source, and by where the steps were seen.
"""

import re
from collections.abc import Callable, Iterable, Sequence

from gpumon.analysis.stacks import RUNS_THE_MODEL, Activity, calls_a_step, library_of, package_of
from gpumon.model.readings.profiles import Frame, Source
from gpumon.model.source_lines import Line
from gpumon.model.training.library import Phase, Role

_REPORTS = re.compile(
    r"\b(plt|wandb|mlflow|writer|logger|logging)\.|metric|accura|histogram|_score|confusion"
    r"|savefig|plot|evaluat|validat|\blog_",
    re.IGNORECASE,
)
_CALLS_AN_ENVIRONMENT = re.compile(r"(?i)env(s|ironments?)?(_\w+)?(\[\w+\])?\.(step|reset)\(")
_MAKES_DATA = re.compile(
    r"(?<![a-z])(fetch|load|collect|rollout|replay|augment|generate|next)", re.I
)
_NAME = re.compile(r"[A-Za-z_][\w.]*")
# A line writes to a loop's variables, to a container that it fills, or by an assignment.
_WRITES = re.compile(
    r"for (.+?) in |([\w.]+)\.(?:append|extend|add|push|put)\(|([^=(]+?)[-+*/]?=(?!=)"
)
_IN_A_STEP = (*RUNS_THE_MODEL, Phase.OVERHEAD)


def step_lines(seen: Sequence[Activity]) -> set[tuple[str, int]]:
    """Return the user's lines that were seen to run a step, or to call code that does."""
    return users_lines(each for each in seen if each.phase in _IN_A_STEP)


def users_lines(seen: Iterable[Activity]) -> set[tuple[str, int]]:
    return {(frame.file, frame.line) for each in seen for frame in each.frames if frame.is_users}


def steps_an_environment(activity: Activity, text_of: Callable[[Frame], str]) -> bool:
    """Return whether the activity runs an agent's environment, which may be a plain class."""
    lines = (text_of(frame) for frame in activity.frames if frame.is_users)
    return Role.STEPS_AN_ENVIRONMENT in activity.roles or any(
        map(_CALLS_AN_ENVIRONMENT.search, lines)
    )


class OwnCode:
    """This class knows the user's loop, and so can tell what each of its lines is for."""

    def __init__(
        self, seen: Sequence[Activity], loop: Sequence[Source], text_of: Callable[[Frame], str]
    ) -> None:
        self._text_of = text_of
        self._loops = {(source.file, source.line.number): source.loop for source in loop}
        steps = [each for each in seen if each.phase in _IN_A_STEP]
        self._step_lines = step_lines(seen)
        fetches = (e.blamed for e in seen if Role.FETCHES_NATIVELY in e.roles and e.blamed)
        self._loops_over_loaders = {frame for frame in fetches if text_of(frame).startswith("for ")}
        self._unknown_trainers = set(filter(None, map(_unknown_caller, steps)))

    def placed(self, activity: Activity) -> Activity:
        """Return the activity, with a more exact phase if it is in the user's own code."""
        if activity.phase not in (Phase.OWN, Phase.UNKNOWN) or activity.blamed is None:
            return activity
        # A tf.data iterator is freed at its `for` line, where it waits for its threads to end.
        if activity.frames[0] in self._loops_over_loaders:
            return activity._replace(phase=Phase.FETCH)
        if self._belongs_to_an_unknown_library(activity, activity.blamed):
            return activity._replace(phase=Phase.UNKNOWN)
        is_between = self._is_between_steps(activity)
        return activity._replace(phase=Phase.BETWEEN_STEPS if is_between else Phase.OWN)

    def _belongs_to_an_unknown_library(self, activity: Activity, line: Frame) -> bool:
        """Return False for a library that the user's own loop calls, as that is the user's work."""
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
            loop = self._loops.get((frame.file, frame.line))
            if loop:
                words = " ".join(self._text_of(each) for each in own[: depth + 1])
                reports = _REPORTS.search(words) is not None
                if not reports and steps_an_environment(activity, self._text_of):
                    return False
                return self._follows_the_step(frame, loop, reports)
        return False

    def _follows_the_step(self, frame: Frame, loop: Sequence[Line], reports: bool) -> bool:
        """Return whether the line is work that comes after a step, and does not feed the next.

        `loop` has the loop's own lines, and then those of the functions that it calls. `reports`
        says that the line looks like logging, scoring or plotting.
        """
        steps = [
            line
            for line in loop
            if (frame.file, line.number) in self._step_lines or calls_a_step(line.text)
            if line.number != frame.line and not line.text.startswith("def ")
        ]
        if _written_by(self._text_of(frame)) & _needed_by(steps, loop):
            return False
        if reports or _MAKES_DATA.search(self._text_of(frame)):
            return reports
        return any(loop[0].number <= step.number < frame.line for step in steps[:1])


def _unknown_caller(step: Activity) -> str | None:
    """Return the package that calls the framework's step, if gpumon does not know it."""
    libraries = enumerate(map(library_of, step.frames))
    known = [depth for depth, library in libraries if library and library.trains]
    callers = step.frames[max(known) + 1 :] if known else ()
    if not callers or callers[0].is_users or library_of(callers[0]):
        return None
    return package_of(callers[0].file)


def _needed_by(steps: Sequence[Line], loop: Sequence[Line]) -> set[str]:
    """Return the names that the steps read, and the names that those are made from."""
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
    """Return the variables in a line: `x` for `x.mean`, and `self_x` for `self.x.mean`."""
    code = text.replace("self.", "self_")
    return {name.partition(".")[0] for name in _NAME.findall(code)} - {"_"}
