"""Optuna runs a training for each trial. `agent/stacks/progress/studies.py` counts the trials."""

from gpumon.model.training.library import Library, Phase

LIBRARY = Library(("optuna",), trains=False, when_called=Phase.BETWEEN_STEPS)
