"""Trains until the file `order-JOB` says how it is to end. Its loss is 1 / (1 + epoch)."""

import os
import sys
import time
from pathlib import Path

import jaxlib.xla_client  # noqa: F401

job = os.environ["SLURM_JOB_ID"]
if "SLURM_ARRAY_JOB_ID" in os.environ:
    job = "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format(**os.environ)
order, kept, history = Path(f"order-{job}"), [], {"val_loss": []}


def load_batch():
    return sum(range(300_000))  # blamed


def train_step(batch):
    time.sleep(0.02)
    return 0.5


Path(f"pid-{job}-{os.environ['SLURM_PROCID']}").write_text(str(os.getpid()))
for epoch in range(100_000):
    for step in range(30):
        loss = train_step([load_batch(), step])
    history["val_loss"].append(1 / (1 + epoch))
    how = order.read_text() if order.exists() else ""
    if how == "finish":
        sys.exit()
    if how == "crash":
        print({}["accuracy"])
    while how == "leak":
        kept.append(os.urandom(1024) * 65536)
