"""These modules read a table of readings: gpumon's own CSV, or another tool's log."""
