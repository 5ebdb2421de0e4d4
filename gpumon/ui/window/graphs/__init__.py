"""This package graphs the readings of a job or a card."""
