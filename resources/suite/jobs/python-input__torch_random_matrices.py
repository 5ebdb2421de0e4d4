import numpy as np
import torch
from common import FIXED, FOREVER, step_done
from torch_common import device

for step in range(FOREVER):
    if FIXED:
        a = torch.randn(1000, 1000, dtype=torch.float64, device=device)
    else:
        a = torch.tensor(np.random.randn(1000, 1000)).to(device)  # blamed
    product = torch.matmul(a, a)
    corner = product[465][266].item()
    step_done(1)
