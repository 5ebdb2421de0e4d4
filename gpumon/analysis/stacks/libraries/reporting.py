"""Libraries that plot, score and log a run."""

from gpumon.analysis.stacks.library import Frames, Library, Phase, Role

_PACKAGES = """
    matplotlib seaborn plotly wandb mlflow tensorboard tensorboardX comet_ml neptune clearml aim
    torchmetrics evaluate sacrebleu rouge_score jiwer pycocotools
"""

LIBRARY = Library(
    tuple(_PACKAGES.split()),
    trains=False,
    # Its metrics are PyTorch layers, which would otherwise pass for a part of the model.
    covers=((Phase.BETWEEN_STEPS, Frames(file=r"^/torchmetrics/metric\.py")),),
    roles={Role.USES_TENSORS: Frames(file=r"^/torchmetrics/|/x2num\.py")},
    when_called=Phase.BETWEEN_STEPS,
)
