"""This module defines the live test's work for JAX."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from typing import Any

from .work import Framework, Placed, check_sum_of_twos, sample_of


class Jax(Framework):
    def load(self) -> str:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        platforms = os.environ.get("JAX_PLATFORMS")
        if platforms and "cpu" not in platforms.split(","):  # The CPU is needed for comparison.
            os.environ["JAX_PLATFORMS"] = f"{platforms},cpu"
        self._jax: Any = importlib.import_module("jax")
        self._numpy: Any = importlib.import_module("numpy")  # JAX depends on it.
        with contextlib.suppress(AttributeError):  # By default JAX opens every card.
            self._jax.config.update("jax_cuda_visible_devices", "0")
        return str(self._jax.__version__)

    def list_gpus(self) -> list[str]:
        try:
            self._listed = self._jax.devices("gpu")
        except RuntimeError as reason:
            print(f"RuntimeError: {reason}", file=sys.stderr)
            self._listed = []
        self.cpu = self._jax.devices("cpu")[0]
        return [str(gpu) for gpu in self._listed]

    def first_kernel(self) -> str:
        self.gpu = self._listed[0]
        doubled = self._jax.device_put(self._numpy.ones((8, 8), "float32"), self.gpu) * 2
        check_sum_of_twos(float(doubled.sum()))
        return _device_of(doubled)

    def is_gpu(self, device: str) -> bool:
        return device == str(self.gpu)

    def product(self, size: int, device: Any) -> Placed:
        jax = self._jax
        numbers = self._numpy.random.RandomState(1).randn(2, size, size).astype("float32")
        left, right = (jax.device_put(matrix, device) for matrix in numbers)
        latest: list[Any] = []

        def run() -> None:
            product = jax.numpy.matmul(left, right, precision=jax.lax.Precision.HIGHEST)
            latest[:] = [product.block_until_ready()]

        def result() -> tuple[list[float], str]:
            return sample_of(self._numpy.asarray(latest[0]).ravel()), _device_of(latest[0])

        return Placed(run, result)


def _device_of(array: Any) -> str:
    return str(next(iter(array.devices())) if hasattr(array, "devices") else array.device())
