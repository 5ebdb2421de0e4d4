"""This module parses a job's code, even if its syntax is newer than that of the agent's Python.

Each statement that does not parse is replaced with a plainer one on the same lines. Its loops,
functions and calls are kept, as gpumon needs nothing else of it.
"""

import ast
import keyword
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

_TOKEN = re.compile(r"""\w*(?:"{3}|'{3}|["'])|#.*|\\\n|[\w.]+|[ \t\f]+|:=|[\s\S]""")
_OPENING_QUOTE = re.compile(r"""(\w*)("{3}|'{3}|["'])""")
_IN_A_STRING = re.compile(r"""\\[^{}]|\{\{|"{3}|'{3}|["'{\n]""")
_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")
_CLAUSES = ("elif", "else", "try", "except", "finally")
_HEADS = ("if", "for", "while", "with", "def", "class", "async", "case", *_CLAUSES)
_MAX_NESTING = 20
"""Strings are followed this deep into one another, which bounds the recursion (heuristic)."""


class _Statement(NamedTuple):
    """This is one logical line, which may be blank."""

    text: str
    tokens: list[str]
    """These leave out the indentation and the comments, and strings with fields are emptied."""

    @property
    def indent(self) -> str:
        return self.text[: len(self.text) - len(self.text.lstrip(" \t\f"))]


def parse(lines: Sequence[str]) -> Optional[ast.Module]:
    """Return the tree of some code, or None if not even its blocks can be made out."""
    text = "\n".join(lines)
    tree = _parsed(text)
    # A new kind of clause may stand between two known ones, which then have to be parted.
    for parts_clauses in (False, True):
        tree = tree or _parsed("\n".join(_plain(each, parts_clauses) for each in _statements(text)))
    return tree


def function_at(lines: Sequence[str], number: int) -> list[str]:
    """Return code with only the function that begins at a line, on the lines that it had."""
    kept: list[str] = []
    indent, has_begun = "", False
    for statement in _statements("\n".join(lines[number - 1 :])):
        if statement.tokens and not has_begun:
            indent, has_begun = statement.indent, statement.tokens[0] != "@"
        elif statement.tokens and len(statement.indent) <= len(indent):
            break
        kept += statement.text.split("\n")
    before = [""] * (number - 1)
    if indent and before:
        before[0] = "if 1:"
    return before + kept


def _parsed(code: str) -> Optional[ast.Module]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(code)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _statements(text: str) -> Iterator[_Statement]:
    """Split code into logical lines. `tokenize` would stumble over strings of a newer kind."""
    tokens: list[str] = []
    start = at = depth = 0
    while at < len(text):
        token, at = _next_token(text, at)
        depth = max(0, depth + (token in _OPENERS) - (token in _CLOSERS))
        if token == "\n" and not depth:
            yield _Statement(text[start : at - 1], tokens)
            tokens, start = [], at
        elif token and (tokens or not token.isspace()):
            tokens.append(token)
    yield _Statement(text[start:], tokens)


def _next_token(text: str, at: int, nesting: int = 0) -> tuple[str, int]:
    """Return the token at a place, and where it ends. A comment is returned as ""."""
    found = _TOKEN.match(text, at)
    assert found
    quote = _OPENING_QUOTE.fullmatch(found[0])
    if not quote:
        return "" if found[0].startswith("#") else found[0], found.end()
    prefix = quote[1].lower()
    if keyword.iskeyword(prefix):
        return quote[1], at + len(prefix)
    has_fields = bool(prefix.strip("rbu")) and nesting < _MAX_NESTING
    end = _end_of_string(text, found.end(), quote[2], has_fields, nesting)
    return '"""' + "\n" * text.count("\n", at, end) + '"""' if has_fields else text[at:end], end


def _end_of_string(text: str, at: int, quote: str, has_fields: bool, nesting: int) -> int:
    while True:
        found = _IN_A_STRING.search(text, at)
        if not found:
            return len(text)
        if found[0].startswith(quote):
            return found.start() + len(quote)
        if found[0] == "\n" and len(quote) == 1:
            return found.start()
        at = found.end()
        if found[0] == "{" and has_fields:
            at = _end_of_field(text, at, nesting + 1)


