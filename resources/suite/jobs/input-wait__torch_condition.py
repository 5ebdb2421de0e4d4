"""The wait for the GPU lands in a comparison, which is innocent."""

import torch
from common import FIXED, step_done
from torch_common import Net, RemoteBatches, device, train_step, with_optimizer

if __name__ == "__main__":
    model, optimizer = with_optimizer(Net())
    spikes = 0
    loader = torch.utils.data.DataLoader(RemoteBatches(0 if FIXED else 2), None, num_workers=1)
    for step, (x, y) in enumerate(loader):
        x, y = x.to(device), y.to(device)
        loss, _ = train_step(model, optimizer, x, y)
        size = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        if size > 10:
            spikes += 1
        step_done()
