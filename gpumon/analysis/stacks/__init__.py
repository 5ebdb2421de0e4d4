"""This package tells what a thread is doing from its stack, by `model/training/libraries/`."""
