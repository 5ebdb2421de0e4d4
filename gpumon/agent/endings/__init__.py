"""This package gathers what the machine knows about how a job ended."""
