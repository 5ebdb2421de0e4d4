"""What the jobs share. Each is named `<finding>__<style>.py`, and marks its `# blamed` line.

With the argument `fixed`, a job is its own healthy twin. With `cpu`, it runs small, on the CPU.
"""

import ctypes
import math
import os
import sys
import time
import timeit
from pathlib import Path

import numpy as np

FIXED, ON_CPU = "fixed" in sys.argv, "cpu" in sys.argv
FOREVER = 10**6
BATCH, FEATURES, CLASSES = 64, 128, 10
WIDTH = 256 if ON_CPU else 2048
STEP_S = 0.015
"""What a healthy step should take on any card, so that each fault costs several steps."""
random = np.random.default_rng(0)
_samples, _reported_at = 0, 0.0


def step_done(samples=BATCH):
    """Tells the suite how far the job is, so that the speed-up does not rest on gpumon's word."""
    global _samples, _reported_at
    _samples += samples
    now = time.monotonic()
    if now - _reported_at >= 0.25:
        _reported_at = now
        print("@progress", now, _samples, flush=True)


def data(rows=4096, features=FEATURES):
    return random.random((rows, features), "float32"), random.integers(0, CLASSES, rows)


def measured_once(name, measure):
    """Kept for the next job, so that a fault and its twin get the same model."""
    kept = Path(f"{name}-{'cpu' if ON_CPU else 'gpu'}.measured")
    if not kept.exists():
        kept.write_text(str(measure()))
    return float(kept.read_text())


def seconds_each(work, times=10):
    """`work` takes how many times to run, and returns only when the device has finished."""
    work(2)
    began = time.perf_counter()
    work(times)
    return (time.perf_counter() - began) / times


def flops_of_a_step(framework, ones, matmul, fetch):
    def measure():
        size = 2 * WIDTH
        matrix = ones((size, size))

        def multiply(times):
            for _ in range(times):
                product = matmul(matrix, matrix)
            fetch(product[0, 0])

        return 2 * size**3 / seconds_each(multiply)

    return measured_once(framework, measure) * STEP_S


def positions_for(flops):
    """The models put each sample through two square layers, once for each position."""
    return max(1, round(flops / (12 * WIDTH**2 * BATCH)))


def slow_sine(values, times):
    """What a Python loop over an array costs. np.sin does the same at once."""
    rows = np.atleast_2d(values).tolist() * times
    sines = [[math.sin(value) for value in row] for row in rows]  # blamed
    return np.array(sines[: len(rows) // times], "float32").reshape(np.shape(values))


def repeats_for(steps, values):
    """How often slow_sine has to repeat its work to take as long as so many healthy steps."""

    def measure():
        # Calls as short as a job's own: in one long call, allocating the lists doubles the cost.
        return min(timeit.repeat(lambda: slow_sine(values, 20), number=1, repeat=10)) / 20

    return max(1, round(steps * STEP_S / measured_once(f"sine-{np.size(values)}", measure)))


def _allow_reading():
    """Ubuntu lets only a job's parent read its stacks, unless the job itself allows more."""
    set_ptracer, anyone = 0x59616D61, ctypes.c_ulong(-1)
    ctypes.CDLL(None).prctl(set_ptracer, anyone, 0, 0, 0)


if sys.platform == "linux":
    _allow_reading()
    os.register_at_fork(after_in_child=_allow_reading)
