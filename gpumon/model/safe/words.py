"""This module keeps only the plain words, short numbers and URL hosts of a text or a path."""

import re
from functools import lru_cache
from typing import Callable

HIDDEN = "<hidden>"
ABOUT_A_SECRET = re.compile(
    r"secret|passw|passphrase|passcode|pwd|credential|login|auth(?!or)|cookie|signature|webhook"
    r"|token(?!s|i[sz])|(?<![a-z])(key|pass|pw|pin(?![-_]mem)|otp|sig|dsn)(?![a-z])|apikey",
    re.IGNORECASE,
)
"""A name that matches this hides its value, since a password can look like any plain word."""

# These lengths are heuristics, which the tests try on random tokens and on gpumon's own advice.
_MOST_DIGITS, _MOST_LETTERS = 9, 15
_LONG_RUN_CHARS = 12
_WORD = re.compile(r"\w+(?:[-+~]+\w+)*={0,2}(?![\w=])|\w+(?:[-+~]+\w+)*")
_RUN = re.compile(r"[A-Za-z0-9]+")
_PIECE = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_KNOWN_RUN = re.compile(
    r"0x[0-9A-Fa-f]{1,8}|(rc|dev|post|a|b)\d{1,8}|\d{1,5}(x\d{1,5})+|(lib)?nv(rtc|jpeg|tx|JitLink)"
    r"|ascontiguousarray|parametrizations|qbz5n2kfra8p0"  # The last is in Store Python's path.
)
_UNPRONOUNCEABLE = re.compile(r"[^aeiouy]{6}")
_URL = re.compile(r"(?<![\w+.-])([A-Za-z][\w+.-]{0,30}):(?:\\?/){2}(\S*)")
_URL_WITH_NO_SCHEME = re.compile(
    r"(?<![\w./\\-])(?!nvidia\.com/)"
    r"((?:[\w-]{1,63}\.){1,6}(?:com|org|net|edu|gov|io|ai|co|sh|dev|app|me))[/?]\S+"
)
_SCHEMES_WITH_A_HOST = re.compile(
    r"(\w+\+)?(https?|s?ftp|ssh|wss?|tcp|grpc|postgres(ql)?|mysql|mongodb|rediss?)(\+\w+)?", re.I
)
_HOST = re.compile(r"[A-Za-z0-9.-]{1,253}(:\d{1,5})?")
_OUR_OWN_URLS = re.compile(
    r"https://(download\.pytorch\.org|(www|developer|docs|pypi)\.nvidia\.com|www\.tensorflow\.org"
    r"|aka\.ms|learn\.microsoft\.com)[\w./-]*[,)]?"
)
_QUERY = re.compile(r"(?<=[?&])[\w%.-]{1,64}=\S*")
_ADDRESS = re.compile(r"(?<!\S)[^\s@]{1,200}@\S*[\w-]\.[A-Za-z0-9]\S*")
_ASSIGNMENT = re.compile(r"(?<![\w-])([\w-]{1,64}[\"']?\]?\s?[=:]\s?)(?=[^\s=:])")
_AFTER_A_FLAG = re.compile(r"(?<![\w-])(--?[A-Za-z][\w-]{0,63} +|Bearer |Basic )(?=[^\s-])")
_QUOTED = re.compile(
    r"""(?<!\w)[bru]?(?P<mark>["'])(?P<text>(?:\\.|(?!(?P=mark))[^\n])*)(?P=mark)?"""
)
_NAMES_CODE = re.compile(r"(module named|import name|has no attribute|module) $")
_FILE_OF_CODE = re.compile(r"[^\"'?=@]*\.(py|pyd|dll|so[.\d]*)")


@lru_cache(maxsize=4096)
def is_plain(word: str) -> bool:
    """Return whether a person could have made this name, as opposed to a generator of tokens."""
    word = _RUN.sub(lambda run: "" if _KNOWN_RUN.fullmatch(run[0]) else run[0], word)
    runs = _RUN.findall(word)
    odd_runs = sum(len(run) > 3 and not _is_mostly_words(run, 0.5) for run in runs)
    if len(word) > _MOST_LETTERS and _is_a_token_with_hyphens(runs):
        return False
    return all(map(_is_plain_run, runs)) and odd_runs < 3 and not word.endswith("==")


def _is_a_token_with_hyphens(runs: list[str]) -> bool:
    """Return whether runs that are each too short to judge look random when taken together."""
    joined, pieces = "".join(runs), [piece for run in runs for piece in _PIECE.findall(run)]
    if len(pieces) <= len(runs) + 4:
        return False
    scraps = sum(len(piece) <= 2 and piece.isalpha() for piece in pieces)
    has_both_cases = not (joined.islower() or joined.isupper())
    return (has_both_cases and scraps > 4) or not _sounds_like_words(joined)


