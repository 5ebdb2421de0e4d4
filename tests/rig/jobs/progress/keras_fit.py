from common import BATCH, CASE, EPOCHS, STEPS, X, Y, hold, validate, work

if CASE == "first batch":
    import os

    os.environ["KERAS_BACKEND"] = "torch"  # On TensorFlow, a batch is fetched inside its step.
    import keras
else:
    from tensorflow import keras


class Rows(keras.utils.Sequence):
    epoch = 0

    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        if self.epoch == 3:
            hold()
        return X[:BATCH], Y[:BATCH]


def begin(epoch, _logs):
    Rows.epoch = epoch
    if CASE == "starting an epoch" and epoch == 3:
        hold()


model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
pace = keras.callbacks.LambdaCallback(on_epoch_begin=begin, on_epoch_end=validate)
pace.on_train_batch_begin = work
data = {"x": Rows()} if CASE == "first batch" else {"x": X, "y": Y, "batch_size": BATCH}
model.fit(**data, epochs=EPOCHS, verbose=0, callbacks=[pace])
