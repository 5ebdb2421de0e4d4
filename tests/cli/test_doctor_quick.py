"""The quick checks run here on real venvs, and the real loader judges each library search."""

import os
import subprocess
import sys

import pytest

from tests.rig.doctor import doctor, run_gpumon
from tests.rig.driver import CARD
from tests.rig.miniature import Miniature, cudnn, library, lists_gpu, write


def quick(environment, *more, **options):
    return doctor("--quick", "--python", environment.python, *more, **options)


def add_to_search_path(monkeypatch, folder):
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{folder}:{os.environ['LD_LIBRARY_PATH']}")


def test_a_good_install_passes_and_is_not_imported(card, miniature, monkeypatch, tmp_path):
    miniature.tensorflow().cuda()
    assert lists_gpu(miniature.python)
    monkeypatch.setenv("MINIATURE_ON_IMPORT", f"open('{tmp_path}/imported', 'w')")
    found = quick(miniature)
    assert (found["gpu"], found["will_list_gpu"], found["findings"]) == ("unknown", True, [])
    assert set(found.outcomes("checks").values()) == {"passed"}
    assert not (tmp_path / "imported").exists()


def test_a_release_newer_than_any_table_is_read_from_its_files(card, miniature):
    miniature.tensorflow("3.4.0", overlooks=["cufft"]).cuda()
    found = quick(miniature)
    assert found.faults == ["pip-cuda-libs-not-found"]
    assert "cuFFT" in found.root["title"]
    assert not lists_gpu(miniature.python)
    subprocess.run(found.root["fix"]["command"], shell=True, check=True)
    assert lists_gpu(miniature.python)
    assert quick(miniature).faults == []


@pytest.mark.parametrize(
    ("without", "cause"),
    [
        (["cudnn"], "cudnn-missing"),
        (["cusolver"], "cusolver-missing"),
        (["cublas", "cudnn"], "cuda-libs-missing"),
    ],
)
def test_an_absent_library_is_named(card, miniature, without, cause):
    found = quick(miniature.tensorflow().cuda(without))
    assert (found.faults, found["gpu"], lists_gpu(miniature.python)) == ([cause], "unusable", False)
    assert "tensorflow[and-cuda]==2.22.0" in found.root["fix"]["command"]


def test_a_toolkit_counts_once_it_is_on_the_search_path(card, miniature, monkeypatch, tmp_path):
    miniature.tensorflow().cuda(into=tmp_path / "toolkit/lib64")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "toolkit"))
    found = quick(miniature)
    assert f"A copy lies unused in {tmp_path}/toolkit/lib64." in found.root["evidence"]
    check = f'{found.root["fix"]["command"]}; printf %s "$LD_LIBRARY_PATH"'
    monkeypatch.setenv("LD_LIBRARY_PATH", subprocess.check_output(check, shell=True, text=True))
    assert (quick(miniature).faults, lists_gpu(miniature.python)) == ([], True)


@pytest.mark.parametrize("keep_bytes", [0, 100, 5000])
def test_a_damaged_library_does_not_count(card, miniature, keep_bytes):
    path = miniature.tensorflow().cuda().pip_folder("cufft") / "libcufft.so.11"
    os.truncate(path, keep_bytes)
    found = quick(miniature)
    assert (found["will_list_gpu"], lists_gpu(miniature.python)) == (False, False)
    assert "damaged" in found.root["evidence"][0]


@pytest.mark.parametrize("runpath", [None, "$ORIGIN/../../nvjitlink/lib"])
def test_what_a_library_needs_is_followed(card, miniature, runpath):
    miniature.tensorflow().cuda()
    needed = library(miniature.pip_folder("nvjitlink") / "libnvJitLink.so.12")
    library(miniature.pip_folder("cusolver") / "libcusolver.so.11", needs=[needed], runpath=runpath)
    found = quick(miniature)
    assert found["will_list_gpu"] == lists_gpu(miniature.python) == bool(runpath)
    assert runpath or "libnvJitLink.so.12" in found.root["evidence"][0]


def test_an_old_cudnn_in_front_of_the_pip_copy_is_the_cause(card, miniature, monkeypatch, tmp_path):
    miniature.tensorflow().cuda()
    add_to_search_path(monkeypatch, cudnn(tmp_path / "old/libcudnn.so.9", 90100).parent)
    found = quick(miniature)
    assert found.faults == ["cudnn-version-mismatch"]
    assert "cuDNN 9.1.0" in found.root["title"]
    assert f"{tmp_path}/old" not in found.root["fix"]["command"]


def test_a_stub_of_the_driver_is_the_cause(card, miniature, monkeypatch, tmp_path):
    source = "int cuInit(void) { return 34; } int cuDriverGetVersion(void) { return 34; }"
    add_to_search_path(monkeypatch, library(tmp_path / "stubs/libcuda.so.1", source).parent)
    assert quick(miniature.tensorflow().cuda()).faults == ["cuda-libs-shadowed"]


