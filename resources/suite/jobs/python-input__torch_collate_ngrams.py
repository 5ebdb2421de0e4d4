"""The collate function, in a worker, counts the same reviews' trigrams in every epoch."""

import zlib

import numpy as np
import torch
from common import CLASSES, FEATURES, FIXED, FOREVER, random, step_done
from torch_common import Net, device


def featurize(text):
    ids = [zlib.crc32(text[i : i + 3].encode()) % FEATURES for i in range(len(text) - 2)]  # blamed
    return np.bincount(ids, minlength=FEATURES).astype("float32")


def collate(examples):
    texts, labels = zip(*examples, strict=True)
    rows = texts if FIXED else [featurize(text) for text in texts]
    return torch.from_numpy(np.stack(rows)), torch.tensor(labels)


def main():
    reviews = [random.integers(97, 123, 2400, "uint8").tobytes().decode() for _ in range(2048)]
    examples = [(featurize(text) if FIXED else text, n % CLASSES) for n, text in enumerate(reviews)]
    loader = torch.utils.data.DataLoader(
        examples, 64, shuffle=True, collate_fn=collate, num_workers=1, persistent_workers=True
    )
    model, criterion = Net().to(device), torch.nn.CrossEntropyLoss()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    for epoch in range(FOREVER):
        total = 0.0
        for counts, labels in loader:
            loss = criterion(model(counts.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            total += float(loss.detach())
            step_done(len(labels))
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
