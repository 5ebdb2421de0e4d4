import torch
from common import BATCH, CASE, EPOCHS, X, Y, validate, work
from fastai.basics import Callback, DataLoaders, Learner
from fastai.callback import progress, schedule  # noqa: F401


class Paced(Callback):
    def before_batch(self):
        if self.training:
            work()
        elif self.iter == 2:
            validate()


rows = list(zip(torch.tensor(X), torch.tensor(Y)))
loaders = DataLoaders.from_dsets(rows, rows[:40], bs=BATCH, num_workers=0)
learner = Learner(loaders, torch.nn.Linear(4, 1), torch.nn.MSELoss())
if CASE == "fine_tune":
    learner.fine_tune(EPOCHS - 1, cbs=Paced())
elif CASE == "frozen":
    learner.fine_tune(2, freeze_epochs=EPOCHS - 2, cbs=Paced())
elif CASE == "resumed":
    learner.fit_one_cycle(EPOCHS, start_epoch=1, cbs=Paced())
elif CASE == "lr_find":
    learner.add_cb(Paced()).lr_find(end_lr=1e-3, num_it=300, stop_div=False, show_plot=False)
elif CASE == "second call":
    learner.fit(2)
    learner.fit(EPOCHS, cbs=Paced())
else:
    learner.fit_one_cycle(EPOCHS, cbs=Paced())
