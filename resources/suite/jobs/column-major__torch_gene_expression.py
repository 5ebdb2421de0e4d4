"""The matrix comes as genes by cells, and is transposed to cells by genes."""

import numpy as np
import torch
from common import FIXED, FOREVER, random, step_done
from torch import nn
from torch_common import device

GENES, CELLS, BATCH_SIZE = 6000, 16_384, 512


def main():
    expression = random.random((GENES, CELLS), "float32").T
    if FIXED:
        expression = np.ascontiguousarray(expression)
    autoencoder = nn.Sequential(nn.Linear(GENES, 2048), nn.ReLU(), nn.Linear(2048, GENES))
    optimizer = torch.optim.Adam(autoencoder.to(device).parameters())
    for epoch in range(FOREVER):
        running = 0.0
        for cells in random.permutation(CELLS).reshape(-1, BATCH_SIZE):
            counts = expression[cells]  # blamed
            x = torch.from_numpy(counts).to(device)
            loss = nn.functional.mse_loss(autoencoder(x), x)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            running += loss.item()
            step_done(BATCH_SIZE)
        print(f"Epoch {epoch + 1}, reconstruction error {running:.4f}")


if __name__ == "__main__":
    main()
