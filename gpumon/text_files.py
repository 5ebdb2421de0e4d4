"""This module detects the encoding of a file that a person has saved."""

import chardet

# UTF-16 with no byte-order mark is left out: PowerShell appends it to files of any encoding.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")


def encoding_of(start: bytes) -> str:
    found = chardet.detect(start, include_encodings=_ENCODINGS, no_match_encoding=None)
    return found["encoding"] or "utf-8"
