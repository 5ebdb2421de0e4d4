"""What gpumon reads from Slurm. The forms of the lines are those of Slurm 22.05 and 26.05."""

import shlex
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.hosts import slurm_commands
from gpumon.hosts.kinds import host_named
from gpumon.model.errors import UserError
from gpumon.model.readings.slurm import Fate

NOW = 1_800_000_000
ROW = {
    **dict.fromkeys(slurm_commands._COLUMNS, "N/A"),
    "JobID": "12",
    "JobArrayID": "12",
    "ArrayJobID": "12",
    "State": "RUNNING",
    "SubmitTime": str(NOW - 90),
    "StartTime": str(NOW - 60),
    "EndTime": str(NOW + 540),
    "TimeLimit": "10:00",
    "BatchFlag": "1",
    "BatchHost": "gpu7.hpc",
    "NumNodes": "1",
    "UserName": "kim",
    "Name": "run",
    "WorkDir": "/w",
    "StdOut": "/w/slurm-12.out",
}
TASK = {"JobID": "15", "JobArrayID": "12_3", "ArrayTaskID": "3"}


def queue_of(cells, now=NOW, version="slurm 24.05.4"):
    row = "\x1f".join({**ROW, **cells}[name] for name in slurm_commands._COLUMNS)
    return slurm_commands.queue_in(f"Welcome!\n\x1e{NOW}\x1f{version}\x1e{row}\x1e\n", now)


def job_of(cells):
    return queue_of(cells).jobs[0]


@pytest.mark.parametrize(
    ("cells", "log"),
    [
        ({}, "/w/slurm-12.out"),
        ({"StdOut": "slurm-%j.out", "StdErr": "(null)"}, "/w/slurm-12.out"),
        ({"StdErr": "/e/%u-%x-%4j-%N-100%%.err"}, "/e/kim-run-0012-gpu7-100%.err"),
        ({**TASK, "StdOut": "/w/slurm-15.out"}, "/w/slurm-12_3.out"),
        ({**TASK, "StdOut": "o_%A_%2a_%j"}, "/w/o_12_03_15"),
        ({**TASK, "StdOut": "o_%j", "State": "PENDING"}, ""),
        ({"BatchFlag": "0"}, ""),
    ],
)
def test_the_log_is_where_slurm_puts_it(cells, log):
    assert job_of(cells).log == log


@pytest.mark.parametrize(
    ("cells", "gpus"),
    [
        ({"tres-per-job": "gres:gpu:4"}, 4),
        ({"tres-per-job": "gres/gpu:a100:2"}, 2),
        ({"tres-per-job": "gres/gpu:2080ti:3"}, 3),
        ({"tres-per-job": "gres/gpu"}, 1),
        ({"tres-per-task": "cpu=4,gres/gpu=2", "NumTasks": "4"}, 8),
        ({"tres-per-task": "cpu=4,gres/gpumem=10", "NumTasks": "4"}, 0),
    ],
)
def test_gpus_are_counted_in_each_release_s_form(cells, gpus):
    assert job_of(cells).gpus_in_all == gpus


@pytest.mark.parametrize(("text", "code"), [("768", 3), ("3:0", 3), ("15", -15), ("0:15", -15)])
def test_an_exit_code_is_read_in_both_forms(text, code):
    assert job_of({"exit_code": text}).exit_code == code


def test_times_are_moved_to_this_computer_s_clock_and_no_limit_is_none():
    queue = queue_of({"tres-alloc": "cpu=8,mem=1.50G,node=2", "NumNodes": "2"}, NOW + 3600)
    (job,) = queue.jobs
    assert (job.place.seconds_to_limit(NOW + 3600), job.ram_mib, queue.version) == (
        540,
        768,
        (24, 5),
    )
    assert job_of({"TimeLimit": "UNLIMITED"}).place.limit_at is None


@given(st.text(st.characters(exclude_characters="\x1e\x1f")))
def test_no_job_name_upsets_the_queue(name):
    job = job_of({"Name": name, "StdOut": "%x.out"})
    assert (job.id, len(job.name), job.name.isprintable()) == ("12", len(name), True)


