"""Follows the metrics of a real job with the agent's own readers, and makes up others."""

import subprocess
from dataclasses import replace

from gpumon.agent.endings.notes import NotedResults
from gpumon.agent.stacks.position_reader import PositionReader
from gpumon.agent.system import this_system
from gpumon.model.readings.results import Curve, Fit, Trial, TrialState
from gpumon.model.training.metric_names import goal_of

HOLD = """
def hold():
    print(flush=True)
    input()
def train_step():
    hold()
    return 0.5
"""


def points_in(fits):
    """Joins the agent's updates: for each fit, each metric's values by place, and its flags."""
    joined = {}
    for fit in fits:
        for curve in fit.curves:
            values, _ = joined.setdefault(fit.key, {}).get(curve.name, ({}, None))
            values.update(zip(curve.places, curve.values, strict=True))
            joined[fit.key][curve.name] = values, (curve.is_whole, curve.is_final)
    return list(joined.values())


def follow(processes, python, script, reads_at=lambda _hold: True, noted=None):
    """Runs a script that calls `hold`, and reads it at those holds. Returns the agent's updates."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    job, reader = processes.start([python, script], **pipes), PositionReader(this_system())
    fits = []
    for number, _ in enumerate(job.stdout):
        if reads_at(number):
            reader.read([job.pid])
            fits += reader.results.news(job.pid)
        job.stdin.write(b"\n")
        job.stdin.flush()
    fits += reader.results.last_news(job.pid, noted or NotedResults(), job.wait() == 0)
    reader.read([])
    return fits


def fit_of(key="fit", epochs=None, first=1, final=True, whole=True, **curves):
    """An update with one value of each metric for each epoch from `first` on."""
    made = tuple(
        Curve(name, goal_of(name), tuple(range(first, first + len(v))), tuple(v), whole, final)
        for name, v in curves.items()
    )
    return Fit(key, made, epochs or max(len(v) for v in curves.values()) + first - 1)


def trial_of(number, value, state=TrialState.FINISHED, goal="accuracy", **parameters):
    curves = (Curve("value", goal_of(goal), (0,), (value,), is_final=True),)
    words = tuple(f"{name}={each}" for name, each in parameters.items())
    fit = Fit(f"study {number}", curves, arguments=words, trial=Trial(number, state, 20.0))
    return fit if state is TrialState.FINISHED else replace(fit, curves=())
