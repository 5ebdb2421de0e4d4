class UserError(Exception):
    """gpumon cannot do what was asked. The message says why, and is shown to the user unchanged."""


class RefusedError(UserError):
    """A machine has refused a login, so that trying again soon would only risk a ban."""


class RecordingError(Exception):
    """A recording cannot be read. The message names the cause, and the line or row."""
