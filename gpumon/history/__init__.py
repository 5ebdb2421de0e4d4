"""These modules keep past runs in SQLite."""
