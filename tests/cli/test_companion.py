"""`gpumon companion`, and what the companion does to the Pythons that it is added to."""

import json
import os
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from gpumon.agent.companion import gpumon_companion
from gpumon.agent.endings.notes import note_of, notes_in
from gpumon.agent.stacks.results.noted import Noted
from gpumon.model.readings.exits import Status
from tests.rig.doctor import run_gpumon
from tests.rig.miniature import library, write
from tests.rig.releases import SECOND_RELEASE, unpack_release

OTHERS = sorted(Path.home().glob(".pyenv/versions/3.*/bin/python"))
PYTHONS = [sys.executable, *(each for each in OTHERS if not each.parts[-3].startswith("3.6"))]
NOTES_EACH_CALL = """#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int prctl(int option, int whom) {
    FILE *log = fopen(getenv("CALLS"), "a");
    if (option == 0x59616d61 && whom == -1) fprintf(log, "%d\\n", getpid());
    return fclose(log);
}"""
WITH_WORKERS = """
import multiprocessing, os
def work(): print(os.getpid(), flush=True)
if __name__ == "__main__":
    work()
    for way in ("fork", "spawn"):
        worker = multiprocessing.get_context(way).Process(target=work)
        worker.start(); worker.join()
"""
SHOWS_ITS_STATE = """
import _thread, atexit, faulthandler, os, signal, sys
print(_thread._count(), sys.excepthook, sys.gettrace(), sys.getprofile(), len(sys.meta_path))
print(signal.getsignal(2), sorted(os.environ), os.listdir("/proc/self/fd"))
print(faulthandler.is_enabled(), [x for x in open("/proc/self/status") if x[:6] in "SigCgt SigIgn"])
print(sorted(set(sys.modules) - {"gpumon_companion", "_ctypes", "time"}), sys.path)
raise KeyError(3)
"""


def companion(*words, **options):
    ran = run_gpumon("companion", *words, "--json", **options)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def files_in(folder):
    return set(folder.rglob("*"))


def run(python, *words, **variables):
    ran = subprocess.run([python, *words], capture_output=True, env={**os.environ, **variables})
    return ran.returncode, ran.stdout, ran.stderr


@pytest.mark.parametrize("base", PYTHONS, ids=lambda python: Path(python).parts[-3])
def test_it_opens_each_process_to_reading_and_changes_nothing_else(tmp_path, base):
    python = tmp_path / "my env/bin/python"
    subprocess.run([base, "-m", "venv", "--without-pip", python.parents[1]], check=True)
    # To read any such file, Python loads a few modules of its own.
    write(next(python.parents[1].glob("lib/*/site-packages")) / "other.pth", "import os\n")
    before, state = files_in(python.parents[1]), run(python, "-c", SHOWS_ITS_STATE)
    assert companion("add", "--python", python, "--yes")["added"]
    assert run(python, "-c", SHOWS_ITS_STATE) == state

    spy = {
        "LD_PRELOAD": str(library(tmp_path / "spy.so", NOTES_EACH_CALL)),
        "CALLS": str(tmp_path / "calls"),
    }
    pids = run(python, write(tmp_path / "job.py", WITH_WORKERS), **spy)[1].decode().split()
    calls = (tmp_path / "calls").read_text().split()
    assert [calls.count(pid) for pid in pids] == [1, 1, 1]

    assert not companion("remove", "--python", python, "--yes")["added"]
    assert files_in(python.parents[1]) == before


MARKS_ITS_NOTE = """
import glob, os, sys
with open(glob.glob(os.environ["XDG_STATE_HOME"] + "/*/*/%d-*" % os.getpid())[0], "a") as note:
    note.write("{}\\n")
"""
ENDINGS = {
    "pass": Status(0),
    "sys.exit(7)": Status(7),
    "sys.exit(-1)": Status(255),
    "secret = 'hunter' + '2'; {}[3]": Status(1),
    "os.closerange(3, 999); {}[3]": Status(1),
    "raise KeyboardInterrupt": None,
    "import logging; sys.excepthook = lambda *_: None; raise KeyboardInterrupt": None,
    "import ctypes; ctypes.string_at(0)": None,
}


