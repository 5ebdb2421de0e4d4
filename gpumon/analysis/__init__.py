"""This package turns readings into verdicts. It has no I/O, and takes its time from the samples."""
