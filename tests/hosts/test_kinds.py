import contextlib
import os
import sys

import pytest

from gpumon.hosts import kinds
from gpumon.hosts.kinds import host_named
from gpumon.model.errors import UserError
from gpumon.monitor.monitor import Monitor
from tests.rig.waiting import wait_for


@pytest.mark.parametrize(
    ("name", "kind", "label"),
    [
        ("local", "LocalHost", "This computer"),
        ("demo", "DemoHost", "Demo"),
        ("wsl:Ubuntu", "WslHost", "WSL Ubuntu"),
        ("lab", "SshHost", "lab"),
        ("ann@10.0.0.2:2222", "SshHost", "ann@10.0.0.2:2222"),
        # A machine may happen to be named like a kind.
        ("wsl", "SshHost", "wsl"),
        ("local:2222", "SshHost", "local:2222"),
    ],
)
def test_a_name_gives_its_kind(name, kind, label):
    host = host_named(name)
    assert (host, type(host).__name__, host.label) == (name, kind, label)


@pytest.mark.parametrize("name", ["cluster:lab", "-oProxyCommand=x", "two words", ""])
def test_a_name_of_no_kind_can_be_shown_but_not_reached(name):
    host = host_named(name)
    assert (host.label, host.private_words, host.vs_code_flags) == (name, [name], None)
    with pytest.raises(UserError, match="is not an SSH host"):
        host.connect()


CLUSTER = """
import sys
from gpumon.hosts.remote_connection import PYTHON, RemoteConnection
from gpumon.model.hosts import Host

class KIND(Host):
    label = "The cluster"

    @classmethod
    def accepts(cls, name):
        return name.startswith("cluster:")

    def connect(self):
        return RemoteConnection(self, [sys.executable, *PYTHON[1:]])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The agent's bundle is for Linux.")
def test_a_new_kind_is_one_module(tmp_path, monkeypatch):
    (tmp_path / "cluster.py").write_text(CLUSTER)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
    monkeypatch.setitem(sys.modules, "gpumon.hosts.kinds.cluster", None)  # Removed afterwards.
    del sys.modules["gpumon.hosts.kinds.cluster"]
    host = host_named("cluster:far")
    assert host.prefixed("train.py") == "The cluster: train.py"
    with contextlib.closing(Monitor(None)) as monitor:
        state = monitor.link(host).state
        wait_for(lambda: monitor.poll(wait_s=0.1) and state.machine.cpu_count)
    assert state.machine.cpu_count == os.cpu_count()
