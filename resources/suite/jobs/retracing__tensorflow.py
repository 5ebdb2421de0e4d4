import tensorflow as tf
from common import BATCH, FIXED, FOREVER, data, step_done
from tensorflow_common import train_step


@tf.function
def noisy_step(x, y, noise):
    return train_step(x + tf.random.normal(x.shape, stddev=noise), y)


x, y = map(tf.constant, data(BATCH))
for step in range(FOREVER):
    noise = 1 / (step + 1)
    noisy_step(x, y, tf.constant(noise) if FIXED else noise)  # blamed
    step_done()
