import torch
from fastai.basics import Callback, DataBlock, IndexSplitter, Learner, RegressionBlock, noop
from fastai.callback import progress, schedule  # noqa: F401
from faults import FAULT, announce


class Extra(Callback):
    def after_batch(self):
        announce()
        if FAULT == "callback":
            sum(range(1_000_000))  # blamed for callback
        elif FAULT == "saving":
            for name in ("latest", "best", "backup", "upload"):
                self.learn.save(name)  # blamed for saving


def features(item):
    if FAULT in ("items", "workers"):
        sum(range(200_000))  # blamed for items, workers
    return torch.ones(256)


rows = {"validation": 16, "short epochs": 16}.get(FAULT, 4000)
held_out = range(rows, rows + (400 if FAULT == "validation" else 0))
block = DataBlock(
    (noop, RegressionBlock), get_x=features, get_y=lambda _: 1.0, splitter=IndexSplitter(held_out)
)
workers = 2 if FAULT in ("workers", "short epochs") else 0
loaders = block.dataloaders(range(held_out.stop), bs=8, num_workers=workers)
loaders.valid.fake_l.num_workers = 0
width = 256 if FAULT else 2048
layers = [torch.nn.Linear(*sides) for sides in ((256, width), (width, width), (width, 1))]
learner = Learner(loaders, torch.nn.Sequential(*layers), cbs=Extra())
with learner.no_bar(), learner.no_logging():
    learner.fit_one_cycle(10_000)  # blamed for validation, short epochs
