"""Another machine, through the real OpenSSH client and a real sshd on loopback."""

import json
import os
import subprocess
import tempfile
import time

import pytest

from gpumon.hosts.kinds import host_named
from gpumon.model.errors import UserError
from tests.rig.doctor import doctor, run_gpumon
from tests.rig.miniature import write
from tests.rig.processes import JOBS, busy_framework_job
from tests.rig.profiles import blamed_line
from tests.rig.remote import free_port


def test_a_new_key_is_shown_and_only_then_trusted_and_a_changed_one_is_refused(sshd):
    key = host_named("lab").check()
    listing = subprocess.check_output(
        ["ssh-keygen", "-lf", sshd.folder / "host_key.pub"], text=True
    )
    assert (key.fingerprint, sshd.known_hosts.exists()) == (listing.split()[1], False)
    write(sshd.known_hosts, "# a last line with no end")
    host_named("lab").check(key)
    assert host_named("lab").check() is host_named(f"127.0.0.1:{sshd.port}").check() is None
    sshd.stop()
    sshd.make_key("host_key")
    sshd.start()
    with pytest.raises(UserError, match="has changed"):
        host_named("lab").check()


def configure(sshd, lines):
    config = sshd.folder / "config"
    config.write_text(lines + config.read_text())


def test_a_config_that_keeps_no_keys_is_named(sshd):
    configure(sshd, "UserKnownHostsFile /dev/null\n")
    with pytest.raises(UserError, match="UserKnownHostsFile"):
        host_named("lab").check(host_named("lab").check())


def test_the_user_s_sessions_never_come_to_ride_on_gpumon_s(sshd, processes):
    sshd.be_known()
    with tempfile.TemporaryDirectory() as folder:  # A socket's path has to be short.
        configure(sshd, f"ControlMaster auto\nControlPath {folder}/shared\n")
        processes.watch(None, "--host", "lab").wait("driver", host="lab")
        assert os.listdir(folder) == []


def test_each_failure_names_its_cause(sshd):
    with pytest.raises(UserError, match=r"cannot be reached: .*refused"):
        host_named(f"127.0.0.1:{free_port()}").check()
    assert "is not known yet" in run_gpumon("doctor", "--host", "lab").stderr
    sshd.be_known()
    write(sshd.folder / "user_key.pub")
    with pytest.raises(UserError, match="did not accept your SSH key"):
        host_named("lab").check()


@pytest.mark.parametrize("name", ["", "-oProxyCommand=x", "a b", "a;b", "local", "a@-b", "$(a)"])
def test_what_is_no_host_never_reaches_ssh(name):
    with pytest.raises(UserError, match="is not an SSH host"):
        host_named(name).check()


def test_a_remote_job_gets_everything_and_a_dropped_link_is_a_gap(sshd, miniature, processes):
    sshd.be_known()
    # Its Python is a day ahead, and its login prints half a line.
    (packages,) = sshd.folder.glob("bare/lib/*/site-packages")
    late = "import time; time.time = lambda real=time.time: real() + 86400; print('Hi', end='')"
    write(packages / "sitecustomize.py", f"import sys\nif len(sys.argv) == 1: {late}")
    watch = processes.watch(None, "--host", "lab")
    job = processes.start(busy_framework_job(miniature.tensorflow().cuda(without=["cudnn"])))
    alert = watch.wait("alert", pid=job.pid, host="lab")
    assert (alert["cause"], abs(alert["time"] - time.time()) < 3600) == ("cudnn-missing", True)
    assert doctor("--quick", "--host", "lab", "--pid", job.pid).faults == ["cudnn-missing"]
    script = JOBS / "why/not-training__plain.py"
    answer = run_gpumon("why", processes.job(script).pid, "--host", "lab", "--json").stdout
    assert json.loads(answer)["findings"][0]["location"]["line"] == blamed_line(script)

    sshd.stop()
    assert "has dropped" in watch.wait("driver", host="lab", state="failing")["reason"]
    before = len(watch.events)
    sshd.start()
    watch.wait("verdict", before, pid=job.pid, host="lab", verdict="cpu-only")
    assert len(watch.find("alert", pid=job.pid, host="lab")) == 1
    runs = json.loads(run_gpumon("history", "--json").stdout)
    assert sorted(run["host"] for run in runs if run["pid"] == job.pid) == ["lab", "local"]
