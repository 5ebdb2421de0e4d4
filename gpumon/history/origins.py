"""This module stores and reads the code, the commit and the packages that runs started with."""

import sqlite3
import zlib

from gpumon.model.readings.origins import Origin

_TEXT = "(SELECT printf('%s', text) FROM texts WHERE id = {})"
_VERSION = """SELECT ifnull(max(iif(code = :code, version, NULL)), ifnull(max(version), 0) + 1)
    FROM runs WHERE (script, host) = (SELECT script, host FROM runs WHERE id = :run)"""


def add(connection: sqlite3.Connection, run: int, origin: Origin) -> None:
    """Keep a run's first origin. A gpumon that restarts would find one that may have changed."""
    is_first = "id = ? AND code IS NULL AND packages IS NULL AND git_commit = ''"
    if connection.execute(f"SELECT 1 FROM runs WHERE {is_first}", (run,)).fetchone():
        code, packages = (_id_of(connection, t) for t in (origin.code, "\n".join(origin.packages)))
        (version,) = connection.execute(_VERSION, {"code": code, "run": run}).fetchone()
        connection.execute(
            "UPDATE runs SET code = ?, packages = ?, git_commit = ?, version = ? WHERE id = ?",
            (code, packages, origin.commit, version if code else 0, run),
        )


def origin_of(connection: sqlite3.Connection, run: int) -> Origin:
    columns = f"{_TEXT.format('code')}, printf('%s', git_commit), {_TEXT.format('packages')}"
    row = connection.execute(f"SELECT {columns} FROM runs WHERE id = ?", (run,)).fetchone()
    code, commit, packages = row
    return Origin(code or "", commit, tuple((packages or "").splitlines()))


def delete_unused_texts(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA secure_delete = FAST")  # Code may hold a password.
    used = "SELECT ifnull(code, 0) FROM runs UNION SELECT ifnull(packages, 0) FROM runs"
    connection.execute(f"DELETE FROM texts WHERE id NOT IN ({used})")


def _id_of(connection: sqlite3.Connection, text: str) -> int | None:
    if not text:
        return None
    content = text.encode(errors="replace")
    # A checksum only narrows the search. hashlib would load OpenSSL, which costs the tray 4 MiB.
    row = zlib.crc32(content), content.decode()
    found = connection.execute("SELECT id FROM texts WHERE checksum = ? AND text = ?", row)
    for (known,) in found:
        return int(known)
    return connection.execute("INSERT INTO texts (checksum, text) VALUES (?, ?)", row).lastrowid
