"""This module shares out the end of a Slurm job between its Python jobs and its own script."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gpumon.analysis.endings.last_seen import LastSeen
from gpumon.analysis.endings.outcomes import ending_of
from gpumon.hosts.slurm_commands import LastWords
from gpumon.model.readings.exits import ExitReport, ProcessExit, Status
from gpumon.model.readings.jobs import Job
from gpumon.model.readings.slurm import Fate, SlurmJob
from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.wire.protocol import AgentLeft
from gpumon.monitor.log_reader import LOG_READER

_BY_ITSELF = (Fate.COMPLETED, Fate.FAILED, Fate.FORGOTTEN)


def report_on(job: Job, farewell: AgentLeft, last_words: LastWords) -> ExitReport:
    """Join what a job's agent last saw with what Slurm and the job's log say."""
    exits, log = () if farewell.made_room else farewell.exits, last_words.log
    for report in (each for each in exits if each.main.pid == job.pid):
        return replace(report, log_end=report.log_end or log, slurm=last_words.end)
    unwatched = ExitReport(ProcessExit(job.pid), was_watched=False)
    is_in_a_traceback = re.search(rf'File "(.*/)?{re.escape(job.name)}"', log)
    another_failed = job.is_a_process and 'File "' in log and not is_in_a_traceback
    if another_failed and last_words.end.fate in _BY_ITSELF:
        return unwatched
    return replace(unwatched, log_end=log, slurm=last_words.end)


def needs_its_own_ending(fate: Fate, last: Sequence[ExitReport], earlier: Outcome | None) -> bool:
    """Return whether the Python jobs' endings leave something unsaid.

    `last` has those that ended with the Slurm job, and `earlier` is how one ended before it.
    """
    has_failed = fate in (Fate.FAILED, Fate.OUT_OF_MEMORY)
    if last:
        return all(r.slurm is None or (has_failed and r.main.status == Status(0)) for r in last)
    if earlier is None:
        return True
    if has_failed:
        return not (earlier.is_failure or earlier is Outcome.STOPPED)
    return fate not in _BY_ITSELF


def unwatched_ending(slurm_job: SlurmJob, job: Job, report: ExitReport, now: float) -> Ending:
    """Return the ending of a Python job that gpumon had lost sight of, or that of the script."""
    place, ended_at = slurm_job.place, report.slurm.time if report.slurm else None
    has_run = bool(place.nodes or report.log_end)
    began = job.started if job.is_a_process else slurm_job.started_at
    seen = LastSeen(
        job.name,
        ended_at or now,
        max(0.0, ended_at - began) if has_run and ended_at and began else 0.0,
        was_training=has_run and place.is_batch and report.slurm is not None,
        ram_limit_mib=slurm_job.ram_mib or None,
        is_unattended=place.is_batch,
        is_in_slurm=True,
    )
    return ending_of(report, seen, LOG_READER)
