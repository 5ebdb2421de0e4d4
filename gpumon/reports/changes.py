"""This module says what changed between two runs: their code, arguments, packages and machine."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpumon.model.results.arguments import differing_columns
from gpumon.model.results.runs import WholeRun
from gpumon.model.safe.arguments import arguments_to_share
from gpumon.model.safe.code import bare_line, lines_that_begin_in_a_string
from gpumon.model.source_lines import Line

ABSENT = "none"
_OF_THE_MACHINE = ("Environment", "Card", "Driver", "System")
_MOST_DIFF_LINES, _CONTEXT_LINES, _COMMIT_CHARS = 400, 2, 10


class Change(NamedTuple):
    name: str
    before: str
    after: str


class Changes(NamedTuple):
    arguments: list[Change]
    set_up: list[Change]
    """These are changes of the commit, the machine and the packages."""
    code_in_words: str
    diff: list[str]
    """Each line begins with "+", "-", a space, or "@" for the place of those that follow."""


def changes_between(earlier: WholeRun, later: WholeRun, to_share: bool = False) -> Changes:
    """Compare two runs. For sharing, only safe arguments stay, and the code has no strings."""
    runs = (earlier, later)
    commands = [arguments_to_share(r.run.arguments) if to_share else r.run.arguments for r in runs]
    columns = differing_columns(commands).items()
    arguments = [Change(name, *(each or ABSENT for each in values)) for name, values in columns]
    commits = [{"Git commit": each.origin.commit[:_COMMIT_CHARS]} for each in runs]
    machines = [{n: each.run.environment.get(n, "") for n in _OF_THE_MACHINE} for each in runs]
    set_up = [each for pair in (commits, machines) for each in _differences(*pair) if all(each)]
    if earlier.origin.packages and later.origin.packages:
        packages = [dict(each.partition(" ")[::2] for each in r.origin.packages) for r in runs]
        set_up += [Change(n, a or ABSENT, b or ABSENT) for n, a, b in _differences(*packages)]
    before, after = (each.origin.code.splitlines() for each in runs)
    diff = list(_diff(before, after, to_share)) if before and after else []
    if len(diff) > _MOST_DIFF_LINES:
        diff[_MOST_DIFF_LINES:] = [f"@ {len(diff) - _MOST_DIFF_LINES:,} more lines are left out"]
    return Changes(arguments, set_up, _code_in_words(earlier, later, bool(diff)), diff)


def _differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[Change]:
    pairs = (
        Change(name, before.get(name, ""), after.get(name, "")) for name in {**before, **after}
    )
    return [each for each in pairs if each.before != each.after]


def _code_in_words(earlier: WholeRun, later: WholeRun, differs: bool) -> str:
    kind, others = ("cell", "other cells") if later.run.job.part else ("script", "other files")
    missing = [n for n, each in (("earlier", earlier), ("later", later)) if not each.origin.code]
    if missing:
        which = "either run" if len(missing) == 2 else f"the {missing[0]} run"
        return f"gpumon does not have the {kind} of {which}."
    if differs:
        return f"The {kind} has changed."
    return f"The {kind} is the same. gpumon does not keep {others}."


def _diff(before: Sequence[str], after: Sequence[str], to_share: bool) -> Iterator[str]:
    old, new = (_bare(lines) if to_share else lines for lines in (before, after))
    matcher = difflib.SequenceMatcher(None, before, after)
    for group in matcher.get_grouped_opcodes(_CONTEXT_LINES):
        yield f"@ line {group[0][3] + 1}"
        for kind, old_start, old_end, new_start, new_end in group:
            if kind != "equal":
                yield from (f"- {line}" for line in old[old_start:old_end])
            sign = " " if kind == "equal" else "+"
            yield from (f"{sign} {line}" for line in new[new_start:new_end])


def _bare(lines: Sequence[str]) -> list[str]:
    in_strings = lines_that_begin_in_a_string(lines)
    return [bare_line(Line(n, text, n in in_strings)).text for n, text in enumerate(lines, 1)]
