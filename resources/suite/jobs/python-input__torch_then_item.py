"""The GPU is about 60 % busy, as in many real starved jobs."""

import numpy as np
import torch
from common import BATCH, FIXED, FOREVER, data, repeats_for, slow_sine, step_done
from torch_common import Net, batch_on_device, device, train_step, with_optimizer

model, optimizer = with_optimizer(Net())
raw, y = data(BATCH)[0], batch_on_device()[1]
repeats, total = repeats_for(0.6, raw), 0.0
for step in range(FOREVER):
    x = np.sin(raw) if FIXED else slow_sine(raw, repeats)
    loss, _ = train_step(model, optimizer, torch.from_numpy(x).to(device), y)
    total += loss.item()
    step_done()
