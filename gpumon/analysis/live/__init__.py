"""Samples of a live job go into a snapshot, rules judge it, and `reads` asks for more."""
