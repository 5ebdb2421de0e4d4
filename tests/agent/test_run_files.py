"""The files that a run starts from or leaves: its script, commit, output and metrics."""

import os
import subprocess
import sys
import time

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.agent.endings.output_ends import end_of, output_files
from gpumon.agent.jobs.identity import start_time
from gpumon.agent.jobs.origins import origin_of
from gpumon.agent.stacks.results.metric_files import MetricFile
from gpumon.agent.system import this_system
from tests.rig.miniature import write
from tests.rig.processes import LOAD_JAX

WAITS = "print(flush=True)\ninput()\n"


def origin(job):
    return origin_of(job.pid, start_time(psutil.Process(job.pid)), "", this_system())


def git(folder, *words):
    command = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.org", *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.mark.parametrize("step", ["status", "gc", "checkout --detach", "worktree add tree"])
def test_the_commit_is_git_s_own(processes, tmp_path, step):
    write(tmp_path / "src/train.py", WAITS)
    for words in ("init", "add .", "commit -m one", step):
        git(tmp_path, *words.split())
    folder = tmp_path / "tree" if "worktree" in step else tmp_path
    git(folder, "commit", "--allow-empty", "-m", "two") if "worktree" in step else None
    found = origin(processes.job(folder / "src/train.py"))
    assert (found.commit, found.code) == (git(folder, "rev-parse", "HEAD"), WAITS)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("latin-1"),
    ],
)
def test_a_script_is_read_as_python_reads_it(processes, tmp_path, saved):
    code = f"# coding: {'latin-1' if saved('é') == bytes([233]) else 'utf-8'}\n# café\n{WAITS}"
    (tmp_path / "train.py").write_bytes(saved(code))
    assert origin(processes.job(tmp_path / "train.py")).code == code


def test_a_script_that_was_edited_since_the_start_is_not_kept_but_the_packages_are(
    processes, tmp_path
):
    script = write(tmp_path / "train.py", f"{LOAD_JAX}\n{WAITS}")
    job = processes.job(script)
    os.utime(script, (time.time() + 9,) * 2)
    found = origin(job)
    assert (found.code, f"psutil {psutil.__version__}" in found.packages) == ("", True)


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_the_end_of_the_output_is_what_a_terminal_would_show(processes, tmp_path, stream):
    printed = "".join(f"line {n}\\n" for n in range(99)) + "\\x1b[1m10%\\r90%\\x1b[0m\\r\\n"
    code = f"import sys; print('{printed}', file=sys.{stream}, flush=True); input()"
    with (tmp_path / "log").open("wb") as log:
        job = processes.start([sys.executable, "-c", code], stdin=subprocess.PIPE, **{stream: log})
    files = [
        each
        for each in output_files(psutil.Process(job.pid), this_system())
        if each.path.name == "log"
    ]
    job.communicate(b"\n")
    assert end_of(files).text.splitlines() == [*(f"line {n}" for n in range(88, 99)), "90%"]
    measured = [each.measured() for each in files]
    (tmp_path / "log").write_text("the next run's first line")
    assert end_of(measured).text == ""
    write(tmp_path / "next", "another run").replace(tmp_path / "log")
    assert end_of(files).text == ""


@given(st.lists(st.floats(allow_nan=False), max_size=9), st.lists(st.integers(0, 400), max_size=5))
def test_a_table_gives_each_row_once_however_its_writes_are_cut(tmp_path, values, cuts):
    rows = "".join(f"{epoch},{value},\r\n" for epoch, value in enumerate(values))
    content, path = f"   epoch,  val/loss,other\r\n{rows}".encode(), tmp_path / "results.csv"
    file, found = MetricFile([path]), []
    for end in [*sorted(cuts), len(content)]:
        path.write_bytes(content[:end])
        found += file.new_rows()
        if end >= len(content):
            break
    assert found == [{"epoch": epoch, "val/loss": value} for epoch, value in enumerate(values)]
    assert file.is_up_to_date


def test_another_run_s_table_at_the_same_path_is_not_taken(tmp_path):
    path = write(tmp_path / "results.csv", "epoch,loss\n1,0.5\n")
    file = MetricFile([path])
    assert file.new_rows() == [{"epoch": 1, "loss": 0.5}]
    write(path, "epoch,loss\n1,0.9\n2,0.8\n")
    assert (file.new_rows(), file.is_up_to_date) == ([], False)


@given(st.binary(max_size=200), st.sampled_from(["events.out.tfevents.1", "metrics.csv"]))
def test_a_damaged_file_gives_no_error(tmp_path, content, name):
    (tmp_path / name).write_bytes(len(content).to_bytes(12, "little") + content + bytes(4))
    assert all(isinstance(row, dict) for row in MetricFile([tmp_path / name]).new_rows())
