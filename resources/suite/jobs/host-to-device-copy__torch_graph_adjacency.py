"""A graph network that sends its unchanging adjacency matrix to the GPU in each forward pass."""

import torch
from common import CLASSES, FEATURES, FIXED, FOREVER, data, step_done
from torch import nn
from torch_common import device

NODES = 8000


class GCN(nn.Module):
    def __init__(self, adjacency):
        super().__init__()
        self.first, self.second = nn.Linear(FEATURES, 1024), nn.Linear(1024, CLASSES)
        if FIXED:
            self.register_buffer("adjacency", adjacency)
        else:
            self.adjacency = adjacency

    def forward(self, x):
        adjacency = self.adjacency.to(x.device)  # blamed
        return adjacency @ self.second((adjacency @ self.first(x)).relu())


x, y = (torch.from_numpy(part).to(device) for part in data(NODES))
model = GCN(torch.eye(NODES)).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
for epoch in range(FOREVER):
    optimizer.zero_grad()
    logits = model(x)
    loss = nn.functional.cross_entropy(logits, y)
    loss.backward()
    optimizer.step()
    accuracy = (logits.argmax(1) == y).float().mean().item()
    if epoch % 100 == 0:
        print(f"Epoch {epoch:04d} | loss {loss.item():.4f} | accuracy {accuracy:.4f}")
    step_done(NODES)
