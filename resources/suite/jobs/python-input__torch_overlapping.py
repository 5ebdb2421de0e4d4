"""The loop is nearly always at the slow line, but the GPU works for half of that time."""

import numpy as np
import torch
from common import BATCH, FIXED, FOREVER, data, repeats_for, slow_sine, step_done
from torch_common import Net, batch_on_device, device, train_step, with_optimizer

model, optimizer = with_optimizer(Net())
raw, y = data(BATCH)[0], batch_on_device()[1]
repeats = repeats_for(3, raw)
for step in range(FOREVER):
    x = np.sin(raw) if FIXED else slow_sine(raw, repeats)
    train_step(model, optimizer, torch.from_numpy(x).to(device), y)
    step_done()
