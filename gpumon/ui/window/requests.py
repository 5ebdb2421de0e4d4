"""Any part of the window can ask the main window to act, through these signals."""

from PySide6.QtCore import QObject, Signal


class Requests(QObject):
    """Each signal carries the key of a job or a card, unless it says otherwise."""

    show = Signal(str)
    why = Signal(str)
    self_test = Signal(str)
    log = Signal(str)
    companion = Signal(str)
    recording = Signal(str)
    rename = Signal(str)
    past_run = Signal(str)
    end = Signal(str)
    next_run = Signal(str)
    say = Signal(str)
    """This carries a sentence to show at the top of the window."""
