import tensorflow as tf
from common import BATCH, FIXED, FOREVER, data, step_done
from keras import layers
from keras_common import compiled

model = compiled(*(layers.Dense(256, "relu") for _ in range(12)))


def train_step(x, y):
    with tf.GradientTape() as tape:
        loss = model.loss(y, model(x, training=True))
    model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)


train_step = tf.function(train_step) if FIXED else train_step
x, y = map(tf.constant, data(BATCH))
for step in range(FOREVER):
    train_step(x, y)  # blamed
    step_done()
