"""This module keeps the settings file, which the user and other gpumons may also change."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpumon.atomic_files import make_private, make_private_folder, write_atomically
from gpumon.model.errors import UserError
from gpumon.model.settings import OPTIONS, Settings
from gpumon.monitor.folders import config_folder
from gpumon.monitor.settings import values


class SettingsFile:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or config_folder() / "settings.json"
        self._last_loaded = Settings()
        self.is_valid = True
        """This is True if the last `load` could parse the file, or found none."""

    def load(self) -> tuple[Settings, str | None]:
        """Return the settings, and a message for the user if any of the file could not be used."""
        self.is_valid = True
        try:
            settings, complaints = values.parse(self._read())
        except _UnusableError as error:
            self.is_valid = False
            return error.settings, f"{error} {_meanwhile(error.settings)}"
        self._last_loaded = settings
        return settings, f"In {self.path}: {complaints}" if complaints else None

    def save(self, settings: Settings, before: Settings | None = None) -> None:
        """Write the changes since `before` into the file as it is now, and keep the rest.

        A failure raises UserError, and leaves the file as it was.
        """
        stored = self._read()
        on_disk = values.parse(stored)[0]
        before = before or on_disk
        wanted = with_changes(on_disk, before, settings)
        # If `history_days` were missing, 0.2.0 would store its 180, which would then delete runs.
        stored = {"version": values.FORMAT_VERSION, "history_days": wanted.history_days, **stored}
        for name in OPTIONS:
            if settings.value_of(name) != before.value_of(name):
                stored = values.with_value(stored, name, wanted.value_of(name))
        try:
            make_private_folder(self.path.parent)
            # The file may be a link into a folder of dotfiles.
            write_atomically(self.path.resolve(), json.dumps(stored, indent=2).encode())
        except OSError as error:
            raise UserError(f"{self.path} cannot be written: {error.strerror}.") from error

    def stamp(self) -> tuple[int, ...] | None:
        """Return a value that changes whenever the file does, or None if there is no file."""
        try:
            details = self.path.stat()
        except OSError:
            return None
        return details.st_ino, details.st_size, details.st_mtime_ns, details.st_mode

    def _read(self) -> dict[str, Any]:
        """Return the file's JSON in the current format, or raise _UnusableError."""
        try:
            content = self.path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            cause = f"The settings file {self.path} cannot be read: {error.strerror}."
            cautious = with_changes(self._last_loaded, Settings(), values.CAUTIOUS)
            raise _UnusableError(cause, cautious) from error
        make_private(self.path)  # It may have been written by hand, and can hold tokens.
        try:
            stored = json.loads(content)
            if not isinstance(stored, dict):
                raise ValueError("no object")
        except (ValueError, RecursionError) as error:
            mistake = values.describe_json_error(error)
            cause = f"The settings file {self.path} has a mistake {mistake}."
            salvaged, _ = values.parse(values.salvage(content, self._last_loaded))
            raise _UnusableError(cause, salvaged) from error
        return values.upgraded(stored)


class _UnusableError(UserError):
    """The file is there, but cannot be read or parsed, and so must not be written."""

    def __init__(self, message: str, settings: Settings) -> None:
        super().__init__(message)
        self.settings = settings


def _meanwhile(settings: Settings) -> str:
    said = "Until you correct or delete it, gpumon leaves it as it is and uses what it can read"
    return f"{said}." if settings.keep_history else f"{said}, and keeps no history."


def with_changes(settings: Settings, before: Settings, after: Settings) -> Settings:
    """Return `settings` with the changes that led from `before` to `after`."""
    for name in OPTIONS:
        old, new = before.value_of(name), after.value_of(name)
        if old != new and isinstance(new, tuple) and settings.value_of(name) != old:
            kept = [item for item in settings.value_of(name) if item in new or item not in old]
            added = [item for item in new if item not in old and item not in kept]
            settings = settings.with_value(name, (*kept, *added))
        elif old != new:
            settings = settings.with_value(name, new)
    return settings


class SettingsStore:
    """The store holds the settings in use. With no file, they start as the defaults."""

    def __init__(self, file: SettingsFile | None, complain: Callable[[str], None]) -> None:
        self._file, self._complain = file, complain
        self._read_stamp = self._seen_stamp = file.stamp() if file else None
        self.current, self._problem = file.load() if file else (Settings(), None)
        self._saved = self.current
        """Where `current` differs from this, a change has yet to reach the file."""
        self._last_complaint: str | None = None
        if self._problem:
            self._report(self._problem)

    def change(self, settings: Settings) -> None:
        self.current = settings
        if self._file is None:
            return
        if self._file.is_valid and self._file.stamp() is None:
            self._saved = Settings()  # With no file, every changed setting has to be written.
        try:
            self._file.save(settings, self._saved)
        except UserError as error:
            self._report(
                f"The settings could not be saved, so changes end when gpumon quits. {error}"
            )
        else:
            self._saved = settings

    def take_edits(self) -> str | None:
        """Follow any change that someone else has made to the file. Call this at each poll.

        Return an earlier complaint, if the change has put it out of date.
        """
        if self._file is None:
            return None
        seen, self._seen_stamp = self._seen_stamp, self._file.stamp()
        # The file must be unchanged since the last call, as an editor may still be writing it.
        if seen != self._seen_stamp or seen == self._read_stamp:
            return None
        if seen is None and self._file.is_valid:  # Losing the file undoes no choice.
            return None
        self._read_stamp = seen
        on_disk, problem = self._file.load()
        if problem and problem != self._problem:
            self._report(problem)
        self._problem = problem
        self.current, self._saved = with_changes(on_disk, self._saved, self.current), on_disk
        return None if problem else self._last_complaint

    def _report(self, message: str) -> None:
        self._last_complaint = message
        self._complain(message)
