"""This package opens the user's logs, and passes their text to the log reader."""