def test_libraries_that_only_activation_finds(card, miniature, tmp_path):
    miniature.tensorflow().cuda(into=tmp_path / "elsewhere")
    with (miniature.prefix / "bin/activate").open("a") as script:
        script.write(f"\nexport LD_LIBRARY_PATH={tmp_path}/elsewhere:$LD_LIBRARY_PATH\n")
    found = quick(miniature)
    assert found.faults == ["launcher-env-differs", "cuda-libs-missing"]
    assert found["findings"][1]["caused_by"] == "launcher-env-differs"


@pytest.mark.parametrize(
    ("variables", "state", "cause", "listed"),
    [
        ({"CUDA_VISIBLE_DEVICES": "-1"}, CARD, "cuda-visible-devices", False),
        ({"CUDA_VISIBLE_DEVICES": ""}, CARD, "cuda-visible-devices", False),
        ({"CUDA_VISIBLE_DEVICES": "1"}, CARD, "cuda-visible-devices", False),
        ({"FAKE_CUDA_INIT_ERROR": "803"}, CARD, "driver-library-mismatch", False),
        ({"FAKE_CUDA_INIT_ERROR": "999"}, CARD, "cuinit-unknown-error", False),
        ({"FAKE_CUDA_CC": "12.0"}, CARD, "gpu-too-new", True),
        ({"FAKE_CUDA_CC": "5.0"}, CARD, "gpu-too-old", True),
        ({"FAKE_CUDA_VERSION": "11040"}, CARD, "driver-too-old", True),
        ({}, f"{CARD} mem_used=8000\nproc pid=1 mem=7900", "gpu-memory-held", True),
    ],
)
def test_the_card_and_driver(card, miniature, monkeypatch, variables, state, cause, listed):
    card.set(state)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found = quick(miniature.tensorflow().cuda())
    assert found.root["id"] == cause
    assert found["will_list_gpu"] == lists_gpu(miniature.python) == listed


@pytest.mark.parametrize("fault", ["fault crash=1", "fault error=15"])
def test_a_failing_driver_costs_only_its_own_facts(card, miniature, fault):
    card.set(CARD, fault)
    found = quick(miniature.tensorflow().cuda())
    assert (found.faults, found.outcomes("checks")["libraries"]) == (["driver-failing"], "passed")


def test_no_tensorflow_is_a_finding_with_what_to_install(card, miniature):
    found = doctor("--python", miniature.prefix)
    assert (found.faults, found["stages"]) == (["framework-missing"], [])
    assert "tensorflow[and-cuda]" in found.root["fix"]["command"]


def test_the_packages_of_gpumon_do_not_leak_in(card, miniature, monkeypatch):
    own = next(folder for folder in sys.path if folder.endswith("site-packages"))
    monkeypatch.setenv("PYTHONPATH", own)
    assert quick(miniature).faults == ["framework-missing"]


def test_the_working_directory_and_start_up_code_cannot_break_it(card, miniature, tmp_path):
    write(miniature.packages / "sitecustomize.py", "print('hello', end='')")
    write(tmp_path / "project/json.py", "raise SystemExit('shadowed')")
    launcher = [sys.executable, "-P", "-m", "gpumon"]
    found = quick(miniature.tensorflow().cuda(), cwd=tmp_path / "project", launcher=launcher)
    assert found.faults == []


def test_with_no_flag_it_takes_the_likeliest_environment(card, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    wanted = Miniature(tmp_path / "code/thesis/.venv").tensorflow().cuda()
    monkeypatch.setenv("PATH", f"{wanted.prefix}/bin:{os.environ['PATH']}")
    assert doctor("--quick")["python"] == str(wanted.python)


def test_the_report_for_a_forum_holds_no_names_or_secrets(card, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "quillfeather"))
    monkeypatch.setenv("HF_TOKEN", "hunter2hunter2")
    environment = Miniature(tmp_path / "quillfeather/env").tensorflow(overlooks=["cufft"]).cuda()
    post = run_gpumon("doctor", "--quick", "--markdown", "--python", environment.python).stdout
    assert "`pip-cuda-libs-not-found`" in post
    assert "quillfeather" not in post
    assert "hunter2" not in post


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--python", "/no/such/python"], "There is no Python at"),
        (["--python", "/etc"], "no Python in the folder"),
        (["--python", "/etc/passwd"], "cannot be started"),
        (["--python", "/bin/true"], "does not work as a Python"),
        (["--pid", "2147483000"], "There is no process"),
        (["--pid", "-5"], "There is no process"),
        (["--pid", "1", "--python", "python"], "not both"),
    ],
)
def test_bad_input_gets_one_line(arguments, complaint):
    ran = run_gpumon("doctor", "--json", *arguments)
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (2, "", 1)
    assert complaint in ran.stderr
