"""These questions end a job: first as Ctrl+C would, so that it can save, and then by force."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from gpumon.model.units import shortened
from gpumon.model.wire.protocol import Answer, Failure
from gpumon.monitor.state.views import JobView
from gpumon.ui.session import Session
from gpumon.ui.window.widgets.blocks import confirm

_IS_LOST = "Whatever it has not saved will be lost."


def ask_to_end(
    parent: QWidget, session: Session, say: Callable[[str], None], view: JobView
) -> None:
    name, end = shortened(view.title), partial(session.monitor.end_job, view)

    def forced(answer: Answer) -> None:
        if isinstance(answer, Failure):
            say(answer.reason)

    def offer_force(reason: str) -> None:
        question, detail = f"Force {name} to end?", f"{reason} {_IS_LOST}"
        confirm(parent, question, detail, "Force it to end", partial(end, False, forced))

    def asked(answer: Answer) -> None:
        if isinstance(answer, Failure):
            offer_force(answer.reason)
        elif not view.job.is_notebook:
            session.note_asked_to_stop(view.key)

    if session.was_asked_to_stop(view.key):
        offer_force("It has been asked to stop, and may still be saving.")
    elif view.job.is_notebook and not view.is_at_work:
        detail = "That frees its GPU memory. Its variables will be lost, but not its cells."
        confirm(parent, f"End the kernel of {name}?", detail, "End it", partial(end, False, forced))
    elif view.job.is_notebook:
        detail = "This is what the notebook's stop button does. Its variables stay."
        confirm(parent, f"Interrupt {name}?", detail, "Interrupt it", partial(end, True, asked))
    else:
        detail = "It gets Ctrl+C. If its script handles that, it can save its work first."
        confirm(parent, f"End {name}?", detail, "End it", partial(end, True, asked))
