"""The made-up machine that the demo shows."""
