import keras
from common import (
    BATCH,
    CLASSES,
    FEATURES,
    FOREVER,
    WIDTH,
    flops_of_a_step,
    positions_for,
    step_done,
)


def compiled(*layers):
    model = keras.Sequential([keras.Input((FEATURES,)), *layers, keras.layers.Dense(CLASSES)])
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def make_model():
    name = f"keras-{keras.backend.backend()}"
    flops = flops_of_a_step(name, keras.ops.ones, keras.ops.matmul, float)
    return compiled(
        keras.layers.Dense(WIDTH),
        keras.layers.RepeatVector(positions_for(flops)),
        keras.layers.GaussianNoise(0.1),  # Or XLA could work each position out only once.
        keras.layers.Dense(WIDTH, "relu"),
        keras.layers.Dense(WIDTH, "relu"),
        keras.layers.GlobalAveragePooling1D(),
    )


class Progress(keras.callbacks.Callback):
    def __init__(self, samples):
        super().__init__()
        self.samples = samples

    # A callback at a step's end would make Keras wait for each step, which it otherwise does not.
    def on_train_batch_begin(self, batch, logs=None):
        step_done(self.samples)


def fit_options(*callbacks, samples=BATCH):
    return {"epochs": FOREVER, "verbose": 0, "callbacks": [Progress(samples), *callbacks]}
