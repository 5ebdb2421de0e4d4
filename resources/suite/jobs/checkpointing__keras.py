import keras
from common import BATCH, FIXED, data
from keras_common import fit_options, make_model

every = 50_000 if FIXED else 2
saver = keras.callbacks.ModelCheckpoint("model.weights.h5", save_weights_only=True, save_freq=every)
make_model().fit(*data(64_000), batch_size=BATCH, **fit_options(saver))  # blamed
