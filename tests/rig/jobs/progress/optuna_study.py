"""This is a study of 40 short trials, or of as many as fit into 100 s."""

import optuna
from common import BATCH, CASE, X, Y, train_step, work


def fit(trial):
    import keras

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(trial.suggest_float("rate", 1e-3, 1e-2)), "mse")
    pace = keras.callbacks.LambdaCallback(on_train_batch_begin=work)
    rows = 4 * BATCH
    history = model.fit(X[:rows], Y[:rows], BATCH, epochs=2, verbose=0, callbacks=[pace])
    return history.history["loss"][-1]


def loop(trial):
    batches = [X] * trial.suggest_int("batches", 2, 4)
    for epoch in range(4):
        for batch in batches:
            loss = train_step(batch)
        if CASE == "pruning" and epoch == 0 and trial.number % 2:
            raise optuna.TrialPruned
    return loss


optuna.logging.set_verbosity(optuna.logging.ERROR)
study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
limit = {"timeout": 100} if CASE == "timeout" else {"n_trials": 40}
study.optimize(fit if CASE == "keras" else loop, **limit)
