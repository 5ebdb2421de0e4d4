"""It copies each shard from a bucket in every epoch. A child process stands in for the copier."""

import subprocess
from pathlib import Path

import keras
import numpy as np
from common import BATCH, FIXED, FOREVER, data, step_done
from tensorflow_common import train_step

np.savez("bucket.npz", *data(4 * BATCH))
downloaded = set()


def load_shard(number):
    local = Path(f"shard-{number}.npz")
    if not (FIXED and local in downloaded):
        subprocess.run(["sh", "-c", f"sleep 0.06; cp bucket.npz {local}"], check=True)  # blamed
        downloaded.add(local)
    with np.load(local) as shard:
        return shard["arr_0"], shard["arr_1"]


def batches():
    for number in range(8):
        x, y = load_shard(number)
        yield from zip(np.split(x, 4), np.split(y, 4), strict=True)


mean_loss = keras.metrics.Mean()
for epoch in range(FOREVER):
    mean_loss.reset_state()
    for x, y in batches():
        mean_loss.update_state(train_step(x, y).numpy())
        step_done()
    print(f"Epoch {epoch}: {float(mean_loss.result()):.4f}")
