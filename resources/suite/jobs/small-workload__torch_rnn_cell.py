import torch
from common import BATCH, FEATURES, FIXED, FOREVER, step_done
from torch import nn
from torch_common import device, with_optimizer


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.layer = nn.GRUCell(FEATURES, 256), nn.GRU(FEATURES, 256)

    def forward(self, words):
        if FIXED:
            return self.layer(words)[1]
        state = None
        for word in words:
            state = self.cell(word, state)  # blamed
        return state


model, optimizer = with_optimizer(Reader())
words = torch.randn(200, BATCH, FEATURES, device=device)
for step in range(FOREVER):
    optimizer.zero_grad()
    loss = model(words).square().mean()
    loss.backward()
    optimizer.step()
    step_done()
