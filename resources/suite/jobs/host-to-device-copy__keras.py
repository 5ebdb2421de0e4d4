"""It sends images as float64. The twin sends bytes, which become floats on the GPU."""

import keras
import numpy as np
import tensorflow as tf
from common import CLASSES, FIXED, ON_CPU
from keras import layers
from keras_common import fit_options

size = 8 if ON_CPU else 128
images = np.zeros((size, 224, 224, 3), "uint8" if FIXED else "float64")
dataset = tf.data.Dataset.from_tensors((images, np.zeros(size, "int64"))).repeat(5000).prefetch(2)
model = keras.Sequential(
    [
        keras.Input(images.shape[1:], dtype=images.dtype.name),
        layers.Rescaling(1 / 255),
        layers.Conv2D(32, 7, 4),
        layers.Conv2D(256, 3),
        layers.Conv2D(64, 3),
        layers.GlobalAveragePooling2D(),
        layers.Dense(CLASSES, "softmax"),
    ]
)
model.compile("sgd", "sparse_categorical_crossentropy")
model.fit(dataset, **fit_options(samples=size))  # blamed
