"""The step is wrapped in a new tf.function in each of many short episodes."""

import keras
import tensorflow as tf
from common import BATCH, FIXED, FOREVER, data, step_done
from keras_common import make_model


class Learner:
    def __init__(self):
        self.model, self.optimizer = make_model(), keras.optimizers.SGD(0.01)
        self.optimizer.build(self.model.trainable_weights)
        self.update = None

    def _update(self, x, y):
        with tf.GradientTape() as tape:
            logits = self.model(x, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))
        weights = self.model.trainable_weights
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    def adapt(self, x, y, inner_steps=10):
        if self.update is None or not FIXED:
            self.update = tf.function(self._update)
        losses = []
        for _ in range(inner_steps):
            loss = self.update(x, y)  # blamed
            losses.append(float(loss))
            step_done()
        return losses[-1]


learner = Learner()
for episode in range(FOREVER):
    print(episode, learner.adapt(*map(tf.constant, data(BATCH))))
