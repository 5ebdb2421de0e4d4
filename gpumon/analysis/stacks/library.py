"""The classifier's results are given in these terms."""

from gpumon.model.training.library import Phase, Role

__all__ = ["Phase", "Role"]
