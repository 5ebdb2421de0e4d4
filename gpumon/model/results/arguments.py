"""This module finds the arguments in which some runs differ."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from gpumon.model.units import shortened

_LONGEST_CHARS = 60
_FLAG = re.compile(r"--?[A-Za-z]")
_NAMED = re.compile(r"([-+]{0,2}[A-Za-z_][\w./@-]*)=(.*)", re.DOTALL)
_LONG_NUMBER = re.compile(r"(?<![\w.])(0\.0*[1-9]\d{4,}|[1-9]\d{0,2}\.\d{4,})(e[-+]?\d+)?(?![\w.])")
PRESENT = "yes"
"""A flag that takes no value has this one."""


class _Option(NamedTuple):
    value: str
    words: tuple[str, ...]


def differing_columns(commands: Sequence[Sequence[str]]) -> dict[str, list[str]]:
    """Return each command's value for each argument that is not the same in all of them."""
    options = list(map(_options, commands))
    names = dict.fromkeys(name for each in options for name in each)
    columns = {n: [each[n].value if n in each else "" for each in options] for n in names}
    return {name: values for name, values in columns.items() if len(set(values)) > 1}


def arguments_of_each(commands: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    """Return the words that set each command apart from the others, with numbers rounded."""
    names = differing_columns(commands)
    return [
        rounded(
            [
                word
                for name, each in _options(command).items()
                if name in names
                for word in each.words
            ]
        )
        for command in commands
    ]


def differing_arguments(runs: Sequence[tuple[Hashable, Sequence[str]]]) -> list[str]:
    """Return, for each pair of script and arguments, those that its other runs do not all share."""
    by_script: dict[Hashable, list[Sequence[str]]] = defaultdict(list)
    for script, words in runs:
        by_script[script].append(words)
    own = {script: iter(arguments_of_each(commands)) for script, commands in by_script.items()}
    return [shortened(" ".join(next(own[script])), _LONGEST_CHARS) for script, _ in runs]


def rounded(words: Sequence[str]) -> tuple[str, ...]:
    """Shorten the numbers that a random search has drawn, such as 0.00316228."""
    return tuple(_LONG_NUMBER.sub(lambda found: f"{float(found[0]):.4g}", each) for each in words)


def _options(words: Sequence[str]) -> dict[str, _Option]:
    """Give each flag the words up to the next one. A word before any flag is named by its place."""
    options: dict[str, _Option] = {}
    flag = ""
    for word in words:
        named = _NAMED.fullmatch(word)
        if flag and not _FLAG.match(word) and (not named or len(options[flag].words) == 1):
            before = options[flag]
            value = word if len(before.words) == 1 else f"{before.value} {word}"
            options[flag] = _Option(value, (*before.words, word))
            continue
        flag = word if _FLAG.match(word) and not named else ""
        name = named[1] if named else flag or f"argument {len(options) + 1}"
        while name in options:  # A flag may be given several times.
            name += "'"
        options[name] = _Option(named[2] if named else PRESENT if flag else word, (word,))
        flag = name if flag else ""
    return options
