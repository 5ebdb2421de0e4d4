import keras
from common import FIXED, ON_CPU, random
from keras import layers
from keras_common import fit_options

size = (128 if ON_CPU else 1024) if FIXED else 32
model = keras.Sequential(
    [
        keras.Input((None,), dtype="int32"),
        layers.Embedding(20_000, 128),
        layers.Bidirectional(layers.LSTM(64, return_sequences=True)),
        layers.Bidirectional(layers.LSTM(64)),
        layers.Dense(1, "sigmoid"),
    ]
)
model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
reviews, labels = random.integers(0, 20_000, (102_400, 200)), random.integers(0, 2, 102_400)
model.fit(reviews, labels, batch_size=size, **fit_options(samples=size))  # blamed
