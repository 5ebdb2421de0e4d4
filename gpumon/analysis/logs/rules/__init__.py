"""Each rule makes claims from a log's clues. A sign that is named after a finding needs no rule."""

from collections.abc import Callable, Iterable

from gpumon.analysis.logs.clues import Claim, Clues
from gpumon.analysis.logs.rules import card, driver, install, memory, pasted_checks, training

RULES: tuple[Callable[[Clues], Iterable[Claim]], ...] = (
    driver.cuda_start,
    driver.out_of_reach,
    driver.forked_worker,
    driver.old_driver,
    driver.launch_failure,
    install.unloaded_libraries,
    install.cudnn_parts,
    install.silent_zlib,
    install.libdevice,
    install.jax_libraries,
    install.jax_build,
    install.torch_build,
    install.windows_release,
    install.dll_load,
    install.nothing_listed,
    pasted_checks.listed_packages,
    pasted_checks.answered_no,
    pasted_checks.driver_against_the_build,
    pasted_checks.nvidia_smi,
    card.stated_mismatch,
    card.skipped,
    card.old_compiler,
    card.silent_mismatch,
    memory.memory,
    memory.pinned,
    training.loss,
    training.slow_start,
)

ENDINGS = [
    "disk-full",
    "shared-memory-full",
    "pinned-memory-limit",
    "out-of-ram",
    "extension-build-mismatch",
    "device-assert",
    "illegal-memory-access",
    "device-mismatch",
    "loss-not-finite",
    "collective-timeout",
    "native-crash",
    "killed",
    "script-error",
]
"""These causes stop a run with no fault in the driver or the install, so no self-test helps."""

ROOT_CAUSES_FIRST = [
    "tensorflow-gpu-package",
    "framework-missing",
    "cpu-no-avx",
    "numpy2-abi",
    "protobuf-mismatch",
    "openmp-runtime-missing",
    "msvc-runtime-missing",
    "windows-native-tf",
    "cuda-visible-devices",
    "driver-library-mismatch",
    "wsl-gpu-not-exposed",
    "docker-no-gpu",
    "device-permission",
    "driver-failing",
    "no-driver",
    "fork-after-cuda-init",
    "cuinit-unknown-error",
    "no-gpu-attached",
    "cuda-libs-shadowed",
    "cpu-only-build",
    "store-python-dll-search",
    "cuda-libs-missing",
    "cudnn-missing",
    "cusolver-missing",
    "driver-too-old",
    "gpu-too-old",
    "gpu-too-new",
    "cudnn-version-mismatch",
    "wsl-libcuda-not-found",
    "zlibwapi-missing",
    "libdevice-missing",
    "ptxas-missing",
    "gpu-memory-held",
    "cudnn-init-no-memory",
    "gpu-oom",
    "gpu-watchdog-timeout",
    *ENDINGS,
    "slow-start",
]

_GPU_OUT_OF_REACH = (
    "cuda-visible-devices",
    "driver-library-mismatch",
    "wsl-gpu-not-exposed",
    "docker-no-gpu",
)
MISTAKEN_FOR: dict[str, tuple[str, ...]] = {
    "no-driver": (*_GPU_OUT_OF_REACH, "cuda-libs-shadowed"),
    "cuinit-unknown-error": (*_GPU_OUT_OF_REACH, "no-driver"),
    "no-gpu-attached": (*_GPU_OUT_OF_REACH, "no-driver", "cuinit-unknown-error"),
    "driver-too-old": (*_GPU_OUT_OF_REACH, "no-driver"),
    "msvc-runtime-missing": (
        *("cuda-libs-missing", "cudnn-missing", "numpy2-abi", "cpu-no-avx"),
        *("out-of-ram", "openmp-runtime-missing"),
    ),
    "disk-full": ("shared-memory-full",),
    "gpu-memory-held": ("pinned-memory-limit",),
    "cudnn-init-no-memory": ("cudnn-version-mismatch", "gpu-memory-held", "gpu-too-new"),
}
"""A key's messages are also printed by its values, and are theirs if the log shows one of them."""

FOLLOWS_FROM = {
    "cuda-libs-missing": "store-python-dll-search",
    "gpu-oom": "gpu-memory-held",
    "slow-start": "gpu-too-new",
    "illegal-memory-access": "device-assert",
}
"""When a log shows both a key and its value, the key is a consequence of the value."""
