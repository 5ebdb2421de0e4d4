"""A callback rewrites the whole history of a resumed run after each batch."""

import json
from pathlib import Path

import keras
from common import BATCH, FIXED, data, random
from keras_common import fit_options, make_model


class LossHistory(keras.callbacks.Callback):
    def __init__(self, earlier):
        super().__init__()
        self.records = earlier

    def write(self):
        Path("history.json").write_text(json.dumps(self.records, indent=2))  # blamed

    def on_train_batch_end(self, batch, logs=None):
        self.records.append({"batch": batch, "loss": float(logs["loss"])})
        self.learning_rate = float(self.model.optimizer.learning_rate)
        if not FIXED:
            self.write()

    def on_epoch_end(self, epoch, logs=None):
        self.write()


earlier = [{"batch": batch, "loss": random.random()} for batch in range(6000)]
x_train, y_train = data(64_000)
model = make_model()
model.fit(x_train, y_train, batch_size=BATCH, **fit_options(LossHistory(earlier)))
