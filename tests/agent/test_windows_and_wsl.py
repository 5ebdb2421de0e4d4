"""How Windows and WSL behave, as far as that can be shown on Linux."""

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.agent.sampler import Sampler
from gpumon.agent.selftest.environments.discovery import find_environments
from gpumon.agent.selftest.environments.variables import with_changes
from gpumon.agent.system.linux import Linux
from gpumon.model.readings.gpus import DriverState
from gpumon.model.selftest.environments import environment_name
from tests.agent.conftest import Observer
from tests.rig.driver import CARD
from tests.rig.miniature import write
from tests.rig.processes import LOAD_JAX, tell
from tests.rig.waiting import wait_for

STORE_APP = "PythonSoftwareFoundation.Python.3.11_qbz5n2kfra8p0"


@pytest.fixture
def observe(driver, clock):
    samplers = []

    def start(system):
        samplers.append(Sampler(system, clock))
        return Observer(samplers[-1], clock)

    yield start
    for sampler in samplers:
        sampler.close()


@pytest.fixture
def in_wsl(tmp_path, monkeypatch):
    monkeypatch.setenv("WSL_DISTRO_NAME", "Ubuntu")
    return Linux(power_supplies=tmp_path / "power")


def test_wsl_s_list_is_trusted_once_it_has_shown_one_of_our_jobs(
    observe, in_wsl, driver, processes
):
    observer, job = observe(in_wsl), processes.job("obey.py")
    driver.set(CARD, "proc pid=3999999 mem=na")
    observer.with_gpus()
    assert not observer.latest.gpu_pids_complete
    driver.set(CARD, f"proc pid={job.pid} mem=na")
    wait_for(lambda: job.pid in observer.tick())
    driver.set(CARD)
    wait_for(lambda: observer.tick() and not observer.latest.gpus[0].processes)
    assert observer.latest.gpu_pids_complete


@pytest.mark.parametrize(("supply", "rests"), [("Battery", True), ("Mains", False)])
def test_in_wsl_a_laptop_s_card_is_left_to_sleep(observe, in_wsl, tmp_path, supply, rests):
    write(tmp_path / "power/BAT1/type", f"{supply}\n")
    observer = observe(in_wsl)
    wait_for(lambda: observer.tick() is not None and observer.latest.driver)
    for _ in range(300):
        observer.tick()
        assert (observer.latest.driver.state is DriverState.ASLEEP) == rests


def test_under_wddm_drawing_is_not_holding_the_card(observer, driver, processes, cuda_library):
    job = processes.job("obey.py")
    tell(job, LOAD_JAX)
    driver.set(f"{CARD} model=wddm", f"proc pid={job.pid} mem=na type=CG", "proc pid=1 type=CG")
    wait_for(lambda: job.pid in observer.with_gpus() and observer.latest.gpus[0].processes)
    assert [each.compute for each in observer.latest.gpus[0].processes] == [False, False]
    tell(job, f"import ctypes; ctypes.CDLL('{cuda_library}/libcuda.so.1'); x = b'1' * 10**7")
    observer.tick()
    assert [each.pid for each in observer.latest.gpus[0].processes if each.compute] == [job.pid]


class Protective(Linux):
    """As Windows is of a process that was started from an administrator's prompt."""

    forks = False

    def mapped_files(self, process):
        raise psutil.AccessDenied(process.pid)


def test_an_administrator_s_job_is_listed_once_it_is_large_enough(observe, processes):
    observer, job = observe(Protective()), processes.job("obey.py")
    assert job.pid not in observer.tick(5)
    tell(job, "x = b'1' * 200 * 10**6")
    reading = wait_for(lambda: observer.tick().get(job.pid))
    assert (reading.job.is_protected, reading.job.name, reading.ram_mib > 150) == (
        True,
        "obey.py",
        True,
    )


@pytest.mark.parametrize("error", [17, 999])
def test_one_odd_error_from_the_driver_does_not_drop_the_card(observer, driver, error):
    observer.with_gpus()
    driver.set(CARD, f"fault fn=nvmlDeviceGetUtilizationRates error={error}")
    observer.tick()
    assert (observer.latest.driver.state, len(observer.latest.gpus)) == (DriverState.OK, 1)
    wait_for(
        lambda: observer.tick() is not None and observer.latest.driver.state is DriverState.FAILING
    )


def test_a_path_that_the_user_has_mended_counts():
    before, now = {"PATH": "a;old", "GONE": "1"}, {"PATH": "a;cuda", "CUDA_PATH": "c"}
    own = {"PATH": "venv;a;old", "GONE": "1", "BY_HAND": "2"}
    assert with_changes(own, before, now, ";") == {
        "PATH": "venv;a;cuda",
        "CUDA_PATH": "c",
        "BY_HAND": "2",
    }


variables = st.dictionaries(st.sampled_from(["PATH", "A", "B"]), st.text("ab;", max_size=4))


@given(variables, variables)
def test_with_no_change_the_variables_stay(own, stored):
    assert with_changes(own, stored, stored, ";") == own


def test_store_python_is_listed_once_by_its_alias_with_its_packages(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    local = tmp_path / "AppData/Local"
    alias = local / "Microsoft/WindowsApps" / STORE_APP / "python.exe"
    alias.parent.mkdir(parents=True)
    alias.symlink_to("only the launcher can follow it")
    packages = local / "Packages" / STORE_APP / "LocalCache/local-packages/Python311/site-packages"
    write(packages / "torch/__init__.py")
    registered = "Program Files/WindowsApps/" + STORE_APP.replace("_", "_3.11.2544.0_x64__")
    stub = write(local / "Microsoft/WindowsApps/python.exe")
    places = (write(tmp_path / registered / "python3.11.exe"), packages, stub)
    (found,) = [
        each for each in find_environments(list(map(str, places))) if "WindowsApps" in each.python
    ]
    assert (found.python, [each.name.value for each in found.frameworks]) == (
        str(alias),
        ["PyTorch"],
    )
    assert environment_name(found.prefix) == "Microsoft Store Python 3.11"

    venv = local / "Packages" / STORE_APP / "LocalCache/Local/pypoetry/Cache/virtualenvs/ml"
    write(venv / "pyvenv.cfg")
    python = str(write(venv / "Scripts/python.exe"))
    assert python in [each.python for each in find_environments([str(venv)])]
