"""Where the suite's recordings are kept. The tests that run on Windows import this too."""

import lzma
from pathlib import Path

KEPT = Path(__file__).parent / "recorded/suite"
SPEED_UPS = "speed-ups.json"
"""Beside a card's recordings: what each fix really gained, by the job's own count."""


def unpacked(path, folder):
    target = folder / path.stem
    target.write_bytes(lzma.decompress(path.read_bytes()))
    return target