def _end_of_field(text: str, at: int, nesting: int) -> int:
    """Skip the code between a string's braces, and the format that may follow its colon."""
    depth = 0
    while at < len(text):
        token, at = _next_token(text, at, nesting)
        if token == "}" and not depth:
            return at
        if token in (":", ":=") and not depth:
            break
        depth += (token in _OPENERS) - (token in _CLOSERS)
    while at < len(text) and text[at] != "}":
        is_a_field = text[at] == "{" and nesting < _MAX_NESTING
        at = _end_of_field(text, at + 1, nesting + 1) if is_a_field else at + 1
    return min(at + 1, len(text))


def _plain(statement: _Statement, parts_clauses: bool) -> str:
    """Return a statement as it is if it parses, and otherwise the closest one that does."""
    if not statement.tokens:
        return statement.text
    is_parted = parts_clauses and statement.tokens[0] in _CLAUSES
    if not is_parted and _is_valid(statement.text):
        return statement.text
    parts = _with_plain_brackets(statement.tokens)
    while parts[-1].isspace():
        parts.pop()
    if ":" in parts and (parts[-1] == ":" or parts[0] in _HEADS):
        head, rest = parts[: parts.index(":")], parts[parts.index(":") + 1 :]
        code = "if ...:" if is_parted else _plain_head(head)
        code += "" if parts[-1] == ":" else _plain_simple(rest)
    else:
        code = _plain_simple(parts)
    return statement.indent + code + "\n" * (statement.text.count("\n") - code.count("\n"))


def _with_plain_brackets(tokens: list[str]) -> list[str]:
    """Join each pair of brackets and its contents into one part, which is sure to parse."""
    levels: list[list[str]] = [[]]
    for token in tokens:
        if token in _OPENERS:
            levels.append([token])
        elif token in _CLOSERS and len(levels) > 1:
            opener, *inside = levels.pop()
            whole = "".join([opener, *inside, token])
            is_valid = any(map(_parsed, (whole, f"_{whole}", f"def _{whole}: pass")))
            closer = _CLOSERS[_OPENERS.index(opener)]
            levels[-1].append(whole if is_valid else f"{opener}{_only_calls(inside)}{closer}")
        else:
            levels[-1].append(token)
    return levels[0] or ["..."]


def _only_calls(parts: list[str]) -> str:
    """Return the calls among some parts as a list with commas, each on the line that it had."""
    kept = []
    for before, part in zip(["", *parts], parts):
        follows_a_name = bool(re.fullmatch(r"[\w.]+", before)) and not keyword.iskeyword(before)
        is_a_call = follows_a_name and part.startswith("(") and _parsed(before + part)
        kept.append(f"{before}{part}," if is_a_call else "\n" * part.count("\n"))
    return "".join(kept) + "..."


def _plain_simple(parts: list[str]) -> str:
    calls = f"({_only_calls(parts)})"
    return next(filter(_is_valid, ("".join(parts), calls)), "pass")


def _plain_head(parts: list[str]) -> str:
    """Return the line that opens a block, given its parts up to the colon."""
    words = [part for part in parts if part.strip() and part != "async"]
    kind, name = [*words, "", ""][:2]
    calls = f"({_only_calls(parts)})"
    target = " ".join(words[1 : words.index("in")]) if "in" in words else "()"
    parameters = next((part for part in words if part.startswith("(")), "()")
    simpler = {
        "def": [f"def {name}{parameters}", f"def {name}()"],
        "class": [f"class {name}"],
        "for": [f"for {target} in {calls}", f"for () in {calls}"],
    }.get(kind, [f"{kind} {calls}", f"if {calls}"])
    return next(filter(_is_valid, (f"{head}:" for head in ("".join(parts), *simpler))), "if ...:")


def _is_valid(statement: str) -> bool:
    """Return whether a statement parses, given the clauses and the body that it needs."""
    code = statement.lstrip()
    before = {"elif": "if _: _", "else": "if _: _", "except": "try: _", "finally": "try: _"}
    after = {"try": "finally: _", "@": "def _(): _"}
    first = "@" if code.startswith("@") else re.split(r"\W", code, maxsplit=1)[0]
    around = (f"{before.get(first, '')}\n{code}{body}\n" for body in ("", "\n _"))
    return any(_parsed(each + after.get(first, "")) for each in around)
