import time

import torch
from common import (
    BATCH,
    CLASSES,
    FEATURES,
    FOREVER,
    ON_CPU,
    STEP_S,
    WIDTH,
    data,
    flops_of_a_step,
    positions_for,
)
from torch import nn

device = torch.device("cpu" if ON_CPU else "cuda")


def step_flops():
    def ones(shape):
        return torch.ones(shape, device=device)

    return flops_of_a_step("pytorch", ones, torch.matmul, float)


class Net(nn.Module):
    def __init__(self, positions=None):
        super().__init__()
        positions = positions or positions_for(step_flops())
        self.positions = nn.Parameter(torch.randn(positions, WIDTH))
        self.embed, self.head = nn.Linear(FEATURES, WIDTH), nn.Linear(WIDTH, CLASSES)
        self.body = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))

    def forward(self, x):
        return self.head(self.body(self.embed(x)[:, None] + self.positions).mean(1))


def deep_net(width, depth=30):
    """Many small operations, so that what each one costs Python matters."""
    hidden = [layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.Tanh())]
    return nn.Sequential(nn.Linear(FEATURES, width), *hidden, nn.Linear(width, CLASSES))


def with_optimizer(model, where=device):
    return model.to(where), torch.optim.SGD(model.parameters(), 1e-4)


def batch_on_device(rows=BATCH):
    return [torch.from_numpy(part).to(device) for part in data(rows)]


class RemoteBatches(torch.utils.data.Dataset):
    """Each batch comes from storage that takes as long as so many healthy steps."""

    def __init__(self, steps):
        self.wait_s, self.batch = steps * STEP_S, data(BATCH)

    def __len__(self):
        return FOREVER

    def __getitem__(self, index):
        time.sleep(self.wait_s)  # blamed
        return self.batch


def train_step(model, optimizer, x, y):
    optimizer.zero_grad()
    outputs = model(x)
    loss = nn.functional.cross_entropy(outputs, y)
    loss.backward()
    optimizer.step()
    return loss, outputs
