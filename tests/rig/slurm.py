"""A real Slurm with two nodes, whose login node an ordinary user reaches through a real sshd."""

import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.rig.driver import StandInDriver
from tests.rig.miniature import write
from tests.rig.processes import JOBS
from tests.rig.remote import Sshd, program, server_program
from tests.rig.waiting import wait_for

_REPOSITORY = Path(__file__).parents[2]
_STUDENT = ["setpriv", "--reuid=4242", "--regid=4242", "--clear-groups"]
_CLIENTS = ("squeue", "scontrol", "sinfo", "sstat", "sacct", "srun")
TRAIN = f"{sys.executable} {JOBS / 'in_slurm.py'}"


class Slurm:
    """`cluster` is its name for the `ssh` in its `bin` folder."""

    def __init__(self, processes, standin_library, with_cgroups=False):
        self.folder = folder = Path(tempfile.mkdtemp(prefix="slurm-"))
        self.home, self._processes = folder / "home", processes
        folder.chmod(0o755)
        self.home.mkdir()
        shutil.chown(self.home, 4242)
        self.driver = StandInDriver(shutil.copytree(standin_library, folder / "nvml"), folder)
        (folder / "nvml").chmod(0o755)
        write(folder / "more.conf", f"TaskPlugin=task/{'cgroup' if with_cgroups else 'none'}\n")
        write(folder / "cgroup.conf", _cgroup_settings(with_cgroups))
        write(folder / "calls").chmod(0o666)
        for name in _CLIENTS:
            note = f'echo "$(date +%s.%N) {name} $1" >>{folder}/calls'
            refuse = f"cat {folder}/{name}-refuses >&2 2>/dev/null && exit 1"
            refuse += f"; cat {folder}/{name}-warns >&2 2>/dev/null && exit 0"
            script = f'#!/bin/sh\n{note}\n{refuse}\nexec {shutil.which(name)} "$@"\n'
            write(folder / "noted" / name, script).chmod(0o755)
        self.variables = {**self.driver.variables, "PATH": f"{folder}/noted:/usr/bin:/bin"}
        apart = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
        script = Path(__file__).with_name("slurm_cluster.sh")
        needed = dict.fromkeys((sys.base_prefix, _REPOSITORY, sys.prefix))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = processes.start([*apart, "bash", script, folder, *needed], **pipes)
        assert self._holder.stdout.readline() == b"ready\n", (folder / "node1.log").read_text()
        (self._first,) = psutil.Process(self._holder.pid).children()
        self._enter = ["nsenter", f"--target={self._first.pid}", "--all", "--root", "--wd"]
        self._serve_ssh()

    def _serve_ssh(self):
        folder = self.folder
        variables = " ".join(f"{name}={value}" for name, value in self.variables.items())
        write(folder / "sshd_config", Sshd.prepare(folder, variables))
        sshd = shlex.join([*self._enter, server_program("sshd"), "-if", f"{folder}/sshd_config"])
        write(folder / "known_hosts", f"cluster {(folder / 'host_key.pub').read_text()}")
        write(
            folder / "config",
            f"Host cluster\nUser student\nIdentityFile {folder}/user_key\nIdentityAgent none\n"
            f"UserKnownHostsFile {folder}/known_hosts\n"
            f"ProxyCommand sh -c 'echo >>{folder}/logins; [ -e {folder}/offline ] || {sshd}'\n",
        )
        program(folder / "bin/ssh", shutil.which("ssh"), "-F", folder / "config")

    def command(self, line):
        """The command that runs a line on the login node as the user, without being noted."""
        variables = {**self.variables, "HOME": self.home, "PATH": "/usr/bin:/bin"}
        words = (f"{name}={value}" for name, value in variables.items())
        return [*self._enter, *_STUDENT, "env", "-i", *words, "bash", "-c", f"cd; {line}"]

    def run(self, line):
        return subprocess.check_output(self.command(line), text=True).strip()

    def as_root(self, *command):
        subprocess.run([*self._enter, *command], check=True)

    def submit(self, line, options="--gres=gpu:1", name="job.sh"):
        write(self.home / name, f"#!/bin/bash\n{line}\n")
        return self.run(f"sbatch --parsable {options} {shlex.quote(name)}")

    def state(self, job):
        return self.run(f"squeue -h -t all -j {job} -o %T 2>/dev/null; true")

    def wait_until(self, job, state):
        wait_for(lambda: self.state(job) == state, lambda: f"{state}, not {self.state(job)}")

    def pid_in(self, job, rank=0):
        """The pid of the job's in_slurm.py, once that is in its loop."""
        file = self.home / f"pid-{job}-{rank}"
        return int(wait_for(lambda: file.exists() and file.read_text(), file))

    def tell(self, job, how):
        write(self.home / "order", how).rename(self.home / f"order-{job}")

    def calls(self):
        lines = (self.folder / "calls").read_text().splitlines()
        return [(float(when), call) for when, call in (line.split(" ", 1) for line in lines)]

    def users_processes(self):
        found = self._first.children(recursive=True) + psutil.Process().children(recursive=True)
        return [each.cmdline() for each in set(found) if each.uids().real == 4242]

    def go_offline(self):
        """As when a laptop's lid closes."""
        write(self.folder / "offline")
        for each in psutil.Process().children():
            if each.name() == "ssh":
                each.kill()

    def close(self):
        self.run("scancel --me --signal=KILL --full; true")
        time.sleep(0.3)
        self._holder.stdin.close()
        self._holder.wait()
        self._holder.stdout.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def _cgroup_settings(with_cgroups):
    if with_cgroups:
        return "CgroupPlugin=cgroup/v1\nConstrainRAMSpace=yes\nConstrainSwapSpace=yes\n"
    version = subprocess.check_output([server_program("slurmd"), "-V"], text=True).split()[-1]
    return "CgroupPlugin=disabled\n" if version >= "24.05" else "ConstrainCores=no\n"
