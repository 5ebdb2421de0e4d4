"""These modules open the user's logs, and pass their text to the log reader."""
