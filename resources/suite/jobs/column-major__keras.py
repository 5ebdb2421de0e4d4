import numpy as np
from common import BATCH, FEATURES, FIXED, data, random
from keras_common import fit_options, make_model

table, labels = data(20_000, 4096)
table = table if FIXED else np.asfortranarray(table)


def batches():
    while True:
        rows = random.integers(0, len(table), 20 * BATCH)
        candidates = table[rows]  # blamed
        yield candidates[:BATCH, :FEATURES], labels[rows[:BATCH]]


make_model().fit(batches(), steps_per_epoch=5000, **fit_options())
