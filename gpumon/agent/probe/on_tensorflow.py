"""This module defines the live test's work for TensorFlow 1.15 and later."""

from __future__ import annotations

import importlib
import inspect
import os
from typing import Any, Callable

from .work import Framework, Placed, Work, check_sum_of_twos, matrix_product, sample_of

_FIT_STEPS = 10


class TensorFlow(Framework):
    cpu = "/device:CPU:0"

    def load(self) -> str:
        os.environ.update(
            TF_FORCE_GPU_ALLOW_GROWTH="true",
            TF_CPP_MIN_LOG_LEVEL="0",
            TF_CPP_VMODULE="dso_loader=3",  # Newer releases name a missing library only then.
            KERAS_BACKEND="tensorflow",
        )
        self._tf: Any = importlib.import_module("tensorflow")
        return str(self._tf.__version__)

    def list_gpus(self) -> list[str]:
        tf, config = self._tf, self._tf.config.experimental
        if tf.__version__.startswith("1."):
            tf.compat.v1.enable_eager_execution()
        if hasattr(config, "enable_tensor_float_32_execution"):
            config.enable_tensor_float_32_execution(False)
        self._listed = config.list_physical_devices("GPU")
        return [gpu.name for gpu in self._listed]

    def first_kernel(self) -> str:
        tf, config = self._tf, self._tf.config.experimental
        config.set_visible_devices(self._listed[:1], "GPU")  # By default it opens every card.
        opened = config.list_logical_devices("GPU")
        if not opened:
            raise RuntimeError("TensorFlow listed the GPU, and then dropped it on opening it")
        self.gpu = opened[0].name
        with tf.device(self.gpu):
            doubled = tf.ones([8, 8]) * 2.0
            check_sum_of_twos(float(tf.reduce_sum(doubled)))
        return str(doubled.device)

    def is_gpu(self, device: str) -> bool:
        return device.endswith(self.gpu)

    def work(self, stage: str) -> Work:
        return {
            "matmul": matrix_product(self.product),
            "convolution": Work((2, 8, 32, 128, 512), 4, "batch {}", self._convolution),
            "lstm": Work((4, 16, 64, 256, 1024), 4, "batch {}", self._lstm),
            "fit": Work((8, 64, 512, 4096), 8, "batch {}", self._fit),
        }[stage]

    def product(self, size: int, device: str) -> Placed:
        left, right = (self._data([size, size], device, seed) for seed in (1, 2))
        return self._placed(lambda: self._tf.matmul(left, right), device)

    def _convolution(self, batch: int, device: str) -> Placed:
        images = self._data([batch, 32, 32, 32], device, 1)
        filters = self._data([3, 3, 32, 64], device, 2)
        return self._placed(lambda: self._tf.nn.conv2d(images, filters, [1] * 4, "SAME"), device)

    def _lstm(self, batch: int, device: str) -> Placed:
        tf = self._tf
        sequences = self._data([batch, 50, 32], device, 1)
        # Keras 3 takes cuDNN's kernel whenever there is a GPU, and the work would move there.
        options = self._disabled_on_cpu("use_cudnn", tf.keras.layers.LSTM.__init__, device)
        with tf.device(device):
            layer = tf.keras.layers.LSTM(128, **options)
            layer.build((None, 50, 32))
            self._set_weights(layer)
        traced = tf.function(lambda inputs: layer(inputs), autograph=False)
        return self._placed(lambda: traced(sequences), device)

    def _fit(self, batch: int, device: str) -> Placed:
        tf, layers = self._tf, self._tf.keras.layers
        inputs = self._data([batch * _FIT_STEPS, 256], self.cpu, 1).numpy()
        targets = self._data([batch * _FIT_STEPS, 8], self.cpu, 2).numpy()
        with tf.device(device):
            hidden = [layers.Dense(768, activation="tanh") for _ in range(2)]
            model = tf.keras.Sequential([tf.keras.Input((256,)), *hidden, layers.Dense(8)])
            self._set_weights(model)
            model.compile(
                "adam", "mse", **self._disabled_on_cpu("jit_compile", model.compile, device)
            )
        losses: list[float] = []

        def run() -> None:
            with tf.device(device):
                done = model.fit(inputs, targets, batch_size=batch, shuffle=False, verbose=0)
            losses[:] = map(float, done.history["loss"])

        return Placed(run, lambda: (losses[:], model.weights[0].handle.device), _FIT_STEPS)

    def _disabled_on_cpu(self, option: str, function: Any, device: str) -> dict[str, bool]:
        known = option in inspect.signature(function).parameters
        return {option: False} if known and device == self.cpu else {}

    def _set_weights(self, layer: Any) -> None:
        shapes = [list(weights.shape) for weights in layer.get_weights()]
        layer.set_weights([self._data(s, self.cpu, n).numpy() / 25 for n, s in enumerate(shapes)])

    def _data(self, shape: list[int], device: str, seed: int) -> Any:
        """Return random numbers, drawn on the CPU so that both devices get the same ones."""
        tf = self._tf
        with tf.device(self.cpu):
            numbers = tf.random.stateless_normal(shape, [seed, 7])
        with tf.device(device):
            return tf.identity(numbers)

    def _placed(self, compute: Callable[[], Any], device: str) -> Placed:
        tf = self._tf
        latest: list[Any] = []

        def run() -> float:
            with tf.device(device):
                latest[:] = [compute()]
                return float(tf.reduce_sum(latest[0]))

        def result() -> tuple[list[float], str]:
            return sample_of(latest[0].numpy().ravel()), latest[0].device

        return Placed(run, result)
