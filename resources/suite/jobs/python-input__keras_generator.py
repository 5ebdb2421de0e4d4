"""The generator takes twice as long as a step, so the GPU is about half busy."""

import numpy as np
from common import BATCH, FIXED, data, repeats_for, slow_sine
from keras_common import fit_options, make_model

x, y = data(BATCH)
repeats = repeats_for(1.8, x)


def batches():
    while True:
        yield np.sin(x) if FIXED else slow_sine(x, repeats), y


make_model().fit(batches(), steps_per_epoch=5000, **fit_options())
