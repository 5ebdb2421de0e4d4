"""Its first epoch is slow for two and a half minutes, while it fills a cache."""

import tensorflow as tf
from common import BATCH, FEATURES, STEP_S, data, repeats_for, slow_sine
from keras_common import fit_options, make_model

x, y = data(BATCH)
repeats, batches = repeats_for(8, x), round(150 / (8 * STEP_S))


def prepare(_):
    batch = tf.numpy_function(slow_sine, [x, repeats], "float32")
    return tf.ensure_shape(batch, [BATCH, FEATURES]), y


make_model().fit(tf.data.Dataset.range(batches).map(prepare).cache(), **fit_options())