@given(st.text())
def test_any_other_answer_is_refused_in_words_or_has_no_jobs(text):
    try:
        jobs = slurm_commands.queue_in(text, NOW).jobs
    except UserError:
        jobs = ()
    assert jobs == ()


def last_words(tmp_path, log, cells, account=""):
    """Runs the real line in a real shell. Unquoted, the log's name would be a command."""
    path = tmp_path / "$(touch hacked) it's-12.out"
    path.write_text(log)
    (tmp_path / "sacct").write_text(f"#!/bin/sh\necho {shlex.quote(account)}")
    (tmp_path / "sacct").chmod(0o755)
    jobs = [replace(job_of(cells), log=str(path))]
    line = f"PATH={tmp_path}:$PATH; {slurm_commands.read_last_words(jobs)}"
    variables = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
    printed = subprocess.check_output(slurm_commands.SHELL, input=line, text=True, env=variables)
    assert not (tmp_path / "hacked").exists()
    return slurm_commands.last_words_in(printed, jobs)[0]


CANCELLED = "slurmstepd: error: *** JOB {} ON n1 CANCELLED AT 2027-01-04T20:24:26 {}***\n"


@pytest.mark.skipif("sys.platform != 'linux'")
@pytest.mark.parametrize(
    ("log", "fate"),
    [
        (CANCELLED.format(12, "DUE TO TIME LIMIT "), Fate.TIMEOUT),
        (CANCELLED.format(12, "DUE TO PREEMPTION "), Fate.PREEMPTED),
        (
            CANCELLED.format(12, "DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS "),
            Fate.NODE_FAIL,
        ),
        (CANCELLED.format(12, ""), Fate.CANCELLED),
        (CANCELLED.format(12, "DUE to SIGNAL Terminated "), Fate.CANCELLED),
        (CANCELLED.format(120, "DUE TO TIME LIMIT "), Fate.FORGOTTEN),
        ("error: Detected 1 oom-kill event(s) in StepId=12.batch. Some of", Fate.OUT_OF_MEMORY),
        ("error: Detected 2 oom_kill events in StepId=12.0. Some of the", Fate.OUT_OF_MEMORY),
        ("error: StepId=12.0 exceeded memory limit (9 > 8), being killed", Fate.OUT_OF_MEMORY),
        ("Epoch 3/3\x1e", Fate.FORGOTTEN),
    ],
)
def test_a_forgotten_job_s_fate_comes_from_its_own_lines(tmp_path, log, fate):
    assert last_words(tmp_path, log, {}).end.fate is fate


@pytest.mark.skipif("sys.platform != 'linux'")
def test_accounting_is_used_where_there_is_any_and_an_earlier_try_is_no_evidence(tmp_path):
    end = last_words(tmp_path, "", {}, f"12|FAILED|3:0|{NOW}").end
    assert (end.fate, end.exit_code, end.time) == (Fate.FAILED, 3, NOW)
    log = CANCELLED.format(12, "DUE TO PREEMPTION ") + "Epoch 2\n" * 30
    assert last_words(tmp_path, log, {"RestartCnt": "1"}).end.fate is Fate.FORGOTTEN
    while_waiting = {"RestartCnt": "1", "State": "CANCELLED"}
    log = CANCELLED.format(12, "DUE TO PREEMPTION ")
    assert last_words(tmp_path, log, while_waiting).end.fate is Fate.CANCELLED


@pytest.mark.parametrize(
    ("log", "text"),
    [("/w/12/out.log", "KeyError"), ("/scratch12/w/out.log", ""), ("/w/slurm-12.out", "KeyError")],
)
def test_a_forgotten_job_s_log_counts_only_if_it_is_named_for_the_job(log, text):
    job = replace(job_of({}), log=log)
    assert slurm_commands.last_words_in(f"\x1e\x1e{NOW}\nKeyError", [job])[0].log == text


@pytest.mark.parametrize("name", ["slurm:", "slurm:-oProxyCommand=x", "slurm:a b", "slurm:a/;b"])
def test_what_is_no_cluster_never_reaches_ssh(name):
    with pytest.raises(UserError, match="is not an SSH host"):
        host_named(name).connect()
