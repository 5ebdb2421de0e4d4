class UserError(Exception):
    """gpumon cannot do what was asked. The message says why, and is shown to the user unchanged."""


class RecordingError(Exception):
    """A recording cannot be read. The message names the cause, and the line or row."""
