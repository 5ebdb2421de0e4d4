"""These tests apply and undo fixes, with real links, real start-up files and real pip."""

import subprocess
import zipfile

import pytest

from tests.rig.doctor import doctor, run_gpumon
from tests.rig.miniature import Miniature, lists_gpu, write
from tests.rig.processes import GPUMON
from tests.rig.waiting import wait_for


def files_in(prefix):
    return {path for path in prefix.rglob("*") if "__pycache__" not in path.parts}


def apply(environment, *more):
    return run_gpumon("doctor", "--quick", "--python", environment.python, "--apply", *more)


def test_a_link_is_shown_made_and_undone(card, miniature):
    miniature.tensorflow("2.21.0", overlooks=["cusolver"]).cuda()
    before = files_in(miniature.prefix)
    unconfirmed = apply(miniature)
    assert "cublas/lib/libcusolver.so.11" in unconfirmed.stderr
    assert (unconfirmed.returncode, files_in(miniature.prefix)) == (1, before)
    assert (apply(miniature, "--yes").returncode, lists_gpu(miniature.python)) == (0, True)
    found = doctor("--quick", "--python", miniature.python, "--undo", "--yes")
    assert (found.faults, files_in(miniature.prefix)) == (["pip-cuda-libs-not-found"], before)


def test_undo_works_by_any_path_to_the_environment(card, miniature, tmp_path):
    before = files_in(miniature.tensorflow(overlooks=["cusolver"]).cuda().prefix)
    (tmp_path / "alias").symlink_to(miniature.prefix)
    run_gpumon("doctor", "--quick", "--python", tmp_path / "alias/bin/python", "--apply", "--yes")
    assert lists_gpu(miniature.python)
    doctor("--quick", "--python", miniature.python, "--undo", "--yes")
    assert files_in(miniature.prefix) == before


def test_undo_spares_a_file_that_has_since_been_replaced(card, miniature):
    apply(miniature.tensorflow(overlooks=["cusolver"]).cuda(), "--yes")
    link = miniature.pip_folder("cublas") / "libcusolver.so.11"
    link.unlink()
    write(link, "the user's own")
    doctor("--quick", "--python", miniature.python, "--undo", "--yes")
    assert link.read_text() == "the user's own"


def test_a_setting_holds_however_python_is_started(card, miniature, monkeypatch):
    monkeypatch.setenv("FAKE_CUDA_CC", "12.0")
    miniature.tensorflow().cuda()
    assert doctor("--quick", "--python", miniature.python).faults[1] == "compile-cache-small"
    apply(miniature, "--yes")
    show = [miniature.python, "-c", "import os; print(os.environ['CUDA_CACHE_MAXSIZE'])"]
    assert subprocess.check_output(show, env={}) == b"4294967296\n"
    assert doctor("--quick", "--python", miniature.python).faults == ["gpu-too-new"]


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Create a package index on disk, and point pip at it."""
    folder = tmp_path / "index"
    folder.mkdir()
    for name, version in (("numpy", "1.26.4"), ("tensorflow", "2.22.0")):
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            info, about = f"{name}-{version}.dist-info", f"Name: {name}\nVersion: {version}\n"
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\n{about}")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


@pytest.fixture
def needs_numpy_1(card, index, tmp_path):
    environment = Miniature(tmp_path / "env", with_pip=True).tensorflow("2.17.0").cuda()
    record = "numpy-2.1.0.dist-info/METADATA,,\nnumpy-2.1.0.dist-info/RECORD,,"
    write(environment.package("numpy", "2.1.0").packages / "numpy-2.1.0.dist-info/RECORD", record)
    return environment


def test_an_install_shows_its_dry_run_and_is_refused_while_in_use(needs_numpy_1, processes):
    assert "Would install numpy-1.26.4" in apply(needs_numpy_1).stderr
    user = processes.start([needs_numpy_1.python, "-c", "input()"], stdin=subprocess.PIPE)
    refused = apply(needs_numpy_1, "--yes")
    assert (refused.returncode, f"(process {user.pid})" in refused.stderr) == (2, True)
    assert (needs_numpy_1.packages / "numpy-2.1.0.dist-info").exists()


def test_an_install_that_fails_after_a_removal_says_how_to_finish(
    card, index, tmp_path, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    environment = Miniature(tmp_path / "env", with_pip=True).tensorflow(name="tensorflow-cpu")
    record = "tensorflow_cpu-2.22.0.dist-info/RECORD"
    write(environment.packages / record, f"{record},,")
    vanish = f"import shutil, sys; 'uninstall' in sys.orig_argv and shutil.rmtree({str(index)!r})"
    write(environment.packages / "sitecustomize.py", vanish)
    said = apply(environment, "--yes").stderr.splitlines()[-1]
    assert "tensorflow-cpu had been removed" in said
    assert f"run: {environment.python} -m pip install 'tensorflow[and-cuda]" in said


@pytest.mark.slow
def test_an_install_outlives_gpumon(needs_numpy_1, processes, tmp_path):
    began, go_on = tmp_path / "began", tmp_path / "go-on"
    pause = (
        "import os, sys, time\n"
        "if 'install' in sys.orig_argv and '--dry-run' not in sys.orig_argv:\n"
        f"    open('{began}', 'w')\n"
        f"    while not os.path.exists('{go_on}'): time.sleep(0.1)\n"
    )
    write(needs_numpy_1.packages / "sitecustomize.py", pause)
    flags = ["--quick", "--python", needs_numpy_1.python, "--apply", "--yes"]
    running = processes.start([*GPUMON, "doctor", *flags], {"TMPDIR": str(tmp_path)})
    try:
        wait_for(began.exists)
        running.terminate()
        running.wait()
        assert "another install" in apply(needs_numpy_1, "--yes").stderr
    finally:
        go_on.touch()
    wait_for(
        lambda: "Successfully installed" in next(tmp_path.glob("gpumon-install-*")).read_text()
    )
    assert doctor("--quick", "--python", needs_numpy_1.python).faults == []
