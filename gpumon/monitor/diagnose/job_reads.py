"""This module carries out the reads that a job's snapshot asks for, and the user's "Why?"."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from gpumon.analysis.live.activity.quiet_check import WHY_PROFILE_S
from gpumon.analysis.live.reads import ALERT_PROFILE_S, STALL_CHECK_S
from gpumon.analysis.live.snapshot import Read
from gpumon.analysis.live.update import ShortProfile
from gpumon.analysis.why.causes import cause_named
from gpumon.model.readings.profiles import Profile, StackRead
from gpumon.model.readings.progress import Position
from gpumon.model.results.findings import Finding
from gpumon.model.settings import Thresholds
from gpumon.model.wire.protocol import Answer, ProfileJob, ReadPosition, ReadStacks
from gpumon.monitor.connections.link import Link
from gpumon.monitor.diagnose.cpu_only import find_cause
from gpumon.monitor.state.views import Event, Explained, JobView

if TYPE_CHECKING:
    from gpumon.monitor.diagnose.why import Why


class JobReads:
    def __init__(self, link: Link, thresholds: Thresholds, tell: Callable[[Event], None]) -> None:
        self._link, self._thresholds, self._tell = link, thresholds, tell

    def start(self, view: JobView, read: Read) -> None:
        link, job = self._link, view.job
        done = partial(link.state.take_result, job.id, read)

        def answered(answer: Answer) -> None:
            done(answer if isinstance(answer, StackRead | Position) else None)

        def profiled(answer: Answer) -> None:
            from gpumon.monitor.knowledge import knowledge  # A healthy job never needs it.

            done(ShortProfile(answer, knowledge) if isinstance(answer, Profile) else None)

        def checked(cause: Finding | None) -> None:
            done(cause)
            if cause:
                self._tell(Explained(link.state.time or 0, view, (cause,)))

        match read:
            case Read.STACKS:
                link.ask(ReadStacks(job.id), answered)
            case Read.POSITION:
                link.ask(ReadPosition(job.id), answered)
            case Read.STALL_CHECK:
                link.ask(ProfileJob(job.pid, job.started, STALL_CHECK_S), profiled)
            case Read.SET_UP:
                find_cause(link, view, checked)
            case Read.PROFILE | Read.EARLY_PROFILE | Read.QUIET_CHECK:
                seconds = WHY_PROFILE_S if read is Read.QUIET_CHECK else ALERT_PROFILE_S
                request = ProfileJob(job.pid, job.started, seconds)
                self._why(request, partial(self._profiled, job.id, read))

    def _profiled(self, job_id: str, read: Read, why: "Why") -> None:
        """Take a profile that the user did not ask for, and show it only if it finds something."""
        state, report = self._link.state, why.report
        main = report.findings[0] if report and not report.refusal else None
        fault = main if main and main.severity.is_fault else None
        cause = cause_named(main.id) if main else None
        if cause and cause.ends_with_the_first_epoch:
            state.take_result(job_id, read, main)
        elif read is Read.QUIET_CHECK:
            state.take_result(job_id, read, main if report and report.is_steady else None)
            if state.could_be_faster(job_id):
                self._tell_of(why)
        elif read is Read.PROFILE or (fault and cause and cause.is_lasting):
            self._tell_of(why)
            state.take_result(job_id, read, fault)
        else:  # The job may be warming up.
            state.take_result(job_id, read, None)

    def ask_why(self, pid: int, started: float | None, changed: Callable[["Why"], None]) -> "Why":
        def answered(why: "Why") -> None:
            self._tell_of(why)
            changed(why)

        return self._why(ProfileJob(pid, started, WHY_PROFILE_S, attended=True), answered)

    def _why(self, request: ProfileJob, changed: Callable[["Why"], None]) -> "Why":
        # This is imported late, as most runs of the tray never need it.
        from gpumon.monitor.diagnose.why import Why

        return Why(self._link, request, self._thresholds.underfed_below_percent, changed)

    def _tell_of(self, why: "Why") -> None:
        state = self._link.state
        views = (view for view in state.jobs.values() if why.request.pid in view.reading.pids)
        view = next(views, None)
        if view and why.report and not why.failure:
            self._tell(Explained(state.time or 0, view, why.report.findings, why.report))