def _is_plain_run(run: str) -> bool:
    """Judge one unbroken run of letters and digits, such as `BatchNorm2d`."""
    if run.isdigit():
        return len(run) <= _MOST_DIGITS or is_a_small_number(run)
    pieces = _PIECE.findall(run)
    for piece in pieces:
        most = _MOST_DIGITS if piece.isdigit() else _MOST_LETTERS
        if len(piece) > most or (len(piece) > 7 and _UNPRONOUNCEABLE.search(piece.lower())):
            return False
    if sum(piece.isdigit() for piece in pieces) > 2:
        return False
    is_camel_case = re.fullmatch(r"[A-Z]?[a-z]{3,}([A-Z][a-z]{3,})+", run)
    if len(run) >= _LONG_RUN_CHARS and not (is_camel_case or _sounds_like_words(run)):
        return False
    return len(run) < 8 or _is_mostly_words(run, 0.5 if len(run) <= _MOST_LETTERS else 0.7)


def _sounds_like_words(text: str) -> bool:
    """Return whether the letters occur about as often as in English.

    Random letters have 23 % vowels and 27 % rare letters, where English has 40 % and 5 %.
    """
    letters = re.sub(r"[^a-z]", "", text.lower())
    vowels, rare = (sum(map(letters.count, kind)) for kind in ("aeiouy", "jkqvwxz"))
    has_capitals_and_digits = text.isupper() and re.search(r"\d[A-Z]{3}", text)
    return vowels >= 0.2 * len(letters) and vowels > 1.5 * rare and not has_capitals_and_digits


def _is_mostly_words(run: str, share: float) -> bool:
    """Return whether words make up this share of a run. A random run breaks into short pieces."""
    pieces = _PIECE.findall(run)
    words = [p for p in pieces if len(p) > 2 and p.isalpha()]
    spoken = [p for p in words if len(pieces) <= 3 or p.isupper() or re.search("[aeiouy]", p, re.I)]
    return sum(map(len, spoken)) >= share * len(run)


def is_a_small_number(text: str) -> bool:
    """Return whether this is a number with too few possible values to be a code or an id."""
    found = re.fullmatch(r"[-+]?(\d[\d_]*)?(\.\d*)?([eE][-+]?\d{1,3})?", text, re.ASCII)
    digits = re.sub(r"\D", "", f"{found[1] or ''}{found[2] or ''}") if found else ""
    if not found or not digits or len(digits) > 20:
        return False
    is_a_power_of_two = int(digits) & (int(digits) - 1) == 0
    return len(digits.strip("0")) <= (4 if found[2] else 3) or is_a_power_of_two


def plain_words(text: str, stand_in: Callable[[str], str] = lambda _: HIDDEN) -> str:
    """Keep the plain words of gpumon's own text, in which names and paths are the user's."""
    text = _URL.sub(_host_only, text)
    text = _URL_WITH_NO_SCHEME.sub(r"\1/…", _QUERY.sub("…", text))
    text = _ADDRESS.sub("<address>", text)
    text = "\n".join(map(_up_to_a_secret, text.split("\n")))
    return _WORD.sub(lambda word: word[0] if is_plain(word[0]) else stand_in(word[0]), text)


def free_text(text: str, stand_in: Callable[[str], str] = lambda _: HIDDEN) -> str:
    """Keep the plain words of what another program has said, and nothing that it quotes."""

    def without_its_text(quoted: "re.Match[str]") -> str:
        before = text[max(0, quoted.start() - 20) : quoted.start()]
        is_a_name = _NAMES_CODE.search(before) and re.fullmatch(r"[\w.]+", quoted["text"])
        is_safe = is_a_name or _FILE_OF_CODE.fullmatch(quoted["text"])
        return quoted[0] if is_safe else f"{quoted['mark']}…{quoted['mark']}"

    return plain_words(_QUOTED.sub(without_its_text, text), stand_in)


def _host_only(url: "re.Match[str]") -> str:
    """Cut a URL down to its host, or to its scheme where the host may be a token, as in Slack's."""
    scheme, rest = url.groups()
    if _OUR_OWN_URLS.fullmatch(url[0]):
        return url[0]
    authority = re.split(r"[/?#\\\"'),]", rest)[0]
    host = authority.rpartition("@")[2]
    # A later @ shows that a password has a slash in it, and then the host cannot be told.
    is_sure = _HOST.fullmatch(host) and "@" not in rest[len(authority) :]
    if not (is_sure and _SCHEMES_WITH_A_HOST.fullmatch(scheme)):
        return f"{scheme}://…"
    return f"{scheme}://{host}{'/…' if rest != authority else ''}"


def _up_to_a_secret(line: str) -> str:
    """End a line where it names a secret, as the value may have spaces in it."""
    places = (*_ASSIGNMENT.finditer(line), *_AFTER_A_FLAG.finditer(line))
    ends = [
        found.end()
        for found in places
        if ABOUT_A_SECRET.search(found[1].replace("Authorization", "auth"))
        or found[1] in ("Bearer ", "Basic ")
    ]
    return f"{line[: min(ends)]}{HIDDEN}" if ends else line
