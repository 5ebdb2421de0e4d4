import keras
from truth import BATCH, CASE, EPOCHS, X_VAL, Y_VAL, X, Y, tell, work


def main():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(32), keras.layers.Dense(2)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.05), loss, metrics=["accuracy"])
    callbacks = [
        keras.callbacks.LambdaCallback(
            on_train_batch_begin=work, on_epoch_end=lambda epoch, logs: tell(epoch + 1, **logs)
        )
    ]
    if CASE == "early stopping":
        callbacks.append(keras.callbacks.EarlyStopping(min_delta=9, patience=7))
    options = {"validation_data": (X_VAL, Y_VAL), "verbose": 0, "callbacks": callbacks}
    options["validation_freq"] = 5 if CASE == "every fifth epoch" else 1
    if CASE == "fine-tuning":
        model.fit(X, Y, BATCH, epochs=EPOCHS // 2, **options)
        options["initial_epoch"] = EPOCHS // 2
    model.fit(X, Y, BATCH, epochs=EPOCHS, **options)


main()
