"""Fills a card of 8 GB in one of three ways, for at most so many seconds.

    leak         keeps an output from every step
    uneven-leak  does the same on batches of uneven length, whose freed blocks PyTorch caches
    healthy      keeps nothing, but its batches are so long that this cache fills the card

Its last line says how full the card got, and how often PyTorch had to give its cache back.
"""

import json
import random
import sys
import time

import torch
from torch import nn

kind, seconds = sys.argv[1], float(sys.argv[2])
shortest, longest = {
    "leak": (8000, 8000),
    "uneven-leak": (4000, 20_000),
    "healthy": (20_000, 100_000),
}[kind]
torch.set_num_threads(1)
lengths = random.Random(0)
layers = [(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512)) for _ in range(3)]
model = nn.Sequential(*(layer for block in layers for layer in block)).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
outputs, fullest = [], 0.0
print("training", flush=True)
started = time.monotonic()
try:
    while time.monotonic() - started < seconds:
        length = int(shortest + (longest - shortest) * lengths.random() ** 3)
        output = model(torch.empty(length, 512, device="cuda"))
        loss = output.square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if kind != "healthy":
            outputs.append(output[:96].detach().clone())
        loss.item()
        free, total = torch.cuda.mem_get_info()
        fullest = max(fullest, 1 - free / total)
finally:
    flushes = torch.cuda.memory_stats()["num_alloc_retries"]
    print(json.dumps({"fullest": fullest, "flushes": flushes}), flush=True)
