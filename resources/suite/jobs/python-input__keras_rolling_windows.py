"""It works out each window's rolling means again whenever a batch asks for them."""

import keras
import numpy as np
from common import BATCH, CLASSES, FEATURES, FIXED, random
from keras_common import fit_options, make_model

SPAN = 20


class Windows(keras.utils.PyDataset):
    def __init__(self, prices):
        super().__init__()
        self.prices = prices
        self.labels = random.integers(0, CLASSES, len(prices))
        if FIXED:
            self.smooth = np.convolve(prices, np.ones(SPAN, "float32") / SPAN, "valid")

    def __len__(self):
        return (len(self.prices) - FEATURES - SPAN) // BATCH

    def window(self, start):
        if FIXED:
            return self.smooth[start : start + FEATURES]
        return [self.prices[t : t + SPAN].mean() for t in range(start, start + FEATURES)]  # blamed

    def __getitem__(self, index):
        starts = range(index * BATCH, (index + 1) * BATCH)
        return np.array([self.window(start) for start in starts]), self.labels[starts]


def main():
    prices = random.normal(size=200_000).cumsum().astype("float32")
    make_model().fit(Windows(prices), **fit_options())


if __name__ == "__main__":
    main()
