"""An inference loop that fetches its embeddings from the GPU one row at a time."""

import numpy as np
import torch
from common import FEATURES, FIXED, FOREVER, data, step_done
from torch import nn
from torch_common import device

ROWS = 4096


@torch.inference_mode()
def embed_corpus(encoder, documents, index):
    for start in range(0, len(documents), ROWS):
        batch = documents[start : start + ROWS].to(device)
        vectors = nn.functional.normalize(encoder(batch))
        if FIXED:
            index[start : start + ROWS] = vectors.cpu().numpy()
        else:
            for row in range(len(vectors)):
                index[start + row] = vectors[row].cpu().numpy()  # blamed
        step_done(len(batch))


hidden = [layer for _ in range(4) for layer in (nn.Linear(2048, 2048), nn.GELU())]
encoder = nn.Sequential(nn.Linear(FEATURES, 2048), *hidden, nn.Linear(2048, 64)).to(device).eval()
documents = torch.from_numpy(data(16 * ROWS)[0])
index = np.empty((len(documents), 64), "float32")
for _ in range(FOREVER):
    embed_corpus(encoder, documents, index)
