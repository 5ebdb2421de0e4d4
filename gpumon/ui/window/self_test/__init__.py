"""The Self-test page finds out whether the GPU works in a Python environment."""
