"""This module tells runs of one script apart by the arguments in which they differ."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

from gpumon.model.units import shortened

_LONGEST_CHARS = 60


def differing_arguments(runs: Sequence[tuple[Hashable, Sequence[str]]]) -> list[str]:
    """Return, for each pair of script and arguments, those that its other runs do not all share."""
    options = [_options(words) for _, words in runs]
    by_script: dict[Hashable, list[set[str]]] = defaultdict(list)
    for (script, _), own in zip(runs, options):
        by_script[script].append(set(own))
    common = {script: set.intersection(*each) for script, each in by_script.items()}
    return [
        shortened(" ".join(each for each in own if each not in common[script]), _LONGEST_CHARS)
        for (script, _), own in zip(runs, options)
    ]


def _options(words: Sequence[str]) -> list[str]:
    """Group the words of a command line so that each flag stays with its value."""
    options: list[str] = []
    awaits_a_value = False
    for word in words:
        is_a_flag = re.match(r"--?[A-Za-z]", word) is not None
        if awaits_a_value and not is_a_flag:
            options[-1] += f" {word}"
        else:
            options.append(word)
        awaits_a_value = is_a_flag and "=" not in word
    return options
