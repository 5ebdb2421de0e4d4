"""This module writes the shell lines that gpumon runs on a login node, and reads their output.

It uses squeue's plain fields, as its JSON changes with each release and needs an optional plugin.
"""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from gpumon.model.errors import UserError
from gpumon.model.hosts import REMOTE_AGENT_PROGRAM
from gpumon.model.readings.slurm import (
    PENDING,
    RUNNING,
    STEP_VARIABLE,
    Fate,
    Queue,
    Scheduled,
    SlurmEnd,
    SlurmJob,
)

SHELL = ("bash", "-c", 'read -r line; eval "$line"')
"""This runs the first line of its input, so that nothing needs quoting for the user's own shell."""
# Some clusters put Slurm on the path only at login. The user's own defaults could filter the queue.
_PREPARE = (
    "cd; command -v squeue >/dev/null || . /etc/profile >/dev/null 2>&1 </dev/null; "
    "for name in $(compgen -e); do case $name in SLURM_CONF*|SLURM_CLUSTERS|SLURM_JWT) ;; "
    "SLURM_*|SQUEUE_*|SRUN_*) unset $name;; esac; done; export SLURM_TIME_FORMAT=%s; "
)
_FIELD, _RECORD = "\x1f", "\x1e"
_COLUMNS = (
    *("JobID", "JobArrayID", "ArrayJobID", "ArrayTaskID", "State", "Reason", "SubmitTime"),
    *("StartTime", "EndTime", "TimeLimit", "RestartCnt", "exit_code", "BatchFlag", "BatchHost"),
    *("NodeList", "NumNodes", "NumTasks", "tres-alloc", "tres-per-job", "tres-per-task"),
    *("UserName", "Name", "Command", "WorkDir", "StdOut", "StdErr"),
)
_JOB_ID = re.compile(r"\d+([_+]\d+)?")
_NOTHING = ("N/A", "n/a", "(null)", "None", "NONE", "Unknown")
_MIB_IN = {"K": 2**-10, "M": 1, "G": 2**10, "T": 2**20}
_SAME_CLOCK_WITHIN_S = 30
"""A smaller difference between the clocks is only the time that the answer took."""
_LOG_END_BYTES = 32_000
_LINES_OF_THE_LAST_TRY = 10
_FATES_IN_A_LOG = {
    "TIME LIMIT": Fate.TIMEOUT,
    "PREEMPTION": Fate.PREEMPTED,
    "NODE FAILURE": Fate.NODE_FAIL,
    "JOB REQUEUE": Fate.REQUEUED,
}
# Many clusters have an older python3, and then the job's own Python will do.
_RUN_THE_AGENT = (
    "try() { \"$1\" -c 'import sys; sys.exit(sys.version_info < (3, 9))' </dev/null 2>/dev/null && "
    f'exec "$1" -c {shlex.quote(REMOTE_AGENT_PROGRAM)}; }}; '
    "for python in python3 python3.{14..9}; do try $python; done; "
    "for process in /proc/[0-9]*; do [ -O $process ] && python=$(readlink $process/exe) && "
    '[[ $python == */python3* ]] && try "$python"; done; '
    "echo 'Its node has no Python 3.9 or later' >&2"
)

FIND_SLURM = f"{_PREPARE}squeue --version"
READ_THE_QUEUE = (
    f"{_PREPARE}printf '{_RECORD}%s{_FIELD}%s{_RECORD}' $(date +%s) \"$(squeue --version)\"; "
    "exec squeue --me --all --noheader --array --states=all --Format="
    + shlex.quote(f":{_FIELD},".join(_COLUMNS) + f":{_RECORD}")
)


class LastWords(NamedTuple):
    end: SlurmEnd
    log: str
    """This is the end of the job's log, or "" if that may be of another job."""


def start_agent(job: SlurmJob, node: int, gpus: int) -> str:
    options = [f"--jobid={job.number}", "--overlap", "--nodes=1", "--ntasks=1", "--job-name=gpumon"]
    options += ["--immediate=20", "--unbuffered", "--quiet", "--mpi=none", "--export=ALL"]
    options += [f"--relative={node}"] if job.node_count > 1 else []
    # Otherwise the step asks for the whole job's GPUs on one node, or gets only one task's.
    options += [f"--gpus={gpus}"] if gpus else []
    command = shlex.join(["srun", *options, "bash", "-c", _RUN_THE_AGENT])
    return f"{_PREPARE}{STEP_VARIABLE}={job.ram_mib:.0f} exec {command}"


