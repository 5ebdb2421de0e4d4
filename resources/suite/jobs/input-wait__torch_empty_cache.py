"""The wait for the GPU lands in `empty_cache`, which is innocent."""

import torch
from common import FIXED, step_done
from torch_common import Net, RemoteBatches, device, train_step, with_optimizer

if __name__ == "__main__":
    model, optimizer = with_optimizer(Net())
    loader = torch.utils.data.DataLoader(RemoteBatches(0 if FIXED else 2), None, num_workers=1)
    for step, (x, y) in enumerate(loader):
        x, y = x.to(device), y.to(device)
        loss, _ = train_step(model, optimizer, x, y)
        torch.cuda.empty_cache()
        step_done()
