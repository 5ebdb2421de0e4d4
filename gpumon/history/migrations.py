"""These steps build the history's schema. A step that was released never changes."""

import sqlite3

APPLICATION_ID = 0x6770756D
_FIRST_SCHEMA = (
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        host TEXT NOT NULL, pid INTEGER NOT NULL, started REAL NOT NULL,
        name TEXT NOT NULL, script TEXT NOT NULL,
        first_seen INTEGER NOT NULL, last_seen INTEGER NOT NULL, ended INTEGER NOT NULL DEFAULT 0,
        environment TEXT NOT NULL DEFAULT '{}', alert TEXT,
        gpu_seconds REAL NOT NULL DEFAULT 0, worked_seconds REAL NOT NULL DEFAULT 0,
        energy_wh REAL, peak_gpu_memory_mib REAL, peak_ram_mib REAL,
        steps_per_second REAL, batch_size INTEGER,
        thinned_until INTEGER NOT NULL DEFAULT 0, writer TEXT, written_at REAL
    )""",
    "CREATE INDEX runs_by_process ON runs (pid, host)",
    "CREATE INDEX runs_by_time ON runs (last_seen)",
    # SQLite stores a small integer in a byte or two, so loads are kept in hundredths.
    """CREATE TABLE samples (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        time INTEGER NOT NULL, seconds INTEGER NOT NULL,
        gpu INTEGER, cpu INTEGER, gpu_memory_mib INTEGER, ram_mib INTEGER, disk INTEGER,
        power_w INTEGER, gpu_peak INTEGER, cpu_peak INTEGER,
        PRIMARY KEY (run, time)
    ) WITHOUT ROWID""",
    """CREATE TABLE entries (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        time REAL NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, headline TEXT NOT NULL,
        text TEXT NOT NULL, advice TEXT NOT NULL, lasted_s REAL NOT NULL
    )""",
    "CREATE INDEX entries_by_run ON entries (run, time)",
    f"PRAGMA application_id = {APPLICATION_ID}",
)

_ENDINGS_AND_PROGRESS = (
    "ALTER TABLE runs ADD COLUMN outcome TEXT",
    "ALTER TABLE runs ADD COLUMN ending TEXT",
    "ALTER TABLE runs ADD COLUMN diagnosis TEXT",
    "ALTER TABLE runs ADD COLUMN progress TEXT",
    "ALTER TABLE runs ADD COLUMN arguments TEXT NOT NULL DEFAULT '[]'",
    "ALTER TABLE runs ADD COLUMN title TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE runs ADD COLUMN note TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE runs ADD COLUMN skipped_s INTEGER NOT NULL DEFAULT 0",
    "CREATE TABLE clock (believed REAL, doubted REAL)",
    "INSERT INTO clock SELECT max(last_seen), max(last_seen) FROM runs",
    "CREATE INDEX runs_by_script ON runs (script)",
    "ALTER TABLE samples ADD COLUMN steps_per_second INTEGER",
    "ALTER TABLE samples ADD COLUMN loss INTEGER",
    "ALTER TABLE samples ADD COLUMN gpu_memory_total_mib INTEGER",
    "ALTER TABLE samples ADD COLUMN ram_total_mib INTEGER",
)

# Release 0.1.0 stored a finding again each time that it was found. Each run keeps the latest.
DELETE_REPEATED_FINDINGS = """DELETE FROM entries WHERE rowid IN (
    SELECT id FROM (
        SELECT rowid AS id,
            row_number() OVER (PARTITION BY run, name ORDER BY time DESC, rowid DESC) AS place
        FROM entries WHERE kind = 'finding'
    ) WHERE place > 1
)"""

_RESULTS_AND_ORIGINS = (
    "ALTER TABLE runs ADD COLUMN part INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE runs ADD COLUMN result TEXT",
    "ALTER TABLE runs ADD COLUMN version INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE runs ADD COLUMN git_commit TEXT NOT NULL DEFAULT ''",
    # These two are ids in `texts`, as the runs of a sweep all have the same.
    "ALTER TABLE runs ADD COLUMN code INTEGER",
    "ALTER TABLE runs ADD COLUMN packages INTEGER",
    "CREATE TABLE texts (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, text TEXT NOT NULL)",
    "CREATE INDEX texts_by_checksum ON texts (checksum)",
    """CREATE TABLE fits (
        id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        key TEXT NOT NULL, summary TEXT NOT NULL, UNIQUE (run, key)
    )""",
    """CREATE TABLE points (
        fit INTEGER NOT NULL REFERENCES fits ON DELETE CASCADE,
        metric INTEGER NOT NULL, place REAL NOT NULL, value REAL,
        PRIMARY KEY (fit, metric, place)
    ) WITHOUT ROWID""",
)

MIGRATIONS: list[tuple[str, ...]] = [
    _FIRST_SCHEMA,
    _ENDINGS_AND_PROGRESS,
    (DELETE_REPEATED_FINDINGS,),
    _RESULTS_AND_ORIGINS,
]
"""Each step is a tuple of statements. A file's version is the number of steps that it has had."""


def migrate(connection: sqlite3.Connection) -> None:
    """Run the missing steps in one transaction, so that a failure leaves the file as it was."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # The version is read under the lock, as another gpumon may have just migrated the file.
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        for number, statements in enumerate(MIGRATIONS[version:], start=version + 1):
            for statement in statements:
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {number}")
