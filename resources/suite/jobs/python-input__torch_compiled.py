"""A compiled model runs Python on the autograd thread. This backend needs no compiler."""

import numpy as np
import torch
from common import BATCH, FIXED, FOREVER, data, repeats_for, slow_sine, step_done
from torch_common import batch_on_device, deep_net, device, train_step, with_optimizer

model, optimizer = with_optimizer(deep_net(512, depth=60))
model = torch.compile(model, backend="aot_eager")
raw, y = data(BATCH)[0], batch_on_device()[1]
repeats = repeats_for(4, raw)
for step in range(FOREVER):
    x = np.sin(raw) if FIXED else slow_sine(raw, repeats)
    train_step(model, optimizer, torch.from_numpy(x).to(device), y)
    step_done()
