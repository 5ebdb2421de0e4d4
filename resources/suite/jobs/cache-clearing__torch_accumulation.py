"""Mixed precision and gradient accumulation, with a clean-up left from an out-of-memory error."""

import gc

import torch
from common import BATCH, FIXED, FOREVER, data, step_done
from torch_common import Net, device

ACCUMULATION_STEPS = 8


def free_memory():
    gc.collect()  # blamed


def train_fn(model, batches, optimizer, scaler):
    total = 0.0
    for step, (x, y) in enumerate(batches, 1):
        with torch.autocast(device.type, dtype=torch.float16):
            loss = torch.nn.functional.cross_entropy(model(x.to(device)), y.to(device))
        scaler.scale(loss / ACCUMULATION_STEPS).backward()
        total += loss.item()
        if step % ACCUMULATION_STEPS == 0:
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            if not FIXED:
                free_memory()
        step_done()
    return total / len(batches)


features, labels = map(torch.from_numpy, data(16_384))
batches = list(zip(features.split(BATCH), labels.split(BATCH), strict=True))
model = Net().to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5)
scaler = torch.amp.GradScaler(device.type)
for epoch in range(FOREVER):
    print(epoch, train_fn(model, batches, optimizer, scaler))
