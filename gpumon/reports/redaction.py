"""This module removes user names and host names from text that is meant for sharing.

Such names are plain words, so `model/safe/` lets them through.
"""

import re
from collections.abc import Iterable

from gpumon.model.safe.code import bare_code
from gpumon.model.safe.words import plain_words

# Replacing these would garble the report, and they identify nobody.
_COMMON_WORDS = {
    *("root", "user", "admin", "administrator", "localhost", "ubuntu", "debian", "home", "pc"),
    *("desktop", "laptop", "gpu", "cpu", "cuda", "nvidia", "python", "tensorflow", "torch", "jax"),
    *("keras", "conda", "test", "dev", "lib", "bin"),
}
_RULES = tuple(
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"([A-Z]:[\\/]+Users[\\/]+|/mnt/[a-z]/Users/)[^\\/\r\n\"';:]{1,64}", r"\1<user>"),
        (r"(/home/|/Users/|/media/)(?!<)[^/\s\"':]{1,64}", r"\1<user>"),
        (r"(for host: |hostname: |on this host \()[\w.-]{1,255}", r"\1<host>"),
        (
            r"(\bhost |connection (?:to|closed by|reset by) )[\w.:-]{1,255}(?= port | closed)",
            r"\1<host>",
        ),
        (r"\b(GPU|MIG)-[0-9a-f]{8}(?:-[0-9a-f]+)*", r"\1-<id>"),
    )
)


def redacted(text: str, private_words: Iterable[str]) -> str:
    """Return gpumon's own text with only its plain words, and none that names a user or a host."""
    return without_names(plain_words(text), private_words)


def redacted_code(code: str, private_words: Iterable[str]) -> str:
    """Return a line of the user's without its strings, its comment and those names."""
    return without_names(bare_code(code), private_words)


def without_names(text: str, private_words: Iterable[str]) -> str:
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    for word in sorted(private_words, key=len, reverse=True):
        if word and word.lower() not in _COMMON_WORDS:
            on_its_own = rf"(?<![^\W_])(?<!<){re.escape(word)}(?![^\W_])"
            text = re.sub(on_its_own, "<name>", text, flags=re.IGNORECASE)
    return text
