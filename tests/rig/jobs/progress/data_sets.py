"""These data sets are in another file than the loop, and each finds its length in its own way."""

import math

import torch
from torch.utils.data import Dataset, IterableDataset, Sampler

REPEATS = 3


class Rows(Dataset):
    def __init__(self, rows):
        self.rows = rows

    def __getitem__(self, index):
        return 0

    def __len__(self):
        """Return the number of rows."""
        return len(self.rows)


class Inherited(Rows):
    pass


class Repeated(Rows):
    def __len__(self):
        once = super().__len__()
        return once * REPEATS if self.rows else 0


class Counted(Rows):
    def __len__(self):
        return self.rows


class Shaped(Rows):
    def __len__(self):
        return self.rows.shape[0] - 1


class Keyed(Rows):
    def __len__(self):
        return sum(len(part) for part in self.rows.values())


class Native(Rows):
    def __len__(self):
        return int(torch.tensor(self.rows).item())


class Stream(IterableDataset):
    def __iter__(self):
        return iter(range(45))


class SizedStream(Stream):
    def __len__(self):
        return 45


class Buckets(Sampler):
    def __init__(self, rows, batch_size):
        self.rows, self.batch_size = rows, batch_size

    def __iter__(self):
        return ([0] * self.batch_size for _ in range(len(self)))

    def __len__(self):
        return math.ceil(self.rows / self.batch_size)
