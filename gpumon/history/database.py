"""This module opens the history's file, migrates it, and replaces it if it is damaged."""

import contextlib
import itertools
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from gpumon.atomic_files import make_private, make_private_folder
from gpumon.history.columns import InvalidRowError, decode_text
from gpumon.history.migrations import APPLICATION_ID, MIGRATIONS, migrate
from gpumon.model.errors import UserError

_FILE_SUFFIXES = ("", "-wal", "-shm")
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_WRITE_FAILURES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_READONLY: "it is read-only",
    sqlite3.SQLITE_CANTOPEN: "the folder is read-only, or the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full, or failing",
}
_REPAIRING = threading.Lock()
_NEW_FILE_PRAGMAS = "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"


class HistoryError(UserError):
    """The history cannot be used just now."""


class DamagedError(HistoryError):
    """The damaged file has been set aside, and a new file holds the runs that could be saved."""

    def __init__(self, message: str, should_report: bool = True) -> None:
        super().__init__(message)
        self.should_report = should_report
        """This is False if another reader made the repair, and so reports the losses."""


class _ForeignError(sqlite3.Error):
    """The file is another program's database."""


class Database:
    """A Database belongs to one thread. It opens the file on first use, and after any failure."""

    def __init__(self, path: Path, repairs: bool) -> None:
        """Only a caller that tells the user what was lost may set `repairs`."""
        self.path, self._repairs = path, repairs
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    @contextlib.contextmanager
    def use(self, to_write: bool = False) -> Iterator[sqlite3.Connection]:
        """Run one transaction, and raise HistoryError if it fails."""
        try:
            if self._connection and _inode_of(self.path) != self._inode:
                self.close()  # Another gpumon has set it aside, or the user has removed it.
            connection = self._connection or self._open(to_write)
            with connection:
                connection.execute("BEGIN IMMEDIATE" if to_write else "BEGIN")
                yield connection
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            self.close()
            is_invalid = isinstance(error, _ForeignError | InvalidRowError | UnicodeDecodeError)
            if self._repairs and (is_invalid or _primary_code(error) in _DAMAGE_CODES):
                with _REPAIRING:
                    raise self._repair() from error
            raise HistoryError(
                f"The history in {self.path.parent} cannot be used: {_reason(error)}."
            ) from error

    def shrink(self) -> None:
        """Return the space of deleted rows to the disk."""
        if self._connection:
            with contextlib.suppress(sqlite3.Error):
                self._connection.executescript(
                    "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)"
                )

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _open(self, to_write: bool) -> sqlite3.Connection:
        self._refuse_newer(self._version_in_header())
        make_private_folder(self.path.parent)
        connection = self._connection = sqlite3.connect(self.path, 10, isolation_level=None)
        make_private(self.path)  # SQLite gives its side files the same mode.
        self._inode = _inode_of(self.path)
        try:
            version = _pragma(connection, "user_version")
        except sqlite3.OperationalError as error:
            if to_write or _primary_code(error) not in _WRITE_FAILURES:
                raise
            # In a read-only folder SQLite cannot make its side files, but the runs are still there.
            connection.close()
            connection = self._connection = self._open_immutable()
            version = _pragma(connection, "user_version")
        connection.text_factory = decode_text
        self._refuse_newer(version)
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            connection.executescript(_NEW_FILE_PRAGMAS)
        elif _pragma(connection, "application_id") != APPLICATION_ID:
            raise _ForeignError
        if version < len(MIGRATIONS):
            try:
                migrate(connection)
            except sqlite3.OperationalError:
                # A full disk or a read-only folder need not keep the user from reading old runs.
                if to_write:
                    raise
                connection = self._connection = _migrated_in_memory(connection)
        connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA cache_size = -256")
        return connection

    def _version_in_header(self) -> int:
        """Read the file's version without a normal open, which can write to the file."""
        with contextlib.suppress(sqlite3.Error), contextlib.closing(self._open_immutable()) as file:
            return _pragma(file, "user_version")
        return 0

    def _open_immutable(self) -> sqlite3.Connection:
        address = f"{self.path.absolute().as_uri()}?mode=ro&immutable=1"
        return sqlite3.connect(address, isolation_level=None, uri=True)

    def _refuse_newer(self, version: int) -> None:
        if version > len(MIGRATIONS):
            self.close()
            raise HistoryError(
                f"The history {self.path} is from a newer gpumon, so this one leaves it untouched."
            )

    def _repair(self) -> HistoryError:
        """Replace a damaged file, and return the error to raise.

        The new file is complete before the old one moves, so a failure here loses nothing.
        """
        from gpumon.history.salvage import salvage

        try:
            with tempfile.TemporaryDirectory(prefix=".salvage-", dir=self.path.parent) as folder:
                draft = Path(folder, self.path.name)
                with contextlib.closing(sqlite3.connect(draft, isolation_level=None)) as new:
                    make_private(draft)
                    new.executescript(_NEW_FILE_PRAGMAS)
                    saved = salvage(self.path, new)
                if _inode_of(self.path) != self._inode:
                    return DamagedError("The history has just been repaired.", should_report=False)
                kept = self._set_aside()
                draft.replace(self.path)
        except (sqlite3.Error, OSError) as error:
            return HistoryError(f"The history {self.path} is damaged, and stays: {_reason(error)}.")
        return DamagedError(
            f"The history was damaged. {saved.in_words} The damaged file is kept as {kept}."
        )

    def _set_aside(self) -> Path:
        names = (self.path.with_name(f"history.damaged-{n}.sqlite") for n in itertools.count(1))
        kept = next(name for name in names if not name.exists())
        for suffix in _FILE_SUFFIXES:
            with contextlib.suppress(FileNotFoundError):
                Path(f"{self.path}{suffix}").rename(f"{kept}{suffix}")
        return kept


def _migrated_in_memory(file: sqlite3.Connection) -> sqlite3.Connection:
    with contextlib.closing(file):
        copy = sqlite3.connect(":memory:", isolation_level=None)
        copy.text_factory = decode_text
        file.backup(copy)
    migrate(copy)
    return copy


def _primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _reason(error: Exception) -> object:
    return _WRITE_FAILURES.get(_primary_code(error)) or getattr(error, "strerror", None) or error


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _inode_of(path: Path) -> int:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return 0
