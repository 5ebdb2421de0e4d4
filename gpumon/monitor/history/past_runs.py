"""A live monitor looks up runs that ended unwatched, and a new run's origin and forerunner."""

from functools import partial

from gpumon.analysis.endings.last_seen import LastSeen
from gpumon.analysis.endings.outcomes import ending_of
from gpumon.analysis.endings.results import with_result
from gpumon.analysis.live.results import LiveResults
from gpumon.model.readings.exits import ExitReport
from gpumon.model.readings.origins import Origin
from gpumon.model.readings.samples import Sample
from gpumon.model.results.runs import SLURM_JOB, Identity, Run
from gpumon.model.wire.protocol import Answer, ReadExit, ReadOrigin
from gpumon.monitor.connections.link import Link
from gpumon.monitor.history import actions
from gpumon.monitor.inbox import Inbox
from gpumon.monitor.log_reader import LOG_READER
from gpumon.monitor.state.host_state import HostState, SampleResult
from gpumon.monitor.state.views import JobView, OriginRead, PastRunEnded

_SETTLE_AFTER_S = (0, 24)
"""Open runs are settled at the start, and again once a killed gpumon's lease has run out."""


def consult_history(link: Link, inbox: Inbox, sample: Sample, result: SampleResult) -> None:
    """Start whatever lookups the latest sample calls for, in the background."""
    watched_s = link.state.watched_s
    if any(watched_s - sample.interval <= each < watched_s for each in _SETTLE_AFTER_S):
        _settle_past_runs(link, inbox)
    if result.new_jobs:
        _find_earlier_runs(link.state, inbox, result.new_jobs)
    for job in (view.identity for view in result.new_runs):
        link.ask(ReadOrigin(job.pid, job.started, max(job.part, 0)), partial(_told, job, inbox))


def _told(job: Identity, inbox: Inbox, answer: Answer) -> None:
    if isinstance(answer, Origin):
        inbox.tell(OriginRead(job, answer))


def _settle_past_runs(link: Link, inbox: Inbox) -> None:
    def found(runs: list[Run]) -> None:
        running = {view.job.pid for view in link.state.jobs.values()}
        # On a cluster, only an agent inside the same Slurm job can tell.
        slurm_job = link.host.partition("/")[2] or None
        runs = [run for run in runs if run.environment.get(SLURM_JOB) == slurm_job]
        for run in (run for run in runs if run.job.pid not in running):
            link.ask(ReadExit(run.job.pid, run.job.started), partial(_answered, run, inbox))

    inbox.in_background(partial(actions.open_runs, link.host.machine), found, lambda _: None)


def _find_earlier_runs(state: HostState, inbox: Inbox, new_jobs: list[JobView]) -> None:
    jobs = {view.job.id: view.identity for view in new_jobs}

    def found(runs: list[tuple[Run | None, str]]) -> None:
        for job_id, (run, title) in zip(jobs, runs, strict=True):
            state.take_earlier_run(job_id, run)
            if title:
                state.rename(job_id, title)

    finding = partial(actions.earlier_runs_and_titles, list(jobs.values()))
    inbox.in_background(finding, found, lambda _: None)


def _answered(run: Run, inbox: Inbox, answer: Answer) -> None:
    if isinstance(answer, ExitReport) and not answer.is_alive:
        note = answer.main.note
        ran_for_s = max(run.duration_s, ((note and note.time) or 0) - run.job.started)
        on_windows = run.environment.get("System") == "Windows"
        seen = LastSeen(run.job.name, run.last_seen, ran_for_s, run.has_trained, on_windows)
        known = {run.result.fit.about.key: run.result.fit} if run.result else {}
        result = LiveResults(run.result, known).after(answer.results).result
        ending = with_result(ending_of(answer, seen, LOG_READER), result)
        inbox.tell(PastRunEnded(run.job, ending, result, answer.results))
