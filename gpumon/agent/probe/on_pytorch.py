"""This module defines the live test's work for PyTorch."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from .work import Framework, Placed, check_sum_of_twos, sample_of


class PyTorch(Framework):
    cpu = "cpu"

    def load(self) -> str:
        self._torch: Any = importlib.import_module("torch")
        return str(self._torch.__version__)

    def list_gpus(self) -> list[str]:
        cuda = self._torch.cuda
        if cuda.is_available():
            return [f"cuda:{number}" for number in range(cuda.device_count())]
        try:
            cuda.init()
        except (RuntimeError, AssertionError) as reason:  # Only init() says why there is no GPU.
            print(f"{type(reason).__name__}: {reason}", file=sys.stderr)
        return []

    def first_kernel(self) -> str:
        torch = self._torch
        if hasattr(torch.backends.cuda, "matmul"):
            torch.backends.cuda.matmul.allow_tf32 = False
        self.gpu = "cuda:0"
        doubled = torch.ones(8, 8, device=self.gpu) * 2
        check_sum_of_twos(doubled.sum().item())
        return str(doubled.device)

    def is_gpu(self, device: str) -> bool:
        return device.startswith("cuda")

    def product(self, size: int, device: str) -> Placed:
        self._torch.manual_seed(1)
        left, right = (self._torch.randn(size, size).to(device) for _ in range(2))
        latest: list[Any] = []

        def run() -> float:
            latest[:] = [left @ right]
            return float(latest[0].sum())

        def result() -> tuple[list[float], str]:
            return sample_of(latest[0].flatten()), str(latest[0].device)

        return Placed(run, result)
