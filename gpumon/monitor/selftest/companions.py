"""This module finds the environments that have the companion. `Fixes` adds and removes it."""

from collections.abc import Callable

from gpumon.model.selftest.environments import Environment, EnvironmentList
from gpumon.model.wire.protocol import Answer, Failure, FindEnvironments
from gpumon.monitor.connections.link import Link

WHAT_IT_ALLOWS = (
    "With these files, gpumon can read the stacks of this environment's jobs, from their next "
    "start. It can then name the slow line, and notice a stall. Any other program that you run can "
    "look into those jobs too, as on systems other than Ubuntu. Other users still cannot. A job "
    "that gpumon watches also leaves its last traceback in a private file, so that gpumon can say "
    "why it stopped."
)


def find_companions(
    link: Link, python: str | None, done: Callable[[list[Environment] | str], None]
) -> None:
    """Call `done` with the environments that have the companion, or with an error message."""

    def answered(answer: Answer) -> None:
        if isinstance(answer, EnvironmentList):
            matching = [
                each for each in answer.environments if python in (None, each.remembered_as)
            ]
            found = [each for each in matching if each.companion_files]
            done(found if matching or python is None else f"There is no Python at {python}.")
        elif isinstance(answer, Failure):
            done(answer.reason)

    link.ask(FindEnvironments((python,) if python else ()), answered)
