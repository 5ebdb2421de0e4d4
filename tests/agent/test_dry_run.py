import json

import pytest

from gpumon.agent.selftest.changes.installs import download_mib, packages_in

CONDA = """The following packages will be downloaded:

    package   |   build
    cudnn-8.1 |   h90431f1_0   634.8 MB  conda-forge
    ----------------------------------
                        Total:   1.50 GB

The following NEW packages will be INSTALLED:

  cudnn   conda-forge/linux-64::cudnn-8.1-h90431f1_0

The following packages will be REMOVED:

  cpuonly-2.0-0
"""


@pytest.mark.parametrize(
    ("output", "added", "removed"),
    [
        (
            "Would install numpy-1.26.4 nvidia-cudnn-cu12-9.3",
            ["numpy 1.26.4", "nvidia-cudnn-cu12 9.3"],
            [],
        ),
        (
            "Would install 1 package\n - numpy==2.0.1\n + numpy==1.26.4\n",
            ["numpy 1.26.4"],
            ["numpy 2.0.1"],
        ),
        (CONDA, ["cudnn"], ["cpuonly-2.0-0"]),
    ],
    ids=["pip", "uv", "conda"],
)
def test_packages(output, added, removed):
    assert packages_in(output) == (added, removed)


def test_the_size_is_that_of_all_files_or_unknown(tmp_path):
    report, wheel = tmp_path / "report.json", tmp_path / "a.whl"
    report.write_text(json.dumps({"install": [{"download_info": {"url": wheel.as_uri()}}] * 2}))
    assert download_mib("", report) is None
    wheel.write_bytes(bytes(1 << 20))
    assert (download_mib("", report), download_mib(CONDA, report)) == (2, 1536)
