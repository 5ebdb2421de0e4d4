"""It counts hits with an `if` on one GPU value at a time."""

import torch
from common import BATCH, CLASSES, FEATURES, FIXED, FOREVER, step_done
from torch_common import Net, device


def count_hits(ranked, relevant):
    if FIXED:
        return (ranked == relevant[:, None]).sum()
    hits = 0
    for user in range(len(ranked)):
        for rank in range(ranked.shape[1]):
            hits += 1 if ranked[user, rank] == relevant[user] else 0  # blamed
    return hits


def main():
    model = Net().to(device)
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.01)
    hits = 0
    for step in range(1, FOREVER):
        users = torch.randn(BATCH, FEATURES, device=device)
        clicked = torch.randint(CLASSES, (BATCH,), device=device)
        scores = model(users)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores, clicked).backward()
        optimizer.step()
        hits += count_hits(scores.topk(8).indices, clicked)
        if step % 200 == 0:
            print(f"recall@8 {hits / (step * BATCH):.3f}")
        step_done()


if __name__ == "__main__":
    main()
