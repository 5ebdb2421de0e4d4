"""These modules work out whether a job is training, stalled or idle."""
