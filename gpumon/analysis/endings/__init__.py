"""This package works out how a job ended, and why."""
