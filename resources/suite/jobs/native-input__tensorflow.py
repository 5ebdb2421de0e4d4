import tensorflow as tf
from common import BATCH, FEATURES, FIXED, random
from keras_common import fit_options, make_model

photo = tf.io.encode_jpeg(random.integers(0, 255, (1000, 1000, 3), "uint8"))


def decode(_):
    return tf.cast(tf.reshape(tf.io.decode_jpeg(photo), [-1])[:FEATURES], "float32") / 255, 0


dataset = tf.data.Dataset.range(4 * BATCH).map(decode).batch(BATCH)
dataset = (dataset.cache() if FIXED else dataset).repeat()
make_model().fit(dataset, steps_per_epoch=10_000, **fit_options())  # blamed
