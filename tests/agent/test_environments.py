import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from gpumon.agent.selftest.changes import additions, installs
from gpumon.agent.selftest.environments.discovery import find_environments
from gpumon.agent.selftest.environments.launch import Launcher
from gpumon.agent.selftest.environments.probing import take_survey
from gpumon.agent.system import linux_setup, this_system
from gpumon.model.selftest.changes import Install, LinkFiles, StartupSetting, Variable
from gpumon.model.selftest.environments import Kind, Target
from gpumon.model.selftest.facts import Computer
from tests.rig.miniature import Miniature, write


def bare_python(prefix):
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/python").symlink_to(Path(sys.executable).resolve())
    return prefix


def conda(prefix):
    write(bare_python(prefix) / "conda-meta/history")
    return prefix


def launch(place, **options):
    return Launcher(this_system()).resolve(Target(str(place), **options))


def test_environments_are_found_wherever_people_keep_them(tmp_path, monkeypatch):
    home, away = tmp_path / "home", tmp_path / "away"
    monkeypatch.setenv("HOME", str(home))
    Miniature(home / "code/thesis/.venv").tensorflow("2.19.0")
    write(home / ".conda/environments.txt", f"{conda(away / 'listed')}\n/gone\n")
    kernels = home / ".local/share/jupyter/kernels"
    spec = {"argv": [f"{Miniature(away / 'kernel').python}"], "display_name": "Thesis"}
    write(kernels / "thesis/kernel.json", json.dumps(spec))
    write(kernels / "broken/kernel.json", '{"argv": []')
    expected = {
        home / "code/thesis/.venv": Kind.VENV,
        conda(home / "miniconda3"): Kind.CONDA_BASE,
        conda(home / "miniconda3/envs/tf"): Kind.CONDA,
        bare_python(home / ".pyenv/versions/3.11.7"): Kind.SYSTEM,
        bare_python(home / ".local/share/uv/python/cpython-3.12"): Kind.SYSTEM,
        Miniature(home / ".virtualenvs/old").prefix: Kind.VENV,
        Miniature(away / "of-a-job").prefix: Kind.VENV,
        away / "listed": Kind.CONDA,
        away / "kernel": Kind.VENV,
    }
    found = {
        Path(each.prefix): each for each in find_environments([str(away / "of-a-job"), "/gone"])
    }
    assert {prefix: e.kind for prefix, e in found.items() if tmp_path in prefix.parents} == expected
    assert found[home / "code/thesis/.venv"].frameworks[0].label == "TensorFlow 2.19.0"
    assert found[away / "kernel"].kernel_name == "Thesis"


def test_a_conda_environment_runs_activated_with_its_kernel_variables(tmp_path):
    prefix = conda(tmp_path / "it's $(here)")
    write(
        prefix / "etc/conda/activate.d/cuda.sh",
        'echo noise; export LD_LIBRARY_PATH="$CONDA_PREFIX/lib"',
    )
    write(prefix / "conda-meta/state", '{"env_vars": {"XLA_FLAGS": "--one"}}')
    kernel = write(tmp_path / "kernel.json", '{"env": {"XLA_FLAGS": "${XLA_FLAGS} --two"}}')
    variables = launch(prefix, activate=True, kernel=str(kernel)).variables
    assert (variables["LD_LIBRARY_PATH"], variables["XLA_FLAGS"]) == (
        f"{prefix}/lib",
        "--one --two",
    )
    assert variables["PATH"].startswith(f"{prefix}/bin:")
    assert launch(prefix).variables.get("CONDA_PREFIX") != str(prefix)


@pytest.mark.parametrize(
    ("kind", "why"), [(Kind.SYSTEM, "system Python"), (Kind.CONDA_BASE, "base")]
)
def test_an_install_is_refused_where_others_depend_on_it(miniature, kind, why):
    survey = take_survey(launch(miniature.python))
    survey = replace(survey, interpreter=replace(survey.interpreter, kind=kind))
    preview = installs.preview(Install(("numpy",)), None, survey, this_system(), None, print)
    assert why in preview.refusal


def test_nothing_is_added_outside_the_environment(miniature, tmp_path):
    survey = take_survey(launch(miniature.python))
    (miniature.packages / "way-out").symlink_to(tmp_path)
    for folder in (tmp_path, miniature.packages / "way-out", miniature.prefix / ".."):
        assert (
            "outside" in additions.preview(LinkFiles(("/lib/a.so",), str(folder)), survey).refusal
        )


def test_a_setting_stays_text_and_adds_to_existing_flags(miniature, monkeypatch):
    odd = '--dir=/it\'s "here"\nimport sys; sys.exit(é)'
    setting = StartupSetting("test", flags=(Variable("XLA_FLAGS", odd),))
    additions.apply(setting, take_survey(launch(miniature.python)))
    monkeypatch.setenv("XLA_FLAGS", "--mine")
    assert take_survey(launch(miniature.python)).variables["XLA_FLAGS"] == f"{odd} --mine"


def test_the_setup_of_a_linux_machine(tmp_path):
    write(tmp_path / "proc/cpuinfo", "flags\t\t: fpu sse2 avx512f\n")
    write(tmp_path / "proc/sys/kernel/osrelease", "5.15.167.4-microsoft-standard-WSL2")
    write(
        tmp_path / "proc/driver/nvidia/version",
        "NVRM version: Open Kernel Module for x86_64  570.86.15  Build",
    )
    write(tmp_path / "sys/firmware/efi/efivars/SecureBoot-8be4", "\x06\0\0\0\x01")
    write(tmp_path / "dev/dxg")
    found = linux_setup.describe(Computer(), tmp_path)
    assert (found.has_avx, found.wsl, found.secure_boot) == (False, 2, True)
    assert (found.kernel_driver, found.device_files) == ("570.86.15", ("/dev/dxg",))
