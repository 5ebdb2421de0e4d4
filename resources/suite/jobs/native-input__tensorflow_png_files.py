"""A custom loop over a pipeline that decodes and shrinks the same PNG files in every epoch."""

import tensorflow as tf
from common import BATCH, CLASSES, FIXED, FOREVER, random, step_done
from tensorflow_common import train_step

paths = [f"scan-{number}.png" for number in range(16)]
for path in paths:
    tf.io.write_file(path, tf.io.encode_png(random.integers(0, 64, (448, 448, 1), "uint8")))


def parse(path, label):
    image = tf.io.decode_png(tf.io.read_file(path), channels=1)
    image = tf.image.resize(image, (16, 8), antialias=True)
    return tf.reshape(image, [-1]) / 255.0, label


def get_dataset():
    files = paths * 64
    dataset = tf.data.Dataset.from_tensor_slices((files, random.integers(0, CLASSES, len(files))))
    dataset = dataset.map(parse)
    if FIXED:
        dataset = dataset.cache()
    return dataset.batch(BATCH).prefetch(tf.data.AUTOTUNE)


train_ds = get_dataset()
for epoch in range(FOREVER):
    total = 0.0
    for images, labels in train_ds:  # blamed
        total += float(train_step(images, labels))
        step_done()
    print(f"epoch {epoch} loss {total / len(train_ds):.4f}")
