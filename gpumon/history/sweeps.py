"""This module finds the sweeps: runs of one script that follow each other, or run together."""

import sqlite3
from dataclasses import dataclass

from gpumon.history.columns import VALID_ENVIRONMENT
from gpumon.model.results.endings import Outcome
from gpumon.model.results.runs import SLURM_JOB
from gpumon.model.results.sweeps import LONGEST_GAP_S, can_be_swept

_RUNS = f"""SELECT id, host, script, first_seen + 0, last_seen + 0, version, outcome,
    printf('%s', json_extract({VALID_ENVIRONMENT}, '$."{SLURM_JOB}"')) FROM runs
    WHERE NOT part ORDER BY first_seen, id"""


@dataclass
class _Chain:
    runs: list[int]
    version: int
    open_until: float = 0


def sweeps_in(connection: sqlite3.Connection) -> dict[int, list[int]]:
    """Return, for each run that is in a sweep, the ids of all that sweep's runs in their order.

    A run that was stopped by hand, or an edit of the script, shows a person at work. So either one
    ends a sweep. The tasks of a Slurm array are one, however far apart they ran.
    """
    chains: dict[tuple[str, str], _Chain] = {}
    sweeps: dict[int, list[int]] = {}
    arrays: dict[tuple[str, str], list[int]] = {}
    for run, host, script, first, last, version, outcome, slurm_job in connection.execute(_RUNS):
        if "_" in slurm_job:
            sweeps[run] = arrays.setdefault((host, slurm_job.partition("_")[0]), [])
            sweeps[run].append(run)
            continue
        if not isinstance(script, str) or not can_be_swept(script):
            continue
        chain = chains.get((host, script))
        is_edited = chain and version and chain.version not in (0, version)
        if chain is None or is_edited or first > chain.open_until:
            chain = chains[host, script] = _Chain([], version)
        chain.runs.append(run)
        chain.version = version or chain.version
        if outcome == Outcome.STOPPED:
            is_the_last = last + LONGEST_GAP_S >= chain.open_until
            chain.open_until = last if is_the_last else chain.open_until
        else:
            chain.open_until = max(chain.open_until, last + LONGEST_GAP_S)
        sweeps[run] = chain.runs
    return {run: runs for run, runs in sweeps.items() if len(runs) > 1}
