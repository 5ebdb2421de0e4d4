"""This runs one Optuna study after another, and holds in the eighth trial of each."""

import itertools
import tempfile
import threading
import time

import keras
import numpy as np
import optuna
from holds import hold

optuna.logging.set_verbosity(optuna.logging.ERROR)
X = np.zeros((40, 2), "float32")


def train_step(is_due, case, **truth):
    if is_due:
        hold(case, **truth)


def plain(case, number=7, **truth):
    def objective(trial):
        if trial.number % 2 == 0:
            raise optuna.TrialPruned
        for epoch in range(trial.suggest_int("epochs", 4, 4)):
            for batch in "abcde":
                is_due = (trial.number, epoch, batch) == (number, 2, "d")
                train_step(is_due, case, epoch=2, epochs=4, step=3, steps=5, **truth)
        if trial.number > number:
            trial.study.stop()
        return 0

    return objective


def with_keras(trial):
    if trial.number != 7:
        return 0
    between = {"round": 7, "rounds": 40, "step": None, "is_between_steps": True}
    hold("before a fit", **between)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    for fold in range(3):
        truth = {"round": 7, "rounds": 40, "fold": fold, "folds": 3, "epochs": 2, "steps": 5}
        pause = keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda epoch, _, t=truth: train_step(epoch, f"fit {t['fold']}", **t)
        )
        model.fit(X, X[:, :1], batch_size=8, epochs=2, verbose=0, callbacks=[pause])
    return 0


def after_a_trial(_, trial):
    if trial.number == 7:
        hold("between trials", round=7, rounds=40, is_between_steps=True)


def in_parallel(trial, tickets=itertools.count(), both=threading.Barrier(2)):  # noqa: B008
    if next(tickets) in (7, 8):
        if both.wait() == 0:
            time.sleep(0.5)  # The main thread has yet to note the trial that ended last.
            hold("in parallel", round=7, rounds=40)
        both.wait()
    return 0


optuna.create_study().optimize(with_keras, n_trials=40, callbacks=[after_a_trial])
optuna.create_study().optimize(plain("pruned", round=7, rounds=40), n_trials=40)
optuna.create_study().optimize(plain("endless", round=7, rounds=None, seconds_to_limit=None))
optuna.create_study().optimize(plain("timeout", rounds=None), timeout=3600)
optuna.create_study().optimize(in_parallel, n_trials=40, n_jobs=2)
for _ in range(2):
    optuna.create_study().optimize(plain("in a loop", rounds=2, fold=7, folds=40), n_trials=40)
with tempfile.TemporaryDirectory() as folder:
    stored = {"storage": f"sqlite:///{folder}/study.db", "study_name": "stored"}
    optuna.create_study(**stored).optimize(lambda _: 0, n_trials=4)
    optuna.load_study(**stored).optimize(plain("resumed", round=3, rounds=36), n_trials=36)
study = optuna.create_study()
objective = plain("ask and tell", round=7, rounds=8)
for _ in range(8):
    asked = study.ask()
    study.tell(asked, objective(asked) if asked.number % 2 else 0)
