"""This module lists the Python environments: for a self-test, or those with the companion."""

import contextlib
import json
from collections.abc import Callable, Iterable

from gpumon.atomic_files import make_private_folder, write_atomically
from gpumon.model.hosts import Host
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.selftest.environments import Environment, EnvironmentList, Kind
from gpumon.model.wire.protocol import Answer, Failure, FindEnvironments
from gpumon.monitor.connections.link import Link
from gpumon.monitor.folders import state_folder
from gpumon.monitor.state.views import JobView

_FORMAT_VERSION = 1
_MAX_ENVIRONMENTS = 30
WHAT_IT_ALLOWS = (
    "With these files, gpumon can read the stacks of this environment's jobs, from their next "
    "start. It can then name the slow line, and notice a stall. Any other program that you run can "
    "look into those jobs too, as on systems other than Ubuntu. Other users still cannot. A job "
    "that gpumon watches also leaves its last traceback and its last metrics, such as the loss, "
    "in a private file, so that gpumon can say why it stopped and what came of it."
)


class Environments:
    def __init__(self, link: Callable[[Host], Link]) -> None:
        self._link = link
        self._path = state_folder() / "environments.json"
        self._noted: set[str] = set()

    def find(self, host: Host, done: Callable[[list[Environment] | str], None]) -> None:
        """Call `done` with the host's environments, or with an error message."""
        link = self._link(host)
        views = (*link.state.jobs.values(), *link.state.ended)
        used_by_jobs = (each.environment for view in views for each in view.job.frameworks[:1])
        remembered = self._remembered() if host.is_local else tuple(filter(None, used_by_jobs))

        def answered(answer: Answer) -> None:
            if isinstance(answer, EnvironmentList):
                done(sorted(answer.environments, key=lambda each: _rank(each, remembered)))
            elif isinstance(answer, Failure):
                done(answer.reason)

        link.ask(FindEnvironments(remembered), answered)

    def note_jobs(self, jobs: Iterable[JobView]) -> None:
        """Remember the environment of each new job."""
        frameworks = {view.key: view.job.frameworks[0] for view in jobs if view.job.frameworks}
        for key in frameworks.keys() - self._noted:
            self.remember(frameworks[key].environment)
        self._noted = set(frameworks)

    def remember(self, place: str | None) -> None:
        """Move an environment to the top of the list. A failure to save that is ignored."""
        known = self._remembered()
        if place is None or known[:1] == (place,):
            return
        places = list(dict.fromkeys([place, *known]))[:_MAX_ENVIRONMENTS]
        stored = json.dumps({"version": _FORMAT_VERSION, "places": places}, indent=2)
        with contextlib.suppress(OSError):
            make_private_folder(self._path.parent)
            write_atomically(self._path, stored.encode())

    def _remembered(self) -> tuple[str, ...]:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
            places = json.loads(self._path.read_bytes())["places"]
            return tuple(place for place in places if isinstance(place, str))
        return ()


def _rank(environment: Environment, remembered: tuple[str, ...]) -> tuple[float, ...]:
    """Return a sort key that puts the likeliest environment first."""
    frameworks, seen_as = environment.frameworks, environment.remembered_as
    return (
        not frameworks,
        not (environment.active and environment.kind in (Kind.VENV, Kind.CONDA)),
        remembered.index(seen_as) if seen_as in remembered else len(remembered),
        all(framework.name is not FrameworkName.TENSORFLOW for framework in frameworks),
        not any(framework.cuda_build for framework in frameworks),
        not environment.active,
        -environment.changed,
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
