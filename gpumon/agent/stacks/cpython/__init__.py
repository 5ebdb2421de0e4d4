"""This package reads objects out of the memory of a running CPython."""
