"""This module defines what each framework must provide, and times work on the CPU and the GPU."""

from __future__ import annotations

import math
import time
from typing import Any, Callable, NamedTuple

_LONGEST_KERNEL_S = 0.1
"""No test kernel is meant to run longer, as Windows resets a GPU after one of 2 s."""
# These are heuristics that keep the test short.
_LONGEST_CPU_RUN_S = 3.0
_TIME_EACH_FOR_S = 0.25
_MAX_TIMED_RUNS = 100
_VALUES_COMPARED = 4096


class Placed(NamedTuple):
    """This is a piece of work at one size, with its inputs already on one device."""

    run: Callable[[], object]
    """This runs the work, and returns only once a result has been fetched from the device."""
    result: Callable[[], tuple[list[float], str]]
    """This returns a sample of the latest run's values, and the device that holds them."""
    steps: int = 1
    """Each kernel runs this many times in one run."""


class Work(NamedTuple):
    sizes: tuple[int, ...]
    growth: int
    """Each size takes this many times the arithmetic of the size before."""
    label: str
    place: Callable[[int, Any], Placed]


class Framework:
    cpu: Any = None
    gpu: Any = None

    def load(self) -> str:
        """Import the framework, and return its version."""
        raise NotImplementedError

    def list_gpus(self) -> list[str]:
        raise NotImplementedError

    def first_kernel(self) -> str:
        """Open the first GPU as `gpu`, run a small sum, and return the device that ran it."""
        raise NotImplementedError

    def is_gpu(self, device: str) -> bool:
        raise NotImplementedError

    def product(self, size: int, device: Any) -> Placed:
        raise NotImplementedError

    def work(self, stage: str) -> Work:
        return matrix_product(self.product)


def check_sum_of_twos(total: float) -> None:
    """Raise ArithmeticError unless `total` is the sum of an 8 by 8 matrix of twos."""
    if total != 128:
        raise ArithmeticError(f"64 twos added up to {total}")


def sample_of(values: Any) -> list[float]:
    """Return evenly spaced values of a flat array. The odd stride reaches every column."""
    return list(values[:: len(values) // _VALUES_COMPARED | 1].tolist())


def matrix_product(place: Callable[[int, Any], Placed]) -> Work:
    return Work((128, 256, 512, 1024, 2048, 4096), 8, "{0} \u00d7 {0}", place)


def race(framework: Framework, work: Work, timed: bool) -> tuple[dict[str, Any], Placed | None]:
    """Run the work at growing sizes while that is safe.

    Return the results, and the largest piece of work that the GPU ran.
    """
    found: dict[str, Any] = {"timings": []}
    largest = None
    for size in work.sizes:
        try:
            on_cpu, cpu_s, expected, _ = _measure(work.place(size, framework.cpu), timed)
            gpu_s = None
            if framework.gpu is not None:
                largest, gpu_s, values, device = _measure(work.place(size, framework.gpu), timed)
                if found.get("on_gpu", True):
                    found.update(ran_on=device, on_gpu=framework.is_gpu(device))
                difference = _relative_difference(values, expected)
                found["difference"] = max(difference, found.get("difference", 0.0))
        except Exception as error:
            if size == work.sizes[0] or not _is_out_of_memory(error):
                raise
            break
        if not timed:
            break
        found["timings"].append({"size": work.label.format(size), "cpu_s": cpu_s, "gpu_s": gpu_s})
        slow_cpu = size != work.sizes[0] and cpu_s * on_cpu.steps * work.growth > _LONGEST_CPU_RUN_S
        if slow_cpu or (gpu_s or 0) * work.growth > _LONGEST_KERNEL_S:
            break
    return found, largest


def _measure(placed: Placed, timed: bool) -> tuple[Placed, float, list[float], str]:
    placed.run()  # The first run traces, compiles and tunes.
    values, device = placed.result()
    times: list[float] = []
    while timed and len(times) < _MAX_TIMED_RUNS:
        if len(times) >= 2 and sum(times) >= _TIME_EACH_FOR_S:
            break
        began = time.perf_counter()
        placed.run()
        times.append(time.perf_counter() - began)
    median = sorted(times)[(len(times) - 1) // 2] if times else 0.0
    return placed, median / placed.steps, values, device


def _relative_difference(values: list[float], expected: list[float]) -> float:
    """Return the error over all values together, as a value near zero has no useful one."""
    error = math.sqrt(sum((a - b) * (a - b) for a, b in zip(values, expected)))
    size = math.sqrt(sum(b * b for b in expected)) or 1.0
    comparable = len(values) == len(expected) and math.isfinite(error / size)
    return min(error / size, 1.0) if comparable else 1.0


def _is_out_of_memory(error: Exception) -> bool:
    words = f"{type(error).__name__} {error}".lower().replace("_", "").replace(" ", "")
    signs = ("resourceexhausted", "outofmemory", "dsttensorisnotinitialized", "allocfailed")
    return any(sign in words for sign in signs)
