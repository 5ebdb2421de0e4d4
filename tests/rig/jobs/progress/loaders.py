"""This walks one loader after another with no counter, and holds in a third batch and a last."""

import contextlib
import io
import sys

import data_sets as own
import numpy as np
import torch
from holds import hold
from torch.utils import data
from torch.utils.data import DataLoader

X = torch.zeros(45, 3)
ROWS = data.TensorDataset(X, X)


class Here(data.Dataset):
    items = list(range(45))  # noqa: RUF012

    def __getitem__(self, index):
        return 0

    def __len__(self):
        return len(self.items)


def with_pytorch():
    sets = {
        "a class in this file": Here(),
        "a docstring, in another file": own.Rows([0] * 45),
        "a tensor": own.Rows(X),
        "an array": own.Rows(np.zeros((45, 2))),
        "TensorDataset": ROWS,
        "random_split": data.random_split(ROWS, [30, 15])[0],
        "a Subset by a tensor": data.Subset(ROWS, torch.arange(20)),
        "ConcatDataset": ROWS + ROWS,
        "ChainDataset": own.SizedStream() + own.SizedStream(),
        "inherited": own.Inherited(range(45)),
        "super": own.Repeated([0] * 15),
        "an attribute": own.Counted(45),
        "a shape": own.Shaped(X),
        "a sum": own.Keyed({1: X, 2: [0] * 9}),
        "a stream with a length": own.SizedStream(),
        "a stream": own.Stream(),
    }
    yield from ((name, DataLoader(rows, 4)) for name, rows in sets.items())
    samplers = {
        "DistributedSampler": data.DistributedSampler(ROWS, num_replicas=2, rank=1),
        "WeightedRandomSampler": data.WeightedRandomSampler([1.0] * 45, 70),
        "SubsetRandomSampler": data.SubsetRandomSampler(np.arange(21)),
        "RandomSampler": data.RandomSampler(ROWS, replacement=True, num_samples=33),
    }
    yield from ((name, DataLoader(ROWS, 4, sampler=each)) for name, each in samplers.items())
    yield "batch_sampler", DataLoader(ROWS, batch_sampler=own.Buckets(45, 4))
    yield "drop_last", DataLoader(ROWS, 4, shuffle=True, drop_last=True)
    yield "workers", DataLoader(ROWS, 4, shuffle=True, num_workers=1, persistent_workers=True)
    yield "native, in order", DataLoader(own.Native(44), 4)
    yield "native, shuffled", DataLoader(own.Native(44), 4, shuffle=True)


def with_pandas():
    import pandas

    table = pandas.DataFrame({"a": range(90), "b": "text"})
    yield "a DataFrame", DataLoader(own.Rows(table), 4, shuffle=True)
    yield "a part of a DataFrame", DataLoader(own.Shaped(table.sample(46)), 4, shuffle=True)
    yield "a Series", DataLoader(own.Rows(table["a"][:45]), 4, shuffle=True)


def with_accelerate():
    from accelerate import Accelerator
    from accelerate.data_loader import prepare_data_loader

    yield "prepared", Accelerator(cpu=True).prepare(DataLoader(ROWS, 4, shuffle=True))
    yield "sharded", prepare_data_loader(DataLoader(ROWS, 4), num_processes=2, process_index=1)


def with_torchvision():
    from torchvision import datasets, transforms

    images = {
        datasets.CIFAR10: np.zeros((45, 32, 32, 3), "uint8"),
        datasets.MNIST: torch.zeros(45, 28, 28, dtype=torch.uint8),
    }
    for kind, pixels in images.items():
        rows = kind.__new__(kind)  # Its constructor would download the images.
        rows.data, rows.targets = pixels, [0] * 45
        rows.transform, rows.target_transform = transforms.ToTensor(), None
        yield kind.__name__, DataLoader(rows, 4, shuffle=True)


def with_h5py():
    import h5py

    rows = h5py.File(io.BytesIO(), "w").create_dataset("x", data=np.zeros((44, 2)))
    yield "HDF5", DataLoader(rows, 4, shuffle=True)


def with_datasets():
    import pyarrow
    from datasets import Dataset

    rows = Dataset(pyarrow.table({"x": range(45)}), fingerprint="rows").with_format("torch")
    yield "a Hugging Face data set", DataLoader(rows, 4, shuffle=True)
    yield "a part of one", DataLoader(rows.shuffle().select(range(21)), 4, shuffle=True)


def train(name, loader):
    length = None
    with contextlib.suppress(TypeError):
        length = len(loader)
    for _ in range(1):
        steps = []
        for batch in loader:
            train_step(name, batch, steps, length)


def train_step(name, batch, steps, length):
    if len(steps) + 1 in (3, length):
        hold(f"{name}, step {len(steps)}", step=len(steps), steps=length, batch_size=4)
    steps.append(batch)


if __name__ == "__main__":
    for name, loader in [pair for each in sys.argv[1:] for pair in globals()[f"with_{each}"]()]:
        train(name, loader)
