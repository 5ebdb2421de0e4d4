"""These libraries plot, score and log a run."""

from gpumon.model.training.library import Frames, Library, Phase, Role

_PACKAGES = """
    matplotlib seaborn plotly wandb mlflow tensorboard tensorboardX comet_ml neptune clearml aim
    torchmetrics evaluate sacrebleu rouge_score jiwer pycocotools
"""

LIBRARY = Library(
    tuple(_PACKAGES.split()),
    trains=False,
    # TorchMetrics' metrics are PyTorch layers, which would otherwise count as part of the model.
    covers=((Phase.BETWEEN_STEPS, Frames(file=r"^/torchmetrics/metric\.py")),),
    roles={Role.USES_TENSORS: Frames(file=r"^/torchmetrics/|/x2num\.py")},
    when_called=Phase.BETWEEN_STEPS,
)
