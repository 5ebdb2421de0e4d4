"""A pinned copy returns at once, so the wait for it lands on another line."""

import torch
from common import BATCH, FEATURES, FIXED, FOREVER, ON_CPU, step_done
from torch_common import Net, batch_on_device, device, train_step, with_optimizer

model, optimizer = with_optimizer(Net())
_, y = batch_on_device()
volumes = torch.ones(BATCH, 2**20 if ON_CPU else 2**22, pin_memory=not ON_CPU)
volumes = volumes.to(device) if FIXED else volumes
total = 0.0
for step in range(FOREVER):
    on_card = volumes.to(device, non_blocking=True, copy=not FIXED)  # blamed
    loss, _ = train_step(model, optimizer, on_card[:, :FEATURES], y)
    total += loss.item()
    step_done()
