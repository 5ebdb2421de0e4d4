import numpy as np
import tensorflow as tf
from common import FIXED, FOREVER, step_done

for step in range(FOREVER):
    if FIXED:
        a = tf.random.normal([1000, 1000], dtype="float64")
    else:
        a = tf.constant(np.random.randn(1000, 1000))  # blamed
    product = tf.matmul(a, a)
    corner = product[465][266].numpy()
    step_done(1)
