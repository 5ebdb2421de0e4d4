"""Commands find a job on a Slurm cluster by its id there, or by the pid of one of its processes."""

import time
from collections.abc import Callable

from gpumon.model.errors import UserError
from gpumon.model.hosts import Host
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.state.views import JobView


def find_on_cluster(
    monitor: Monitor, host: Host, name: str, poll: Callable[[], object], needs_a_process: bool
) -> JobView | None:
    """Return the Python job, or raise UserError. For Slurm's id, None will do unless told not."""
    cluster, began = monitor.clusters.of(monitor.link(host).host), time.time()
    assert cluster
    cluster.wanted = name
    while True:
        poll()
        if cluster.asked.failure:
            raise UserError(cluster.asked.failure)
        if cluster.has_the_wanted_job and not needs_a_process:
            return None
        for view in (view for view in monitor.jobs if view.job.is_a_process):
            if cluster.has_the_wanted_job or name in map(str, view.reading.pids):
                return view
        # Another gpumon's answer may be from before the job was submitted.
        if cluster.asked.time >= began and not cluster.is_looking:
            break
    if cluster.has_the_wanted_job and monitor.jobs:
        raise UserError(monitor.jobs[0].assessment.in_full)
    raise UserError(f"You have no running job {name} on {host.label}, and no such process in one.")
