"""These modules find a job that stands still during a profile, and name what it waits for."""
