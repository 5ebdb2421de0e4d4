"""It integrates a tiny network through forty time steps, for only four trajectories at once."""

import torch
from common import FIXED, FOREVER, step_done
from torch import nn
from torch_common import device

TRAJECTORIES = 4096 if FIXED else 4
field = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 2)).to(device)
optimizer = torch.optim.Adam(field.parameters(), lr=1e-3)


def integrate(state, steps=40, dt=0.025):
    for _ in range(steps):
        state = state + dt * field(state)  # blamed
    return state


for iteration in range(FOREVER):
    start = torch.randn(TRAJECTORIES, 2, device=device)
    loss = (integrate(start) - start.flip(1)).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()  # blamed
    optimizer.step()
    if iteration % 50 == 0:
        print(f"Iter {iteration:05d} | loss {loss.item():.6f}")
    step_done(TRAJECTORIES)
