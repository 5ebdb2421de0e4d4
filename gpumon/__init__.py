"""gpumon tells whether a training job uses the GPU, and if not, why not."""

__version__ = "0.2.0"