@pytest.mark.parametrize("base", PYTHONS, ids=lambda python: Path(python).parts[-3])
def test_it_notes_each_ending_without_a_change_to_the_output_or_the_status(tmp_path, base):
    python = tmp_path / "env/bin/python"
    subprocess.run([base, "-m", "venv", "--without-pip", python.parents[1]], check=True)
    scripts = [
        write(tmp_path / f"{n}.py", f"import os, sys\n{end}") for n, end in enumerate(ENDINGS)
    ]
    before = [run(python, script) for script in scripts]
    companion("add", "--python", python, "--yes")
    assert [run(python, script) for script in scripts] == before
    # Unless gpumon has marked it, only the Python that crashed leaves its file.
    (crashed,) = notes_in(os.environ)
    crashed.remove()
    for (end, status), (code, _, _) in zip(ENDINGS.items(), before, strict=True):
        assert run(python, write(tmp_path / "job.py", MARKS_ITS_NOTE + end))[0] == code
        (file,) = notes_in(os.environ)
        note, noted_status = file.read()
        is_old = code == 1 and "Interrupt" in end  # Python 3.7 does not end by the signal.
        assert noted_status == (Status(1) if is_old else status)
        assert b"hunter2" not in file.path.read_bytes()
        assert ('job.py", line 5' in note.traceback) == (code in (1, -2))
        assert note.was_interrupted == ("Interrupt" in end)
        file.remove()
    run(python, write(tmp_path / "job.py", MARKS_ITS_NOTE))
    companion("remove", "--python", python, "--yes")
    assert notes_in(os.environ) == []


CATCHES_ITS_OWN_FAULTS = """#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
static sigjmp_buf back;
static void caught(int number, siginfo_t *details, void *context) {
    if (details->si_code <= 0) abort();  /* Raised again by someone else, so not ours. */
    siglongjmp(back, 1);
}
__attribute__((constructor)) static void install(void) {
    struct sigaction action = {.sa_sigaction = caught, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, 0);
}
int read_null(void) { return sigsetjmp(back, 1) ? 42 : *(volatile int *)0; }"""
CRASH = "import ctypes; ctypes.string_at(0)"


def test_a_host_that_handles_its_own_faults_as_a_jvm_does_lives_on(miniature, tmp_path):
    companion("add", "--python", miniature.python, "--yes")
    host = str(library(tmp_path / "host.so", CATCHES_ITS_OWN_FAULTS))
    code = "import ctypes; print(ctypes.CDLL(None).read_null())"
    assert run(miniature.python, "-c", code, LD_PRELOAD=host) == (0, b"42\n", b"")


def test_a_program_that_turns_faulthandler_on_only_if_it_is_off_gets_its_traceback(miniature):
    companion("add", "--python", miniature.python, "--yes")
    code = f"import faulthandler as f; f.is_enabled() or f.enable(); {CRASH}"
    assert b"Segmentation fault" in run(miniature.python, "-c", code)[2]


@pytest.mark.parametrize("end", [CRASH, "{}[3]", "pass"])
def test_nothing_reaches_the_files_of_a_program_that_closed_all_descriptors(
    miniature, tmp_path, end
):
    companion("add", "--python", miniature.python, "--yes")
    own = write(tmp_path / "results.csv", "mine")
    daemon = f"os.closerange(3, 999); [os.open({str(own)!r}, os.O_WRONLY) for _ in range(300)]"
    run(miniature.python, write(tmp_path / "job.py", f"{MARKS_ITS_NOTE}{daemon}\n{end}"))
    assert own.read_text() == "mine"


def test_it_runs_no_file_of_the_program_s_that_is_named_like_a_module(miniature, tmp_path):
    companion("add", "--python", miniature.python, "--yes")
    script = write(tmp_path / "project/job.py", f"{MARKS_ITS_NOTE}sys.exit(3)")
    for name in ("json", "ctypes", "traceback", "token", "struct"):
        write(script.with_name(f"{name}.py"), "print('I was run')")
    assert run(miniature.python, script) == (3, b"", b"")


