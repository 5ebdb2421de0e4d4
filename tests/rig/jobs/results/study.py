import optuna
import torch  # noqa: F401 (A framework makes it a job.)
from truth import CASE, EPOCHS, tell, work


def objective(trial):
    rate, kind = trial.suggest_float("lr", 1e-4, 1, log=True), trial.suggest_categorical("o", "ab")
    for epoch in range(4):
        for _step in range(1):
            work()
        val_acc = (1 - abs(rate - 0.01)) * (epoch + 1) / 5 + (kind == "a") / 10
        trial.report(val_acc, epoch)
        if trial.number == 3:
            raise optuna.TrialPruned
    if trial.number == EPOCHS - 3:
        raise ValueError
    tell(trial.number, value=val_acc, lr=rate)
    return val_acc


if __name__ == "__main__":
    storage = "sqlite:///study.db" if CASE == "database" else None
    sampler = optuna.samplers.TPESampler(seed=0)
    study = optuna.create_study(direction="maximize", sampler=sampler, storage=storage)
    study.optimize(objective, EPOCHS, n_jobs=2 if CASE == "threads" else 1, catch=[ValueError])
