"""It rests between epochs, as a job does that uploads its checkpoint. It is never idle."""

import time

import torch
from common import FOREVER, STEP_S, step_done
from torch_common import Net, RemoteBatches, device, train_step, with_optimizer

model, optimizer = with_optimizer(Net())
batches = torch.utils.data.Subset(RemoteBatches(0), range(round(110 / STEP_S)))
for epoch in range(FOREVER):
    for x, y in torch.utils.data.DataLoader(batches, None):
        x, y = x.to(device), y.to(device)
        train_step(model, optimizer, x, y)
        step_done()
    time.sleep(25)
