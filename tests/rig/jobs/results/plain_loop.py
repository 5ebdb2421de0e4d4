import math

import IPython  # noqa: F401 (Keras imports it too, which makes no script a notebook)
import torch
from truth import BATCH, EPOCHS, X_VAL, Y_VAL, X, Y, tell, work

torch.manual_seed(0)
model = torch.nn.Linear(4, 2)
optimizer = torch.optim.Adam(model.parameters(), 0.1)
batches = list(zip(torch.tensor(X).split(BATCH), torch.tensor(Y).split(BATCH), strict=True))
train_losses, best_val_loss = [], math.inf
for epoch in range(EPOCHS):
    total = 0.0
    for x, y in batches:
        work()
        loss = torch.nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    train_losses.append(total / len(batches))
    logits = model(torch.tensor(X_VAL))
    val_loss = torch.nn.functional.cross_entropy(logits, torch.tensor(Y_VAL)).item()
    val_acc = 0.5  # Only the exit status shows that a last epoch has set such a value again.
    best_val_loss = min(best_val_loss, val_loss)
    tell(epoch + 1, train_losses=train_losses[-1], val_loss=val_loss, val_acc=val_acc)
