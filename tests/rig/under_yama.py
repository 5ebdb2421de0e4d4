"""What an ordinary user does in the emulated kernel, where ptrace_scope is 1.

It runs in a folder that holds `env`, the stand-in driver, and `bin/pkexec` and `bin/wsl.exe`.
"""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil

from gpumon.agent.stacks import py_spy
from gpumon.model.settings import Settings, Thresholds
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.state.views import AlertRaised
from tests.rig.driver import CARD, StandInDriver
from tests.rig.processes import GPUMON, Processes, is_gone
from tests.rig.waiting import wait_for

HERE = Path.cwd()
PYTHON = HERE / "env/bin/python"
THRESHOLDS = Thresholds(underfed_after_s=30, stalled_after_s=60)


class User:
    def __init__(self, processes, monitor):
        self.processes, self.monitor, self.events = processes, monitor, []
        self.driver = StandInDriver(HERE, HERE)
        os.environ.update(self.driver.variables)
        # No alert may come while the job is still refused.
        monitor.change_settings(Settings(thresholds=Thresholds(underfed_after_s=1800)))

    def until(self, condition):
        def check():
            self.events += self.monitor.poll(wait_s=0.2)
            return condition()

        return wait_for(check, lambda: str([job.assessment for job in self.monitor.jobs]))

    def start_job(self):
        (HERE / "block").unlink(missing_ok=True)
        script = Path(__file__).parent / "jobs/small_loop.py"
        job = self.processes.start([PYTHON, script], {"PYTHONPATH": ""}, stdout=subprocess.PIPE)
        job.worker = int(job.stdout.readline())
        self.load(job, 8)
        self.monitor.link("local")
        self.until(lambda: any(view.job.pid == job.pid for view in self.monitor.jobs))
        return job

    def load(self, job, percent):
        self.driver.set(f"{CARD} util={percent}", f"proc pid={job.pid} mem=900 sm={percent}")

    def why(self, job):
        asking = self.monitor.ask_why("local", job.pid, None, lambda _: None)
        self.until(lambda: not asking.running)
        return asking

    def alert(self, job, topic):
        def found():
            alerts = (event for event in self.events if isinstance(event, AlertRaised))
            return [each for each in alerts if (each.job.job.pid, each.topic) == (job.pid, topic)]

        return self.until(found)[0].statement

    def check_it_is_refused(self, job):
        asking = self.why(job)
        refusal = asking.report.refusal
        assert (refusal.barrier, refusal.companion_helps) == ("ptrace", True), refusal
        return asking

    def check_it_is_read(self, job, report):
        assert report.findings[0].location.source.endswith("# blamed"), report
        self.monitor.change_settings(Settings(thresholds=THRESHOLDS))
        alert = self.alert(job, "underfed")
        assert (alert.cause, "make_batch" in alert.reason) == ("python-input", True), alert
        (HERE / "block").touch()
        self.load(job, 0)
        assert "small_loop.py line" in self.alert(job, "stalled").reason


def gpumon(*words):
    return json.loads(subprocess.check_output([*GPUMON, *map(str, words), "--json"]))


def with_the_companion(user):
    job = user.start_job()
    user.check_it_is_refused(job)
    assert gpumon("companion", "add", "--python", PYTHON, "--yes")["added"]
    user.check_it_is_refused(job)  # It works from the next start.
    user.processes.end(job)

    job = user.start_job()
    assert py_spy.read_stacks([job.worker]).threads
    user.check_it_is_read(job, user.why(job).report)
    user.processes.end(job)

    assert not gpumon("companion", "remove", "--python", PYTHON, "--yes")["added"]
    user.check_it_is_refused(user.start_job())


def as_administrator(user, in_wsl=False):
    os.environ["WSL_DISTRO_NAME" if in_wsl else "DISPLAY"] = "Ubuntu" if in_wsl else ":0"
    job = user.start_job()
    asking = user.check_it_is_refused(job)
    assert (asking.report.refusal.can_prompt, asking.report.refusal.needs_no_password) == (
        True,
        in_wsl,
    )
    asking.elevate()
    user.until(lambda: not asking.running)
    user.check_it_is_read(job, asking.report)
    assert (HERE / "prompts").read_text().splitlines() == ["wsl.exe" if in_wsl else "pkexec"]

    (reader,) = [
        p for p in psutil.process_iter() if "gpumon.agent.stacks.elevated_reader" in p.cmdline()
    ]
    assert reader.uids().effective == 0
    user.check_it_is_refused(user.start_job())  # The reader reads no other job.
    user.monitor.close() if in_wsl else user.processes.end(job)
    wait_for(lambda: is_gone(reader))


def main(way):
    assert os.geteuid() != 0
    with contextlib.closing(Processes()) as processes, contextlib.closing(Monitor(None)) as monitor:
        user = User(processes, monitor)
        with_the_companion(user) if way == "companion" else as_administrator(user, way == "wsl")
    print("@passed")


if __name__ == "__main__":
    main(sys.argv[1])