def queue_in(output: str, now: float) -> Queue:
    """Read the output of READ_THE_QUEUE, or raise UserError."""
    try:
        _noise, header, *records, _rest = output.split(_RECORD)
        clock, version = header.split(_FIELD)
        behind_s = now - int(clock)
        behind_s = round(behind_s) if abs(behind_s) > _SAME_CLOCK_WITHIN_S else 0
        rows = (record.lstrip("\n").split(_FIELD, len(_COLUMNS) - 1) for record in records)
        jobs = [_job_in(row, behind_s) for row in rows if len(row) == len(_COLUMNS)]
    except ValueError:
        raise UserError("gpumon cannot read the answer of this cluster's squeue.") from None
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    return Queue(tuple(job for job in jobs if _JOB_ID.fullmatch(job.id)), release)


def _job_in(row: list[str], behind_s: float) -> SlurmJob:
    cells = {
        name: "" if cell in _NOTHING else cell for name, cell in zip(_COLUMNS, row, strict=True)
    }

    def number(name: str) -> int:
        found = re.match(r"\d+", cells[name])
        return int(found[0]) if found else 0

    def moment(name: str) -> float | None:
        return number(name) + behind_s if number(name) else None

    state, nodes = cells["State"], max(number("NumNodes"), 1)
    is_waiting, has_a_limit = state == PENDING, cells["TimeLimit"][:1].isdecimal()
    ram = re.search(r"\bmem=([\d.]+)([KMGT])", cells["tres-alloc"])
    per_task = _gpus_in(cells["tres-per-task"]) * number("NumTasks")
    return SlurmJob(
        Scheduled(
            cells["JobArrayID"],
            state,
            cells["Reason"][:200] if is_waiting else "",
            moment("StartTime") if is_waiting else None,
            moment("EndTime") if state == RUNNING and has_a_limit else None,
            cells["NodeList"][:200],
            is_batch=number("BatchFlag") > 0,
        ),
        number("JobID"),
        "".join(each if each.isprintable() else "\ufffd" for each in row[_COLUMNS.index("Name")]),
        cells["Command"],
        number("SubmitTime"),
        number("RestartCnt"),
        None if is_waiting else moment("StartTime"),
        None if is_waiting or state == RUNNING else moment("EndTime"),
        _exit_code_in(cells["exit_code"]),
        nodes,
        float(ram[1]) * _MIB_IN[ram[2]] / nodes if ram else 0,
        _gpus_in(cells["tres-per-job"]) or per_task,
        _log_in(cells),
    )


def _gpus_in(resources: str) -> int:
    """Count the GPUs in a list such as "gres:gpu:a100:2" or "cpu=4,gres/gpu=1"."""
    counts = re.findall(r"\bgpu(?::(?!\d+(?:,|$))[\w.-]+)?(?:[:=](\d+))?(?=,|$)", resources)
    return sum(int(count or 1) for count in counts)


def _exit_code_in(text: str) -> int:
    """Read "code:signal", or the raw status of `wait` that older releases print."""
    numbers = [int(each) for each in re.findall(r"\d+", text)] or [0]
    code, signal = numbers[:2] if len(numbers) > 1 else (numbers[0] >> 8 & 0xFF, numbers[0] & 0x7F)
    return code or -signal


def _log_in(cells: dict[str, str]) -> str:
    """Return the file that has the job's errors, or "" if it has none or that is not known yet."""
    pattern, task = cells["StdErr"] or cells["StdOut"], cells["ArrayTaskID"]
    if cells["BatchFlag"] == "0" or not pattern:
        return ""
    if task and pattern == f"{cells['WorkDir']}/slurm-{cells['JobID']}.out":
        pattern = "slurm-%A_%a.out"  # Older releases give an array the default of a plain job.
    values = {"%": "%", "A": cells["ArrayJobID"], "a": task or "4294967294", "s": "batch"}
    values |= {"u": cells["UserName"], "x": cells["Name"], "n": "0", "t": "0"}
    if not (task and cells["State"] == PENDING):
        values |= dict.fromkeys("jJ", cells["JobID"])
    if cells["BatchHost"]:
        values["N"] = cells["BatchHost"].partition(".")[0]
    if task.isdecimal():
        values["b"] = str(int(task) % 10)

    def filled(found: re.Match[str]) -> str:
        value = values[found[2]]
        return value.zfill(min(int(found[1] or 0), 10)) if found[2] in "AajJbnt" else value

    try:
        path = re.sub(r"%(\d*)(.)", filled, pattern)
    except KeyError:
        return ""
    path = path if path.startswith("/") else f"{cells['WorkDir']}/{path}"
    return "" if re.search("[\x00-\x1f]", path) else path


