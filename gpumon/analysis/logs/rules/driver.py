"""These rules work out what the driver's errors mean, from the lines around them."""

from collections.abc import Iterator

from gpumon.analysis.logs.clues import Claim, Clues
from gpumon.model.results.findings import Severity

_CUINIT_CODES = {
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
        names = (name for name, codes in _CUINIT_CODES.items() if any(c in code for c in codes))
        name = next(names, "gpu-not-listed")
        yield Claim(name, [hit], is_guess=name == "no-gpu-attached")
    no_device = clues.of("no-gpu-attached") or [
        hit for hit in clues.of("cuda-init") if "no_device" in hit.values["code"]
    ]
    masks, matches = clues.of("masks-the-cards"), clues.of("driver-matches")
    if no_device and masks:
        yield Claim("cuda-visible-devices", [*masks, *no_device])
    elif no_device and matches:
        reasoning = "The driver is running, so there is a card, but CUDA cannot see it."
        yield Claim("cuda-visible-devices", [*no_device, *matches], reasoning, is_guess=True)


def out_of_reach(clues: Clues) -> Iterator[Claim]:
    """Explain a "no driver" message in a log that shows the driver's kernel module running."""
    lost, runs = clues.of("no-driver"), clues.of("driver-runs")
    if not (lost and runs):
        return
    stubs = clues.of("stubs-on-the-path")
    if clues.of("in-container"):
        reasoning = "The host's driver is running, but this container cannot load its library."
        yield Claim("docker-no-gpu", [*lost, *runs], reasoning, is_guess=True)
    elif stubs:
        reasoning = "The driver is running, and a folder of stubs is on the search path."
        yield Claim("cuda-libs-shadowed", [*lost, *stubs], reasoning, is_guess=True)


def forked_worker(clues: Clues) -> Iterator[Claim]:
    name = "fork-after-cuda-init" if clues.of("in-a-worker") else "kernel-failed"
    yield Claim(name, clues.of("cuda-cannot-start"))


def old_driver(clues: Clues) -> Iterator[Claim]:
    """Trust the hint of an old driver only when alone, as TensorFlow adds it if cuDNN fails."""
    if not clues.of("cudnn-init-no-memory", "no-memory-to-start", "allocation-refused"):
        yield Claim("driver-too-old", clues.of("maybe-driver-too-old"), is_guess=True)


def launch_failure(clues: Clues) -> Iterator[Claim]:
    failures = clues.of("launch-failed")
    if clues.on_windows and not clues.of("gpu-watchdog-timeout"):
        reasoning = "On Windows this is often a reset, though a faulty kernel gives the same error."
        title = "Windows may have reset the GPU during a long kernel"
        yield Claim(
            "gpu-watchdog-timeout", failures, reasoning, Severity.PROBLEM, title, is_guess=True
        )
    else:
        yield Claim("kernel-failed", failures)
