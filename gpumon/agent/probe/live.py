"""This module runs the live test's stages, and reports when each begins and how it ends."""

from __future__ import annotations

import time
import traceback
from typing import Any, Callable

from .on_jax import Jax
from .on_pytorch import PyTorch
from .on_tensorflow import TensorFlow
from .work import Framework, Placed, race

_FRAMEWORKS: dict[str, type[Framework]] = {
    "TensorFlow": TensorFlow,
    "PyTorch": PyTorch,
    "JAX": Jax,
}
_ESSENTIAL_STAGES = ("import", "devices", "first-kernel")
_LOAD_FOR_S = 3.5
"""The test loads the GPU for this long, which spans several of NVML's 1 s averages."""


def run(request: dict[str, Any], report: Callable[[Any], None]) -> None:
    test = _Test(_FRAMEWORKS[request["framework"]](), request["timed"])
    for stage in request["stages"]:
        if not test.can_run(stage):
            continue
        report({"type": "StageBegan", "stage": stage})
        began = time.perf_counter()
        try:
            found = test.run(stage)
        except Exception as error:
            traceback.print_exc()
            found = {"ending": "raised", "error": f"{type(error).__name__}: {error}"[:4000]}
        seconds = time.perf_counter() - began
        report({"type": "StageResult", "stage": stage, "seconds": seconds, **found})
        if "error" in found and stage in _ESSENTIAL_STAGES:
            return


class _Test:
    def __init__(self, framework: Framework, timed: bool) -> None:
        self._framework = framework
        self._timed = timed
        self._gpus: list[str] = []
        self._largest_product: Placed | None = None

    def can_run(self, stage: str) -> bool:
        if stage == "load":
            return self._timed and self._largest_product is not None
        return stage != "first-kernel" or bool(self._gpus)

    def run(self, stage: str) -> dict[str, Any]:
        framework = self._framework
        if stage == "import":
            return {"version": str(framework.load())}
        if stage == "devices":
            self._gpus = framework.list_gpus()
            return {"devices": self._gpus}
        if stage == "first-kernel":
            device = framework.first_kernel()
            return {"ran_on": device, "on_gpu": framework.is_gpu(device)}
        if stage == "load":
            until = time.monotonic() + _LOAD_FOR_S
            while self._largest_product and time.monotonic() < until:
                self._largest_product.run()
            return {}
        found, largest = race(framework, framework.work(stage), self._timed)
        if stage == "matmul":
            self._largest_product = largest
        return found
