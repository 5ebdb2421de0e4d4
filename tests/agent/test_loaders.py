"""A bare loop over a real PyTorch loader gives its step, and the length that `len` gives."""

import sys

import pytest

from tests.rig.held_jobs import held_positions
from tests.rig.installs import real_programs_python
from tests.rig.processes import needs


@pytest.mark.parametrize("package", ["pytorch", "pandas", "accelerate", "datasets"])
def test_each_loader_s_step_and_length(processes, package):
    needs("torch")
    needs(package.replace("pytorch", "torch"))
    held_positions(processes, sys.executable, "loaders.py", package)


@pytest.mark.slow
def test_the_loaders_of_other_libraries(processes):
    held_positions(
        processes, real_programs_python(), "loaders.py", "pytorch", "torchvision", "h5py"
    )
