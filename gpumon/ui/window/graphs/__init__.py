"""The graphs of a job's or a card's readings."""
