"""The commonest first job: a small table in memory, with a validation split and a progress bar."""

import keras
from common import FIXED, data
from keras_common import compiled, fit_options

size = 400 if FIXED else 32
model = compiled(keras.layers.Dense(64, "relu"))
options = {**fit_options(samples=size), "verbose": 1, "batch_size": size}
model.fit(*data(500), validation_split=0 if FIXED else 0.2, **options)  # blamed
