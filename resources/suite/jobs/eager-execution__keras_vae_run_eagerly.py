"""run_eagerly was left on after the custom train_step had been debugged."""

import keras
import tensorflow as tf
from common import BATCH, FEATURES, FIXED, data
from keras import layers
from keras_common import fit_options


def mlp(inputs, outputs):
    hidden = [layers.Dense(512, "gelu") for _ in range(3)]
    return keras.Sequential([keras.Input((inputs,)), *hidden, layers.Dense(outputs)])


class VAE(keras.Model):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = mlp(FEATURES, 32), mlp(16, FEATURES)

    def train_step(self, x):
        with tf.GradientTape() as tape:
            mean, log_var = tf.split(self.encoder(x), 2, axis=1)  # blamed
            z = mean + tf.exp(log_var / 2) * tf.random.normal(tf.shape(mean))
            error = tf.reduce_mean(tf.square(self.decoder(z) - x))  # blamed
            loss = error - tf.reduce_mean(1 + log_var - mean**2 - tf.exp(log_var)) / 2
        gradients = tape.gradient(loss, self.trainable_weights)  # blamed
        self.optimizer.apply(gradients, self.trainable_weights)  # blamed
        return {"loss": loss}


vae = VAE()
vae.compile(optimizer=keras.optimizers.Adam(), run_eagerly=not FIXED)
vae.fit(data(64_000)[0], batch_size=BATCH, **fit_options())
