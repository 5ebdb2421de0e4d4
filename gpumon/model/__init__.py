"""The model holds the records that every other package passes around. It runs on Python 3.9."""
