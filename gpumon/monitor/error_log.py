"""gpumon writes its own errors to a log file."""

import contextlib
import logging
from pathlib import Path

import platformdirs

from gpumon import __version__
from gpumon.atomic_files import make_private_folder, open_private

_MAX_SIZE_BYTES = 1 << 20


def log_path() -> Path:
    return platformdirs.user_log_path("gpumon", appauthor=False) / "gpumon.log"


class _Handler(logging.Handler):
    """This handler keeps no file open, so processes can share the log and Windows can delete it."""

    def emit(self, record: logging.LogRecord) -> None:
        path = log_path()
        with contextlib.suppress(OSError):
            make_private_folder(path.parent)
            if path.exists() and path.stat().st_size > _MAX_SIZE_BYTES:
                path.replace(path.with_suffix(".old.log"))
            with open(path, "a", encoding="utf-8", errors="replace", opener=open_private) as file:
                file.write(f"{self.format(record)}\n")


def start_logging() -> None:
    line = f"%(asctime)s gpumon {__version__} %(levelname)s %(message)s"
    logging.basicConfig(format=line, handlers=[_Handler()])


def note_unexpected(error: BaseException) -> str:
    """Log the error, and return a message for the user."""
    logging.getLogger(__name__).error("Unexpected error", exc_info=error)
    summary = f"{type(error).__name__}: {error}"[:300]
    return (
        f"gpumon met an error that it did not expect ({summary}). The details are in {log_path()}."
    )