def test_a_note_with_the_same_pid_from_another_machine_is_not_taken(
    miniature, processes, monkeypatch
):
    companion("add", "--python", miniature.python, "--yes")
    job, now = processes.job("ends.py", launcher=[miniature.python]), time.time()
    (own,) = notes_in(os.environ)
    boot, rest = own.path.name.partition("-")[2].split(".", 1)
    write(own.path.with_name(f"{job.pid}-{boot[::-1]}f.{rest}"))
    assert note_of(job.pid, now, notes_in(os.environ)).path == own.path
    assert own.mark(job.pid, now)
    monkeypatch.setattr("socket.gethostname", lambda: "another-node")
    assert not own.is_of(job.pid, now)
    own.remove()
    assert note_of(job.pid, now, notes_in(os.environ)) is None


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_cpython_s_own_tests_end_the_same_with_it(tmp_path):
    modules = "faulthandler signal atexit os sys site traceback exceptions cmd_line threading"
    command = ["-m", "test", "-j2", *(f"test_{name}" for name in modules.split())]
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"

    def outcome():
        printed = run(python, *command, "--verbose3")[1].decode()
        assert "Total duration" in printed
        return {line for line in printed.splitlines() if line.startswith(("FAIL: ", "ERROR: "))}

    without = outcome()
    companion("add", "--python", python, "--yes")
    assert outcome() == without


def test_the_second_release_s_companion_is_updated_unless_it_was_edited(tmp_path):
    released, pythons = unpack_release(tmp_path / "released", SECOND_RELEASE), []
    for name in ("plain", "edited"):
        venv.create(tmp_path / name, symlinks=True)
        pythons.append(tmp_path / name / "bin/python")
        run_gpumon("companion", "add", "--python", pythons[-1], "--yes", cwd=released)
    asks = ("-c", "import faulthandler; print(faulthandler.is_enabled())")
    assert [run(python, *asks)[1] for python in pythons] == [b"True\n"] * 2
    edited = next(tmp_path.glob("edited/lib/*/site-packages/gpumon_companion.py"))
    edited.write_text(mine := f"{edited.read_text()}# Mine.")
    run_gpumon("watch", "--duration", 2)
    assert (run(pythons[0], *asks)[1], edited.read_text()) == (b"False\n", mine)
    assert not companion("remove", "--python", pythons[0], "--yes")["added"]
    assert list(tmp_path.glob("plain/**/gpumon*")) == []


def test_all_are_removed_at_once_also_from_a_distribution_that_has_stopped(wsl, card, tmp_path):
    for name, host in (("here", "local"), ("there", "wsl:Ubuntu")):
        venv.create(tmp_path / "envs" / name, symlinks=True)
        companion("add", "--python", tmp_path / "envs" / name, "--host", host, "--yes")
    assert run_gpumon("companion", "remove", "--all").returncode == 1
    assert len(list(tmp_path.glob("envs/*/lib/*/*/gpumon_companion.pth"))) == 2
    assert run_gpumon("companion", "remove", "--all", "--yes").returncode == 0
    assert list(tmp_path.glob("envs/**/gpumon*")) == []


def test_its_notes_are_bounded_even_once_gpumon_is_gone(tmp_path):
    for number in range(300):
        write(tmp_path / f"{number}-1.txt", "marked" * (number < 5))
    os.utime(tmp_path / "0-1.txt", (0, 0))
    gpumon_companion._remove_old_notes(str(tmp_path))
    kept = {path.name for path in tmp_path.iterdir()}
    assert len(kept) <= 200
    assert [f"{number}-1.txt" in kept for number in range(5)] == [False, True, True, True, True]


@pytest.mark.parametrize("damage", ["no module", "half a module", "no ctypes"])
def test_it_never_raises_or_prints(miniature, damage):
    companion("add", "--python", miniature.python, "--yes")
    module = miniature.packages / "gpumon_companion.py"
    if damage == "no ctypes":
        write(miniature.packages / "a.pth", "import sys; sys.modules['_ctypes'] = None\n")
    else:
        module.unlink() if damage == "no module" else module.write_text("def start(:")
    assert run(miniature.python, "-W", "error", "-c", "import os; os.fork()") == (0, b"", b"")


