"""The command line is a thin layer over the monitor, and needs no display."""
