"""These trainings give gpumon no step counter that it knows."""

import torch
from common import BATCH, CASE, EPOCHS, X, Y, validate, work
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler


class Model(torch.nn.Linear):
    def forward(self, x):
        work()
        return super().forward(x)


model, rows = Model(4, 1), TensorDataset(torch.tensor(X), torch.tensor(Y))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
loader = DataLoader(rows, BATCH, shuffle=True)
if CASE == "sampler and workers":
    sampler = WeightedRandomSampler([1.0] * len(X), len(X))
    loader = DataLoader(rows, BATCH, sampler=sampler, num_workers=1)
elif CASE == "accelerate":
    from accelerate import Accelerator

    loader = Accelerator(cpu=True).prepare(loader)

if CASE == "ignite":
    from ignite.engine import Events, create_supervised_trainer

    engine = create_supervised_trainer(model, optimizer, torch.nn.MSELoss())
    engine.add_event_handler(Events.EPOCH_COMPLETED, validate)
    engine.run(loader, max_epochs=EPOCHS)
elif CASE == "skorch":
    import skorch

    class Validation(skorch.callbacks.Callback):
        on_epoch_end = validate

    options = {"max_epochs": EPOCHS, "batch_size": BATCH, "train_split": None, "verbose": 0}
    skorch.NeuralNetRegressor(model, callbacks=[Validation()], **options).fit(X, Y)
else:
    for _ in range(EPOCHS):
        for x, y in loader:
            ((model(x) - y) ** 2).mean().backward()
            optimizer.step()
        validate()
