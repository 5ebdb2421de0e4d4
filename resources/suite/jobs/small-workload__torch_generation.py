"""It generates for one prompt at a time. The twin takes many at once."""

import torch
from common import FIXED, FOREVER, ON_CPU, step_done
from torch import nn
from torch_common import device

layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True, norm_first=True)
model = nn.Sequential(nn.Embedding(5000, 256), *[layer] * 6, nn.Linear(256, 5000)).to(device)
count = (4 if ON_CPU else 256) if FIXED else 1
prompts = torch.randint(5000, (count, 16), device=device)
with torch.no_grad():
    for number in range(FOREVER):
        tokens = prompts
        for _ in range(20):
            scores = model(tokens)  # blamed
            tokens = torch.cat([tokens, scores[:, -1:].argmax(-1)], 1)
        answers = tokens.tolist()
        step_done(count)
