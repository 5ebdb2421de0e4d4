import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading

import pytest
from hypothesis import HealthCheck, settings

from tests.rig.desktop import Desktop
from tests.rig.driver import StandInDriver, build_library
from tests.rig.inbox_server import InboxServer
from tests.rig.miniature import Miniature
from tests.rig.processes import GPUMON, Processes
from tests.rig.remote import Sshd, Wsl, can_unshare
from tests.rig.slurm import Slurm

os.environ["QT_QPA_PLATFORM"] = "offscreen"
if sys.platform == "win32":  # Off screen, Qt looks for fonts only where it is told to.
    os.environ["QT_QPA_FONTDIR"] = os.path.expandvars(r"%SystemRoot%\Fonts")
os.environ.pop("CUDA_VISIBLE_DEVICES", None)
# A shell starts a background command with Ctrl+C ignored, and the jobs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow tests of real jobs")
    parser.addoption("--wine", action="store_true", help="also run the tests that need Wine")
    parser.addoption("--installer", action="store_true", help="also the installer's, under Wine")
    parser.addoption("--vm", action="store_true", help="also those in an emulated kernel")
    parser.addoption("--slurm", action="store_true", help="also those on a real Slurm, as root")
    parser.addoption("--cuda-builds", action="store_true", help="also those on the simulated card")
    parser.addoption("--full-installs", action="store_true", help="also those that fetch 30 GB")


def pytest_runtest_setup(item):
    if item.get_closest_marker("alone") and hasattr(item.config, "workerinput"):
        pytest.skip("needs --dist no")
    for kind in ("slow", "wine", "installer", "vm", "slurm", "cuda_builds", "full_installs"):
        if item.get_closest_marker(kind) and not item.config.getoption(kind):
            pytest.skip(f"needs --{kind.replace('_', '-')}")


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """No test reads or writes the real user's settings, or reaches their session bus."""
    for variable in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / variable.lower()))
    if sys.platform == "win32":
        for folder in ("APPDATA", "LOCAL_APPDATA"):
            monkeypatch.setenv(f"WIN_PD_OVERRIDE_{folder}", str(tmp_path / folder.lower()))
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={tmp_path}/no-bus")


@pytest.fixture(autouse=True)
def no_leaked_threads():
    before = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive(), f"{thread.name} outlived its test"


@pytest.fixture
def processes():
    started = Processes()
    yield started
    started.close()


@pytest.fixture(scope="session")
def standin_library(tmp_path_factory):
    if sys.platform == "win32":
        pytest.skip("The stand-in driver is built on Linux.")
    return build_library(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def driver(standin_library, tmp_path, monkeypatch):
    """Every process that the test starts sees the stand-in card."""
    standin = StandInDriver(standin_library, tmp_path)
    for name, value in standin.variables.items():
        monkeypatch.setenv(name, value)
    return standin


@pytest.fixture(scope="session")
def cuda_library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("cuda"), "cuda.c", "libcuda.so.1")


@pytest.fixture
def card(driver, cuda_library, monkeypatch):
    """As `driver`, and frameworks can list the card too. No kernel runs on it."""
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{driver.variables['LD_LIBRARY_PATH']}:{cuda_library}")
    return driver


@pytest.fixture
def miniature(tmp_path):
    return Miniature(tmp_path / "my env")


@pytest.fixture
def wsl(tmp_path, monkeypatch):
    standin = Wsl(tmp_path / "wsl")
    monkeypatch.setenv("PATH", f"{standin.program.parent}:{os.environ['PATH']}")
    return standin


@pytest.fixture
def sshd(tmp_path, processes, card, monkeypatch):
    variables = {name: os.environ[name] for name in card.variables}
    server = Sshd(tmp_path / "far", processes, variables)
    monkeypatch.setenv("PATH", f"{server.folder}/bin:{os.environ['PATH']}")
    return server


@pytest.fixture
def slurm(request, processes, standin_library, monkeypatch):
    """A cluster, which the monitors in the test's own process ask every second or two."""
    if os.geteuid() or not can_unshare():
        pytest.skip("needs root, and namespaces")
    with_cgroups = getattr(request, "param", None) == "cgroups"
    if with_cgroups and not os.access("/sys/fs/cgroup/memory/tasks", os.W_OK):
        pytest.skip("needs the memory controller of cgroup v1")
    cluster = Slurm(processes, standin_library, with_cgroups)
    monkeypatch.setenv("PATH", f"{cluster.folder}/bin:{os.environ['PATH']}")
    monkeypatch.setattr("gpumon.monitor.clusters.queue_reader.ASK_EVERY_S", 1)
    yield cluster
    cluster.close()


@pytest.fixture
def inbox(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = InboxServer()
    yield server
    server.close()


@pytest.fixture
def desktop(tmp_path):
    running = Desktop(tmp_path)
    yield running
    running.close()


@pytest.fixture
def as_nobody():
    """Options that run gpumon as a user who may read files, but no process of root's."""
    if os.geteuid() or not shutil.which("setpriv"):
        pytest.skip("needs root, to have two users")
    with tempfile.TemporaryDirectory() as home:
        import pwd

        os.chmod(home, 0o777)
        user, reading = pwd.getpwnam("nobody"), "+dac_read_search"
        drop = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        keep = [f"--inh-caps={reading}", f"--ambient-caps={reading}"]
        # Otherwise access() ignores the capability, and a checkout in a private folder is hidden.
        keep.append("--securebits=+no_setuid_fixup")
        if subprocess.run(["setpriv", *drop, *keep, "true"]).returncode:
            pytest.skip("this container withholds the capability to read as another user")
        yield {"launcher": ["setpriv", *drop, *keep, *GPUMON], "env": {**os.environ, "HOME": home}}
