import sysconfig
import venv

import pytest

from tests.rig.doctor import run_gpumon
from tests.rig.miniature import write


@pytest.fixture
def with_companion(tmp_path):
    """A Python that has the companion, and finds the tests' own packages."""
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    assert run_gpumon("companion", "add", "--python", python, "--yes").returncode == 0
    packages = next(python.parents[1].glob("lib/*/site-packages"))
    write(packages / "ours.pth", sysconfig.get_path("purelib"))
    return python
