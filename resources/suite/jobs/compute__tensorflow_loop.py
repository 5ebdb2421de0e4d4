import tensorflow as tf
from common import BATCH, data, step_done
from tensorflow_common import train_step

for step, (x, y) in enumerate(tf.data.Dataset.from_tensors(data(BATCH)).repeat().prefetch(2)):
    loss = train_step(x, y)
    step_done()
