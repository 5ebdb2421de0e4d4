import numpy as np
import torch
from truth import BATCH, EPOCHS, X_VAL, Y_VAL, X, Y, tell, work


def train(model, batches):
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    results = {"train_loss": [], "val_loss": []}
    for epoch in range(EPOCHS):
        losses = []
        for x, y in batches:
            work()
            loss = torch.nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        held_out = torch.nn.functional.cross_entropy(
            model(torch.tensor(X_VAL)), torch.tensor(Y_VAL)
        )
        results["train_loss"].append(np.mean(losses))
        results["val_loss"].append(held_out.detach().numpy())
        tell(epoch + 1, **{name: float(each[-1]) for name, each in results.items()})
        if epoch == EPOCHS - 2:  # An end that comes early cannot be waited for.
            break
    return results


torch.manual_seed(0)
data = list(zip(torch.tensor(X).split(BATCH), torch.tensor(Y).split(BATCH), strict=True))
history = train(torch.nn.Linear(4, 2), data)
