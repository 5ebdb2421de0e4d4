"""What people are told to post: answers at a prompt, package lists, nvidia-smi and collect_env."""

import pytest

from gpumon.monitor.logs import explain
from tests.analysis.logs.messages import faults

NOISE = (
    "2026-01-31 10:00:00.1: I tensorflow/core/util/port.cc:113] oneDNN custom operations are on\n"
)
ASK = ">>> tf.config.list_physical_devices('GPU')\n"
CPU = "PhysicalDevice(name='/physical_device:CPU:0', device_type='CPU')"
GPU = "PhysicalDevice(name='/physical_device:GPU:0', device_type='GPU')"


def smi(used=300, load=0, driver="550.54", cuda="12.4"):
    return (
        f"| NVIDIA-SMI {driver}   Driver Version: {driver}   CUDA Version: {cuda} |\n"
        f"| 30%   41C    P8    18W / 220W |  {used}MiB /  8192MiB |   {load}%   Default |\n"
    )


def collected(build="12.1", available="False", driver="550.54"):
    return (
        f"PyTorch version: 2.4.0\nCUDA used to build PyTorch: {build}\n"
        f"Is CUDA available: {available}\nNvidia driver version: {driver}\n"
    )


@pytest.mark.parametrize(
    ("cause", "pasted"),
    [
        ("gpu-not-listed", f"{ASK}[]\n"),
        ("gpu-not-listed", f"{ASK}{NOISE * 9}[]\n>>> exit()\n"),
        ("gpu-not-listed", "In [2]: tf.config.list_physical_devices('GPU')\nOut[2]: []\n"),
        ("gpu-not-listed", f">>> tf.config.list_physical_devices()\n[{CPU}]\n"),
        ("gpu-not-listed", ">>> torch.cuda.is_available()\nFalse\n"),
        ("gpu-not-listed", ">>> jax.devices()\n[CpuDevice(id=0)]\n"),
        ("cpu-only-build", ">>> tf.test.is_built_with_cuda()\nFalse\n"),
        ("cpu-only-build", ">>> print(torch.version.cuda)\nNone\n"),
        ("cpu-only-build", "numpy   1.26.4\ntorch   2.3.1+cpu\ntorchvision  0.18.1+cpu\n"),
        ("cpu-only-build", "torch==2.3.1+cpu\n"),
        ("cpu-only-build", "pytorch   2.2.0   py3.10_cpu_0   pytorch\n"),
        ("cpu-only-build", "tensorflow  2.6.0  mkl_py39h31650da_0\n"),
        ("cpu-only-build", "keras  3.3.3\ntensorflow-cpu  2.16.1\n"),
        ("cpu-only-build", collected(build="None")),
        ("extension-build-mismatch", "torch  2.3.1+cu121\ntorchvision  0.18.1+cpu\n"),
        ("windows-native-tf", "tensorflow  2.15.0\ntensorflow-intel  2.15.0\n"),
        ("numpy2-abi", "numpy==2.0.1\ntensorflow==2.10.1\n"),
        ("cpu-only-build", "Collecting environment information...\nPyTorch version: 2.4.0+cpu\n"),
        ("driver-too-old", collected(build="10.2", driver="418.67")),
        ("driver-too-old", collected(driver="470.82")),
        ("driver-too-old", smi(driver="470.82") + "torch 2.4.0+cu121\nGPU available: False, used"),
        ("no-driver", collected(driver="Could not collect")),
        ("no-driver", "$ nvidia-smi\nbash: nvidia-smi: command not found\n"),
        ("docker-no-gpu", smi(cuda="N/A")),
        ("gpu-memory-held", smi(used=8000)),
    ],
)
def test_a_check_that_decides_the_case(cause, pasted):
    assert faults(pasted)[:1] == [cause]


@pytest.mark.parametrize(
    ("found", "pasted"),
    [
        (True, f"{ASK}{NOISE}[{GPU}]\n"),
        (True, f">>> tf.config.list_physical_devices()\n[{CPU}, {GPU}]\n"),
        (True, ">>> torch.cuda.is_available()\nTrue\n>>> torch.cuda.current_device()\n0\n"),
        (True, collected(available="True") + "[conda] pytorch  2.0.0  cpu_py39_0\n"),
        (None, f">>> tf.config.list_physical_devices('CPU')\n[{CPU}]\n"),
        (None, "if torch.cuda.is_available() == False:\n    device = 'cpu'\n"),
        (
            None,
            "pytorch  2.2.0  py3.10_cuda12.1_cudnn8_0  pytorch\ntorchvision  0.17.0  py310_cu121\n",
        ),
        (None, "torch  2.3.1+cu121\ntensorflow-cpu  2.16.1\n"),
        (None, "tensorflow  2.16.1\nnumpy  1.26.4\ntensorflow-io-gcs-filesystem  0.37.0\n"),
        (None, "Found existing installation: torch 2.3.1+cpu\nUninstalling torch-2.3.1+cpu:\n"),
        (None, smi()),
        (None, smi(used=8000, load=97)),
    ],
)
def test_a_check_with_nothing_wrong(found, pasted):
    assert (faults(pasted), explain(pasted).gpu_found) == ([], found)


def test_nvidia_smi_alone_speaks_only_for_the_driver():
    report = explain(smi())
    assert (report.headline, report.setup.driver) == ("The driver sees the card", "550.54")
    assert report.undecided
