"""This module redacts an error for sharing, and keeps only its type and known phrases."""

import re
from collections.abc import Iterable
from functools import cache

from gpumon.analysis.knowledge import Knowledge
from gpumon.model.safe.words import is_plain

_WORDS_IN_A_PHRASE = 3
"""A known phrase needs this many words, as two such as "is not" occur in any text."""
_WORD = re.compile(r"[^\W_]+(?:_[^\W_]+)*")
_TYPE = re.compile(
    r"(?:[A-Za-z_]\w*\.)*(?:\w*(?:Error|Exception|Interrupt|Warning)|(?:[A-Z][a-z]+){2,})"
    r"(?=: |:?$)",
    re.ASCII,
)
_SAFE_ALONE = re.compile(
    r"\bCU[A-Z]{2,6}_(?:ERROR|STATUS)_[A-Z_]{1,40}\b|\b\d{1,4}(?:\.\d\d?)? ?[KMGT]iB\b"
    r"|\b(?:lib)?(?:cu|nv|nccl|zlib)[a-z_]{0,20}(?:64_\d{1,3})?\.(?:dll|so(?:\.\d{1,2}){0,3})\b"
    r"|(?i:cuda)(?: error)?|Segmentation fault|Fatal Python error|\b(?:Killed|Aborted)\b"
    r"|Permission denied|Connection (?:refused|reset)|timed out|division by zero"
    r"|returned non-zero exit status \d{1,3}\b|index out of range|is not defined"
    r"|(?:too many|not enough) values to unpack|\b\d{1,5}x\d{1,5}\b|'NoneType' object"
    r"|No module named '[a-z][a-z_.]{0,30}\d?'"
)


def shareable_error(error: str, knowledge: Knowledge) -> str:
    """Return a text such as "OutOfMemoryError: CUDA out of memory …", or only the error's type."""
    kind = _TYPE.match(error)
    if kind is None or not is_plain(kind[0]):
        return known_phrases(error, knowledge) or "An error"
    phrases = known_phrases(error[kind.end() :].lstrip(": "), knowledge)
    return f"{kind[0]}: {phrases}" if phrases else kind[0]


def known_phrases(line: str, knowledge: Knowledge) -> str:
    """Return a line with "…" in place of each unknown part, or "" if no part is known."""
    patterns = (
        *(s.written for s in knowledge.signs),
        *(e.pattern for e in knowledge.script_errors),
    )
    known, words = _phrases_in_patterns(patterns), list(_WORD.finditer(line))
    spans = [found.span() for found in _SAFE_ALONE.finditer(line)]
    for phrase in _phrases_of(words):
        if tuple(word[0].lower() for word in phrase) in known:
            spans += [word.span() for word in phrase]
    if not spans:
        return ""
    kept = {index for start, end in spans for index in range(start, end)}
    marked = "".join(char if index in kept else "\0" for index, char in enumerate(line))

    def in_place_of(gap: re.Match[str]) -> str:
        text = line[gap.start() : gap.end()]
        return text if re.fullmatch(r"[.,:]? ?|[-']", text) else " … "

    return re.sub("\0+", in_place_of, marked).strip()


@cache
def _phrases_in_patterns(patterns: tuple[str, ...]) -> frozenset[tuple[str, ...]]:
    texts = (re.sub(r"\\[a-z]|\?P<\w+>|\{[\d,]+\}", " ", each).lower() for each in patterns)
    phrases = (phrase for text in texts for phrase in _phrases_of(list(_WORD.finditer(text))))
    return frozenset(tuple(word[0] for word in phrase) for phrase in phrases)


def _phrases_of(words: list[re.Match[str]]) -> Iterable[tuple[re.Match[str], ...]]:
    return zip(*(words[n:] for n in range(_WORDS_IN_A_PHRASE)), strict=False)