def test_it_shows_its_files_and_changes_nothing_unless_told_to(miniature):
    before = files_in(miniature.prefix)
    ran = run_gpumon("companion", "add", "--python", miniature.prefix)
    assert (ran.returncode, files_in(miniature.prefix)) == (1, before)
    assert all(words in ran.stderr for words in ("gpumon_companion.pth", "Any other", "--yes"))


def test_it_is_listed_wherever_it_is_and_can_be_added_or_removed_twice(miniature):
    assert companion("list", "--python", miniature.python) == []
    for _ in range(2):
        added = companion("add", "--python", miniature.python, "--yes")
    assert [Path(file).suffix for file in added["files"]] == [".py", ".pth", ".start"]
    assert added in companion("list")
    run_gpumon("doctor", "--python", miniature.python, "--quick", "--undo", "--yes")
    assert all(map(os.path.exists, added["files"]))
    for _ in range(2):
        assert companion("remove", "--python", miniature.python, "--yes")["files"] == []
    assert str(miniature.python) not in run_gpumon("companion", "list").stdout


def test_an_environment_that_the_user_cannot_write_to_is_refused(miniature, as_nobody):
    ran = run_gpumon("companion", "add", "--python", miniature.python, "--yes", **as_nobody)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert "may not write to" in ran.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["add", "--python", "/usr/bin/python3", "--yes"], "changes no system folder"),
        (["add", "--python", "/no/python", "--yes"], "There is no Python at"),
        (["remove", "--python", "/no/python", "--yes"], "There is no Python at"),
        (["install"], "add"),
    ],
)
def test_bad_input_gets_one_line(words, cause):
    ran = run_gpumon("companion", *words)
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (2, "", 1)
    assert cause in ran.stderr


@pytest.mark.parametrize("host", ["wsl:Ubuntu", "lab"])
def test_in_wsl_and_over_ssh(wsl, sshd, tmp_path, host):
    wsl.run("Ubuntu")
    sshd.be_known()
    venv.create(tmp_path / "there", symlinks=True)
    python = tmp_path / "there/bin/python"
    added = companion("add", "--python", python, "--host", host, "--yes")
    assert (added["host"], companion("list", "--host", host)) == (host, [added])
    companion("remove", "--python", python, "--host", host, "--yes")
    assert companion("list", "--host", host) == []


def test_a_fork_is_safe_while_another_thread_loads_libraries(miniature, tmp_path):
    script = f"""
import _ctypes, ctypes, os, threading
libc = ctypes.CDLL(None)
libc.dlopen.restype = ctypes.c_void_p
def load():
    while True: libc.dlclose(ctypes.c_void_p(libc.dlopen(b"{library(tmp_path / "one.so")}", 2)))
threading.Thread(target=load, daemon=True).start()
print({{os.waitpid(os.fork() or os._exit(0), 0)[1] for _ in range(200)}}, flush=True)
os._exit(0)
"""
    companion("add", "--python", miniature.python, "--yes")
    assert run(miniature.python, "-W", "ignore", "-c", script) == (0, b"{0}\n", b"")


@pytest.mark.parametrize("keeps", ["kept = train()", "import gc; kept = {'a': [train()]}"])
def test_it_notes_a_list_that_is_asked_for_wherever_the_script_keeps_it(
    processes, with_companion, keeps
):
    code = f"""def train():
    losses = [0.5]
    print(id(losses), flush=True)
    input()
    losses.append(0.25)
    return losses
{keeps}"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    job = processes.start([with_companion, "-c", code], **pipes)
    path = gpumon_companion.LIST_AT + job.stdout.readline().decode().strip()
    note = note_of(job.pid, time.time(), notes_in(os.environ))
    assert note.mark(job.pid, time.time())
    note.ask_for([path])
    job.communicate(b"\n")
    (main,) = map(Noted, note.results().objects)
    assert [each.real for each in main.at(path).members()] == [0.5, 0.25]
    assert set(main.parts) == {path, gpumon_companion.ADDRESS, gpumon_companion.CLASS}
