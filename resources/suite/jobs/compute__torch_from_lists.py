"""The wait for the GPU lands in lines that look as if they made data."""

import torch
from common import BATCH, FOREVER, step_done
from torch_common import Net, batch_on_device, device, train_step, with_optimizer

model, optimizer = with_optimizer(Net())
table, _ = batch_on_device()


def next_batch():
    rows = table[list(range(BATCH))]
    return rows, torch.as_tensor([3] * BATCH, device=device)


for step in range(FOREVER):
    x, y = next_batch()
    train_step(model, optimizer, x, y)
    step_done()
