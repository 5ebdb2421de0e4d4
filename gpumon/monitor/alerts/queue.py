"""Messages wait to be sent in a file that all of the user's gpumons share.

A message stays in the file after it is sent, so that another gpumon does not send it again.
"""

import contextlib
import os
import socket
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gpumon.atomic_files import make_private, make_private_folder
from gpumon.model.readings.jobs import SAME_START_S
from gpumon.model.services import Message
from gpumon.monitor.folders import state_folder

PRESUMED_ALIVE_S = 180
"""A gpumon notes each minute that it runs, so one that misses three notes counts as killed."""
# These limits are heuristics, which keep the file small.
_KEPT_FOR_S = 30 * 86_400
_MOST_WAITING = 200
_SCHEMA = """CREATE TABLE IF NOT EXISTS messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, service TEXT, title TEXT, body TEXT, kind TEXT,
    subject TEXT, job_started REAL, added_at REAL, author TEXT, author_runs_until REAL,
    due_at REAL, failures INTEGER DEFAULT 0
)"""
"""`due_at` is NULL while a message is being sent, and afterwards."""
_WAITING = "service = ? AND due_at IS NOT NULL"


class Waiting(NamedTuple):
    id: int
    message: Message
    added_at: float
    failures: int


def queue_path() -> Path:
    return state_folder() / "outbox.sqlite"


class MessageQueue:
    """Any thread may use the queue. Each method may raise OSError or sqlite3.Error."""

    def __init__(self, path: Path | None) -> None:
        """With no path, the queue is kept in memory."""
        self._path, self._lock = path, threading.Lock()
        self._memory: sqlite3.Connection | None = None
        self._author, self._has_added = os.urandom(8).hex(), False

    def add(self, url: str, message: Message, now: float) -> None:
        """Add a message, unless another gpumon has. Older waiting messages become due at once."""
        service = _service(url)
        with self._transaction() as database:
            database.execute("DELETE FROM messages WHERE added_at < ?", (now - _KEPT_FOR_S,))
            if message.subject and self._is_a_copy(database, service, message, now):
                return
            database.execute(
                "INSERT INTO messages (service, title, body, kind, subject, job_started, author, "
                "added_at, author_runs_until, due_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
                (service, *message[:5], self._author, now, now + PRESUMED_ALIVE_S),
            )
            self._has_added = True
            newest = f"SELECT id FROM messages WHERE {_WAITING} ORDER BY id DESC LIMIT ?"
            database.execute(
                f"UPDATE messages SET due_at = iif(id IN ({newest}), 0, NULL) WHERE {_WAITING}",
                (service, _MOST_WAITING, service),
            )

    def note_running(self, until: float) -> None:
        """Tell other gpumons that this one repeats its own alerts until the given time."""
        if self._has_added:
            with self._transaction() as database:
                query = "UPDATE messages SET author_runs_until = ? WHERE author = ?"
                database.execute(query, (until, self._author))

    def due_at(self, url: str) -> float | None:
        """Return when the service's oldest waiting message is due, or None if none waits."""
        if self._memory is None and not (self._path and self._path.exists()):
            return None
        with self._transaction("BEGIN") as database:
            query = f"SELECT due_at FROM messages WHERE {_WAITING} ORDER BY id LIMIT 1"
            found = database.execute(query, (_service(url),)).fetchone()
        return float(found[0]) if found else None

    def take(self, url: str) -> Waiting | None:
        """Claim the oldest waiting message. No gpumon sends it again, unless it is put back."""
        with self._transaction() as database:
            found = database.execute(
                "SELECT id, title, body, kind, added_at, failures FROM messages "
                f"WHERE {_WAITING} ORDER BY id LIMIT 1",
                (_service(url),),
            ).fetchone()
            if found is None:
                return None
            database.execute("UPDATE messages SET due_at = NULL WHERE id = ?", found[:1])
        return Waiting(found[0], Message(*found[1:4]), *found[4:])

    def put_back(self, message_id: int, failures: int, due_at: float) -> None:
        with self._transaction() as database:
            query = "UPDATE messages SET due_at = ?, failures = ? WHERE id = ?"
            database.execute(query, (due_at, failures, message_id))

    def _is_a_copy(
        self, database: sqlite3.Connection, service: str, message: Message, now: float
    ) -> bool:
        """Return whether another gpumon has sent this message, or still watches its fault."""
        latest = database.execute(
            "SELECT author, added_at, author_runs_until, kind FROM messages "
            "WHERE service = ? AND subject = ? AND abs(job_started - ?) <= ? ORDER BY id DESC",
            (service, message.subject, message.job_started, SAME_START_S),
        ).fetchone()
        if latest is None or latest[0] == self._author:
            return False
        _, added_at, author_runs_until, kind = latest
        if message.kind == "failure" and kind != "failure":  # The other gpumon knew less.
            return False
        is_covered = kind == "warning" and now < author_runs_until
        return bool(now - added_at <= message.same_within_s or is_covered)

    @contextlib.contextmanager
    def _replaced_if_damaged(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if self._path and code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                self._path.unlink()
            raise

    @contextlib.contextmanager
    def _transaction(self, begin: str = "BEGIN IMMEDIATE") -> Iterator[sqlite3.Connection]:
        with self._lock, self._replaced_if_damaged(), contextlib.ExitStack() as stack:
            if self._path is None:
                self._memory = self._memory or _connect(":memory:")
                database = self._memory
            else:
                make_private_folder(self._path.parent)
                database = stack.enter_context(contextlib.closing(_connect(self._path)))
                make_private(self._path)
            with database:
                database.execute(begin)
                database.execute(_SCHEMA)
                yield database


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=2, isolation_level=None, check_same_thread=False)


def _service(url: str) -> str:
    """Name a service without its token. A home folder that is shared has a queue for each host."""
    import hashlib  # It loads OpenSSL, which costs megabytes that most runs never need.

    return hashlib.sha256(ascii((socket.gethostname(), url)).encode()).hexdigest()