def read_last_words(jobs: Sequence[SlurmJob]) -> str:
    """Return a line that prints each job's log. Accounting is asked only about forgotten jobs."""
    forgotten = ",".join(job.id for job in jobs if job.fate is None)
    line = f"{_PREPARE}printf '{_RECORD}'; "
    if forgotten:
        fields = "JobID,State,ExitCode,End"
        line += f"timeout 10 sacct -nPX --jobs={forgotten} --format={fields} 2>/dev/null; "
    for log in (shlex.quote(job.log) for job in jobs):
        show = f"stat -Lc %Y {log} && tail -c {_LOG_END_BYTES} {log} | tr -d '{_RECORD}'"
        line += f"printf '{_RECORD}'; [ -f {log} ] && {show}; "
    return f"{line}true"


def last_words_in(output: str, jobs: Sequence[SlurmJob]) -> list[LastWords]:
    _noise, accounting, *logs = output.split(_RECORD) if _RECORD in output else ("", "")
    if len(logs) != len(jobs):
        raise UserError("The logs of the jobs that have ended could not be read.")
    rows = (line.split("|") for line in accounting.splitlines())
    accounts = {row[0]: row for row in rows if len(row) == 4}
    return [
        _last_words(job, log, accounts.get(job.id)) for job, log in zip(jobs, logs, strict=True)
    ]


def _last_words(job: SlurmJob, printed: str, account: list[str] | None) -> LastWords:
    written, _, log = printed.partition("\n")
    fate, code, when = job.fate, job.exit_code if job.fate else None, job.ended_at
    if fate is Fate.CANCELLED and not job.place.nodes:
        if job.restarts:
            log = ""  # That is of an earlier try.
        elif log and job.place.array and _is_its_own_file(job):
            fate = code = None  # It has run after all, and Slurm was quick to forget it.
    if account and job.place.state != Fate.REQUEUED:
        _, state, exit_code, end = account
        fate = Fate.__members__.get(state.partition(" ")[0])  # As in "CANCELLED by 1000".
        code, when = _exit_code_in(exit_code), float(end) if end.isdecimal() else None
    if fate in (None, Fate.CANCELLED, Fate.FAILED):  # The log may know more.
        fate = _fate_in(log, job) or fate
    if fate is None:
        fate = Fate.REQUEUED if job.place.state == Fate.REQUEUED else Fate.FORGOTTEN
    was_written_later = when is None or (written.isdecimal() and int(written) > when + 1)
    if was_written_later and not _is_its_own_file(job):
        return LastWords(SlurmEnd(fate, code, when), "")
    return LastWords(
        SlurmEnd(fate, code, when or (int(written) if written.isdecimal() else None)), log
    )


def _is_its_own_file(job: SlurmJob) -> bool:
    """Return whether the log or its folder is named for the job. Higher up, a match is chance."""
    names = "/".join(job.log.split("/")[-2:])
    numbers = {int(each) for each in re.findall(r"[0-9]{1,18}", names)}
    if job.place.array and {int(each) for each in job.id.split("_")} <= numbers:
        return True
    return job.number in numbers


def _fate_in(log: str, job: SlurmJob) -> Fate | None:
    """Read Slurm's own lines in a log, which other jobs or earlier tries may have written to."""
    if job.restarts:
        log = "\n".join(log.splitlines()[-_LINES_OF_THE_LAST_TRY:])
    is_number_known = not (job.place.array and job.started_at is None)
    number = r"\d+" if _is_its_own_file(job) and not is_number_known else job.number
    causes = re.findall(rf"\*\*\* JOB {number} ON \S+ CANCELLED AT \S+ (.*)\*\*\*", log)
    for cause in causes[-1:]:
        named = (fate for words, fate in _FATES_IN_A_LOG.items() if words in cause)
        fate = next(named, None)
        if fate:
            return fate
    ran_out = rf"oom.kill event.* (StepId=|step ){number}\.|StepId={number}\.\S+ exceeded memory"
    if re.search(ran_out, log):
        return Fate.OUT_OF_MEMORY
    return Fate.CANCELLED if causes else None
