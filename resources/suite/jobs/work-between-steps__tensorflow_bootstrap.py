"""It bootstraps a confidence interval for the recent loss after every step."""

from collections import deque

import numpy as np
import tensorflow as tf
from common import BATCH, FIXED, FOREVER, data, random, step_done
from tensorflow_common import train_step


def confidence_interval(values, rounds=1000):
    values = np.array(values)
    means = [random.choice(values, len(values)).mean() for _ in range(rounds)]  # blamed
    return np.percentile(means, [2.5, 97.5])


dataset = tf.data.Dataset.from_tensor_slices(data()).batch(BATCH).repeat(FOREVER).prefetch(1)
recent = deque(maxlen=100)
for step, (features, labels) in enumerate(dataset):
    loss = train_step(features, labels)
    recent.append(loss.numpy())
    if not FIXED or step % 200 == 0:
        low, high = confidence_interval(recent)
    if step % 200 == 0:
        print(f"step {step}: loss between {low:.3f} and {high:.3f}")
    step_done()
