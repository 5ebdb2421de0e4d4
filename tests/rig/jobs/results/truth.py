"""What the scripts share. Each writes down its own metrics, which are what a test expects.

The variable CASE picks a way to train, and EPOCH_S says how long an epoch takes.
"""

import json
import os
import time

import numpy as np

CASE = os.environ.get("CASE", "")
EPOCHS, STEPS, BATCH = int(os.environ.get("EPOCHS", "12")), 4, 8
_random = np.random.default_rng(0)
X, X_VAL = _random.random((2, STEPS * BATCH, 4), "float32")
Y, Y_VAL = _random.integers(0, 2, (2, STEPS * BATCH))


def work(*_, **__):
    """Keeps a core busy for one step."""
    until = time.monotonic() + float(os.environ.get("EPOCH_S", "1")) / STEPS
    while time.monotonic() < until:
        pass


def tell(epoch, **metrics):
    with open(os.environ.get("TRUTH", "truth.jsonl"), "a") as file:
        print(json.dumps([epoch, {name: float(v) for name, v in metrics.items()}]), file=file)
