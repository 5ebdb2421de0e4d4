"""The file: how it is opened, and what is done when it cannot be used."""

import contextlib
import itertools
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from gpumon.atomic_files import make_private, make_private_folder
from gpumon.history.migrations import APPLICATION_ID, MIGRATIONS, migrate
from gpumon.history.soundness import UnsoundRowError, as_text
from gpumon.model.errors import UserError

_SIDE_FILES = ("", "-wal", "-shm")
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_REPAIRING = threading.Lock()
_FOR_A_NEW_FILE = "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"


class HistoryError(UserError):
    """The history cannot be used just now."""


class DamagedError(HistoryError):
    """The file has been set aside, and what could be saved of it is ready for use."""

    def __init__(self, message: str, is_news: bool = True) -> None:
        super().__init__(message)
        self.is_news = is_news
        """False if another reader has made the repair, and so tells what was lost."""


class Database:
    """Belongs to one thread. It opens the file when first used, and again after any failure."""

    def __init__(self, path: Path, repairs: bool) -> None:
        """Only a caller that tells the user what was lost `repairs` a damaged file."""
        self.path, self._repairs = path, repairs
        self._connection: sqlite3.Connection | None = None
        self._file_id = 0

    @contextlib.contextmanager
    def use(self, to_write: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. Raises HistoryError."""
        try:
            if self._connection and _id_of(self.path) != self._file_id:
                self.close()  # Another gpumon has set it aside, or the user has removed it.
            connection = self._connection or self._open(to_write)
            with connection:
                connection.execute("BEGIN IMMEDIATE" if to_write else "BEGIN")
                yield connection
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            self.close()
            is_damaged = code in _DAMAGE or isinstance(error, _SIGNS_OF_DAMAGE)
            if is_damaged and self._repairs:
                with _REPAIRING:
                    raise self._repair() from error
            raise HistoryError(
                f"The history in {self.path.parent} cannot be used: {_why(error)}."
            ) from error

    def shrink(self) -> None:
        """Gives the space of deleted rows back to the disk."""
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
        self._file_id = _id_of(self.path)
        try:
            version = _pragma(connection, "user_version")
        except sqlite3.OperationalError as error:
            if to_write or error.sqlite_errorcode & 0xFF not in _CAUSES:
                raise
            # In a read-only folder SQLite cannot make its side files, but the runs are still there.
            connection.close()
            connection = self._connection = self._frozen()
            version = _pragma(connection, "user_version")
        connection.text_factory = as_text
        self._refuse_newer(version)
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            connection.executescript(_FOR_A_NEW_FILE)
        elif _pragma(connection, "application_id") != APPLICATION_ID:
            raise _ForeignError
        if version < len(MIGRATIONS):
            migrate(connection)
        connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA cache_size = -256")
        return connection

    def _version_in_header(self) -> int:
        """Merely to open and close a database in the usual way can write to it."""
        with contextlib.suppress(sqlite3.Error), contextlib.closing(self._frozen()) as connection:
            return _pragma(connection, "user_version")
        return 0

    def _frozen(self) -> sqlite3.Connection:
        address = f"{self.path.absolute().as_uri()}?mode=ro&immutable=1"
        return sqlite3.connect(address, isolation_level=None, uri=True)

    def _refuse_newer(self, version: int) -> None:
        if version > len(MIGRATIONS):
            self.close()
            raise HistoryError(
                f"The history {self.path} is from a newer gpumon, so this one leaves it untouched."
            )

    def _repair(self) -> HistoryError:
        """The new file is whole before the old one moves, so that a failure here loses nothing."""
        from gpumon.history.salvage import salvage

        try:
            with tempfile.TemporaryDirectory(prefix=".salvage-", dir=self.path.parent) as folder:
                draft = Path(folder, self.path.name)
                with contextlib.closing(sqlite3.connect(draft, isolation_level=None)) as new:
                    make_private(draft)
                    new.executescript(_FOR_A_NEW_FILE)
                    saved = salvage(self.path, new)
                if _id_of(self.path) != self._file_id:
                    return DamagedError("The history has just been repaired.", is_news=False)
                kept = self._set_aside()
                draft.replace(self.path)
        except (sqlite3.Error, OSError) as error:
            return HistoryError(f"The history {self.path} is damaged, and stays: {_why(error)}.")
        return DamagedError(
            f"The history was damaged. {saved.in_words} The damaged file is kept as {kept}."
        )

    def _set_aside(self) -> Path:
        names = (self.path.with_name(f"history.damaged-{n}.sqlite") for n in itertools.count(1))
        kept = next(name for name in names if not name.exists())
        for ending in _SIDE_FILES:
            with contextlib.suppress(FileNotFoundError):
                Path(f"{self.path}{ending}").rename(f"{kept}{ending}")
        return kept


class _ForeignError(sqlite3.Error):
    """Some other program's database."""


_SIGNS_OF_DAMAGE = (_ForeignError, UnsoundRowError, UnicodeDecodeError)
_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_READONLY: "it is read-only",
    sqlite3.SQLITE_CANTOPEN: "the folder is read-only, or the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full, or failing",
}


def _why(error: Exception) -> object:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return _CAUSES.get(code) or getattr(error, "strerror", None) or error


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _id_of(path: Path) -> int:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return 0
