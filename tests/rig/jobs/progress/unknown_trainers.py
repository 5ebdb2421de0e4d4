"""These trainers have no file in gpumon. Each holds in its third epoch, and as it validates."""

import itertools
import sys

import torch
from holds import hold
from torch.utils.data import DataLoader, TensorDataset

EPOCHS, STEPS, BATCH = 6, 50, 8
X = torch.rand(STEPS * BATCH, 4)
Y = X[:, :1]
TRAINING, HELD_OUT = (DataLoader(TensorDataset(X[:n], Y[:n]), BATCH) for n in (None, 40))


class Model(torch.nn.Linear):
    def __init__(self, name="", **truth):
        super().__init__(4, 1)
        self.name, self.truth, self.steps, self.has_validated = name, truth, 0, False

    def forward(self, x):
        place = {"epoch": 2, "epochs": EPOCHS, "rounds": 1, **self.truth}
        step = 21 if self.name == "ignite" else 20  # It counts a step as that begins.
        if self.training and self.steps == 2 * STEPS + 20:
            hold(self.name, step=step, steps=STEPS, batch_size=BATCH, **place)
        if not self.training and self.steps == 3 * STEPS and not self.has_validated:
            hold(f"{self.name} validates", step=None, is_between_steps=True, **place)
            self.has_validated = True
        self.steps += self.training
        return super().forward(x)


def ignite():
    from ignite.engine import Events, create_supervised_evaluator, create_supervised_trainer

    model = Model("ignite")
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    engine = create_supervised_trainer(model, optimizer, torch.nn.MSELoss())
    evaluator = create_supervised_evaluator(model)
    engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: evaluator.run(HELD_OUT))
    engine.run(TRAINING, max_epochs=EPOCHS)


def skorch():
    from skorch import NeuralNetRegressor
    from skorch.helper import predefined_split

    options = {"max_epochs": EPOCHS, "batch_size": BATCH, "verbose": 0}
    split = predefined_split(HELD_OUT.dataset)
    NeuralNetRegressor(Model("skorch"), train_split=split, **options).fit(X, Y)


def skorch_in_a_search():
    from sklearn.model_selection import GridSearchCV
    from skorch import NeuralNetRegressor

    model = Model("a grid search", rounds=None)
    net = NeuralNetRegressor(
        model, max_epochs=EPOCHS, batch_size=BATCH, train_split=None, verbose=0
    )
    rows = list(range(len(X)))
    search = GridSearchCV(net, {"lr": [0.1, 0.01]}, cv=[(rows, rows)], refit=False)
    search.fit(X.numpy(), Y.numpy())


def skorch_in_folds():
    from sklearn.model_selection import KFold
    from skorch import NeuralNetRegressor

    numbers = itertools.count()
    for _, _ in KFold(3).split(X):
        number = next(numbers)
        hold(f"before fold {number}", round=number, rounds=3, is_between_steps=True)
        model = Model(f"fold {number}", round=number, rounds=3)
        options = {"max_epochs": EPOCHS, "batch_size": BATCH, "verbose": 0}
        NeuralNetRegressor(model, train_split=None, **options).fit(X, Y)


globals()[sys.argv[1]]()
