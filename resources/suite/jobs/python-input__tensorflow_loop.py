"""The wait for the GPU lands in `tf.constant`, which is innocent."""

import numpy as np
import tensorflow as tf
from common import BATCH, FIXED, FOREVER, data, repeats_for, slow_sine, step_done
from tensorflow_common import train_step

raw, y = data(BATCH)
repeats = repeats_for(1, raw)
for step in range(FOREVER):
    labels = tf.constant(y)
    x = np.sin(raw) if FIXED else slow_sine(raw, repeats)
    loss = train_step(x, labels)
    step_done()
