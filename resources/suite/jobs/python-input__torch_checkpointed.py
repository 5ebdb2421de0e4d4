"""Gradient checkpointing runs Python on the autograd thread, which is not the training loop."""

import numpy as np
import torch
from common import BATCH, FIXED, FOREVER, data, repeats_for, slow_sine, step_done
from torch.utils.checkpoint import checkpoint
from torch_common import deep_net, device, with_optimizer

model, optimizer = with_optimizer(deep_net(512, depth=48))
raw = data(BATCH)[0]
repeats = repeats_for(15, raw)
for step in range(FOREVER):
    x = np.sin(raw) if FIXED else slow_sine(raw, repeats)
    x = torch.from_numpy(x).to(device)
    for layer in model:
        x = checkpoint(layer, x, use_reentrant=False)
    optimizer.zero_grad()
    x.square().mean().backward()
    optimizer.step()
    step_done()
