"""What the driver's errors mean, given the lines around them."""

from collections.abc import Iterator

from gpumon.analysis.logs.clues import Claim, Clues
from gpumon.model.results.findings import Severity

_CAUSES = {
    "no-gpu-attached": ("no_device", "(100)", "error100"),
    "driver-library-mismatch": ("system_driver_mismatch", "compat_not_supported", "803", "804"),
    "cuda-libs-shadowed": ("stub_library", "(34)"),
    "fork-after-cuda-init": ("not_initialized",),
    "no-driver": ("303", "302", "(-1)", "shared_object"),
    "cuinit-unknown-error": ("cuda_error_unknown", "999"),
}


def cuda_start(clues: Clues) -> Iterator[Claim]:
    for hit in clues.of("cuda-init"):
        code = hit.values["code"]
        code = f"({code})" if code.isdigit() else code
        name = next((n for n, codes in _CAUSES.items() if any(c in code for c in codes)), None)
        yield Claim(name or "gpu-not-listed", [hit], is_guess=name == "no-gpu-attached")
    no_device = clues.of("no-gpu-attached") or [
        hit for hit in clues.of("cuda-init") if "no_device" in hit.values["code"]
    ]
    if no_device and (masks := clues.of("masks-the-cards")):
        yield Claim("cuda-visible-devices", [*masks, *no_device])
    elif no_device and (matches := clues.of("driver-matches")):
        reasoning = "The driver is running, so there is a card, yet CUDA is shown none."
        yield Claim("cuda-visible-devices", [*no_device, *matches], reasoning, is_guess=True)


def out_of_reach(clues: Clues) -> Iterator[Claim]:
    """The kernel's half of the driver runs, so "no driver" would be untrue."""
    lost, runs = clues.of("no-driver"), clues.of("driver-runs")
    if not (lost and runs):
        return
    if clues.of("in-container"):
        reasoning = "The host's driver is running, but this container cannot load its library."
        yield Claim("docker-no-gpu", [*lost, *runs], reasoning, is_guess=True)
    elif stubs := clues.of("stubs-on-the-path"):
        reasoning = "The driver is running, and a folder of stubs is on the search path."
        yield Claim("cuda-libs-shadowed", [*lost, *stubs], reasoning, is_guess=True)


def forked_worker(clues: Clues) -> Iterator[Claim]:
    if hits := clues.of("cuda-cannot-start"):
        name = "fork-after-cuda-init" if clues.of("in-a-worker") else "kernel-failed"
        yield Claim(name, hits)


def old_driver(clues: Clues) -> Iterator[Claim]:
    """TensorFlow adds this hint to any failure of cuDNN's to start."""
    other_causes = clues.of("cudnn-init-no-memory", "no-memory-to-start", "allocation-refused")
    if (hints := clues.of("maybe-driver-too-old")) and not other_causes:
        yield Claim("driver-too-old", hints, is_guess=True)


def launch_failure(clues: Clues) -> Iterator[Claim]:
    if not (failures := clues.of("launch-failed")):
        return
    if clues.on_windows and not clues.of("gpu-watchdog-timeout"):
        reasoning = "On Windows this is often a reset, though a faulty kernel gives the same error."
        title = "Windows may have reset the GPU during a long kernel"
        yield Claim(
            "gpu-watchdog-timeout", failures, reasoning, Severity.PROBLEM, title, is_guess=True
        )
    else:
        yield Claim("kernel-failed", failures)
