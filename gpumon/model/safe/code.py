"""This module keeps only the names, operators and small numbers of a line of Python."""

import keyword
import re
from collections.abc import Sequence
from functools import lru_cache

from gpumon.model.safe.words import is_a_small_number, is_plain
from gpumon.model.source_lines import Line

_GONE = "…"
# A string's end is optional, as a line may be cut off. An f-string's fields may hold quotes.
_STRING_OR_COMMENT = re.compile(
    r"""(?P<prefix>(?<!\w)(?:[rR]?[fFtT]|[fFtT][rR]))?(?P<mark>"{3}|'{3}|["'])"""
    r"""(?P<text>(?:(?(prefix)\{\{|(?!))|(?(prefix)\{[^{}\n]*\}|(?!))|\\.?"""
    r"""|(?!(?P=mark)).)*)(?P=mark)?|#[^\n]*""",
    re.DOTALL,
)
_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")
_TOKEN = re.compile(r"(?<![\w.])(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?(?!\w)|\w+")
_NAMES_SIDE_BY_SIDE = re.compile(r"(?<!\w)(\w+)(?=\s+(\w+))")
_NOT_PYTHON = re.compile(
    r"^\s*(!(?!=)|%+[a-z]+\s+[\w-])|\w://|[$?`]"
    # Braces mark a line from inside an f-string, as code seldom has a set except after `in`.
    r'|(?<!\bin )\{(?![^{}]*(: |"":| for |\*\*))[^{}]+\}'
)
_PASSWORD_IS = re.compile(r"((?:passw(?:or)?d|pwd|secret|api_?key)\s?[=:]\s?)\w+(?![\w.(\[])", re.I)
_LONG_LIST = re.compile(r"(?<![\w.])(?:\d\w{0,3}\s*,\s*){5,}\d\w{0,3}(?![\w.])")
"""Numbers that are each too small to matter can together spell a key."""
_KEYWORDS = frozenset([*keyword.kwlist, "match", "case", "type"]) - {"None", "True", "False"}
_SAFE_IN_A_STRING = re.compile(
    r"cuda|cpu|gpu|mps|CUDA_(LAUNCH_BLOCKING|VISIBLE_DEVICES)|b?float(16|32|64)|u?int(8|32|64)"
    r"|((train|val|eval|test)_)?(loss|acc|accuracy)|epoch|step|mean|sum|none|input_ids|labels?",
    re.IGNORECASE,
)
"""The rules need these words, which say where and what a line computes."""


def bare_line(line: Line) -> Line:
    return Line(line.number, _GONE if line.begins_in_a_string else bare_code(line.text))


@lru_cache(maxsize=4096)
def bare_code(code: str) -> str:
    """Return a line without its strings and its comment. Doing so again changes nothing.

    The fields of an f-string stay, as they are code.
    """
    kept, outside, at = [], [], 0
    for found in _STRING_OR_COMMENT.finditer(code):
        outside.append(code[at : found.start()])
        kept += [_plain_tokens(outside[-1]), _bare_string(found) if found["mark"] else ""]
        at = found.end()
    outside.append(code[at:])
    if not _may_be_python('""'.join(outside)):
        return _GONE
    return "".join([*kept, _plain_tokens(outside[-1])]).rstrip()


def lines_that_begin_in_a_string(lines: Sequence[str]) -> set[int]:
    """Return the numbers, from 1, of lines that go on with a string and could pass for code."""
    text, numbers = "\n".join(lines), set[int]()
    number, at = 1, 0
    while found := _STRING_OR_COMMENT.search(text, at):
        number += text.count("\n", at, found.start())
        is_short = len(found["mark"] or "") == 1
        # Only a backslash carries a short string over to the next line.
        breaks_off = re.search(r"(?<!\\)\n", found[0]) if is_short else None
        at = found.start() + breaks_off.start() if breaks_off else found.end()
        breaks = text.count("\n", found.start(), at)
        numbers.update(range(number + 1, number + breaks + 1))
        number += breaks
    return numbers


def _bare_string(string: "re.Match[str]") -> str:
    prefix, mark, text = string["prefix"] or "", string["mark"], string["text"]
    if not prefix:
        return f"{mark}{_safe_text(text)}{mark}"
    parts, at = [], 0
    for field in (each for each in _FIELD.finditer(text) if each[1] is not None):
        parts += [_safe_text(text[at : field.start()]), f"{{{bare_code(field[1])}}}"]
        at = field.end()
    return f"{prefix}{mark}{''.join(parts)}{_safe_text(text[at:])}{mark}"


def _safe_text(text: str) -> str:
    """Keep a string such as "cuda:0" or "1", with at most two characters beside known words."""
    others = [word for word in re.findall(r"\w+", text) if not _SAFE_IN_A_STRING.fullmatch(word)]
    is_safe = len("".join(others)) <= 2 and re.fullmatch(r"[\w :=,./%|-]{0,40}", text)
    return text if is_safe else _GONE


def _plain_tokens(code: str) -> str:
    def kept(token: "re.Match[str]") -> str:
        text = token[0]
        if text[0].isdigit() or text[0] == ".":  # A token such as "4f" is part of a format.
            return text if len(text) <= 3 or is_a_small_number(text) else "..."
        return text if is_plain(text) else "hidden"

    return _TOKEN.sub(kept, _LONG_LIST.sub("...", _PASSWORD_IS.sub(r"\1hidden", code)))


def _may_be_python(code: str) -> bool:
    """Return False for prose, a shell command or a URL, whose words could be anything."""
    pairs = _NAMES_SIDE_BY_SIDE.findall(code)
    if any(first not in _KEYWORDS and second not in _KEYWORDS for first, second in pairs):
        return False
    if any(word not in _KEYWORDS for word in re.findall(r'""(\w+)', code)):
        return False  # A quote inside a string has ended it.
    return not _NOT_PYTHON.search(code)
