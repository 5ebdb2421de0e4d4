"""Jobs of an ordinary user end in the emulated kernel, two of them at the hands of its OOM killer.

It runs in a folder that holds the stand-in driver, beside the cgroup `small`, which it may join.
"""

import contextlib
import subprocess
import sys
import threading
from pathlib import Path

from gpumon.monitor.monitor import Monitor
from gpumon.monitor.state.views import JobEnded
from tests.rig.processes import JOBS, Processes, tell
from tests.rig.under_yama import User

IN_THE_CGROUP = ["sh", "-c", 'echo $$ >/sys/fs/cgroup/user/small/cgroup.procs; exec "$@"', "sh"]


def ending_of(user, how, launcher=()):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    job = user.processes.start([*launcher, sys.executable, JOBS / "ends.py"], **pipes)
    job.stdout.readline()
    user.load(job, 90)
    user.monitor.link("local")
    user.until(lambda: any(v.job.pid == job.pid and v.use.load_percent for v in user.monitor.jobs))
    threading.Thread(target=job.wait).start()  # As a shell does, it collects the job at once.
    tell(job, how, wait=False)

    def endings():
        return [e for e in user.events if isinstance(e, JobEnded) and e.job.job.pid == job.pid]

    ending = user.until(endings)[0].ending
    print(ending.in_full, flush=True)
    return ending


def main():
    with contextlib.closing(Processes()) as processes, contextlib.closing(Monitor(None)) as monitor:
        user = User(processes, monitor)
        for how, code, signal in (
            ("finish", 0, None),
            ("exit", 3, None),
            ("segfault", None, "SIGSEGV"),
        ):
            ending = ending_of(user, how)
            assert (ending.exit_code, ending.signal) == (code, signal)
        for launcher in (IN_THE_CGROUP, ()):
            ending = ending_of(user, "leak", launcher)
            assert (ending.outcome, ending.signal, ending.cause) == (
                "killed",
                "SIGKILL",
                "out-of-ram",
            )
            assert "It had grown" in ending.reason
            assert ("limited to 200 MB" in ending.reason) == bool(launcher)
    print("@passed")


if __name__ == "__main__":
    assert Path("/proc/self").stat().st_uid != 0
    main()
