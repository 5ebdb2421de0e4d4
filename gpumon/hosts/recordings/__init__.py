"""These modules read recordings, and play them as a host."""
