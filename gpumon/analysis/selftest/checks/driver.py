"""These checks ask whether there is a card, and a driver through which Python can reach it."""

from collections.abc import Iterator

from gpumon.analysis.knowledge import dotted, version
from gpumon.analysis.selftest.advice import right_build
from gpumon.analysis.selftest.checks.libraries import search_path_fix
from gpumon.analysis.selftest.context import CheckContext, Result, found
from gpumon.model import units
from gpumon.model.readings.gpus import NvmlError
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.findings import Finding, Fix, Severity
from gpumon.model.results.self_tests import Outcome
from gpumon.model.selftest.commands import shell_line

_CUDA_STUB, _CUDA_NO_DEVICE, _CUDA_MISMATCH, _CUDA_NOT_FORWARD_COMPATIBLE = 34, 100, 803, 804
"""These are error codes of the CUDA driver, from cuda.h."""
_FIRST_TO_NEED_NVML = (2, 21)  # From this release on, TensorFlow lists no GPU without NVML.


def card_and_driver(context: CheckContext) -> Result:
    nvml = context.facts.nvml
    for rule in (_mismatch, _no_permission, _no_card, _failing, _cuda_will_not_start):
        finding = rule(context)
        if finding:
            return found(finding)
    driver = f"driver {nvml.version}" if nvml.version else "its driver"
    ceiling = f", for CUDA up to {dotted(context.cuda_ceiling)}" if context.cuda_ceiling else ""
    return Result(f"{units.listed([card.label for card in context.cards])}, {driver}{ceiling}")


def _evidence(context: CheckContext) -> Iterator[str]:
    facts, cuda = context.facts, context.unmasked_cuda
    if facts.nvml.error and facts.nvml.error != NvmlError.LIBRARY_NOT_FOUND:
        yield f"NVML, the driver's management library, gives error {facts.nvml.error}."
    if cuda.init_error:
        yield f"CUDA's cuInit gives error {cuda.init_error}."
    if cuda.load_error:
        yield f"CUDA's driver library does not load: {cuda.load_error}"
    if cuda.no_answer:
        yield f"Python was asked to start CUDA, but {cuda.no_answer}."
    if facts.computer.kernel_driver:
        yield f"The kernel runs driver {facts.computer.kernel_driver}."


def _mismatch(context: CheckContext) -> Finding | None:
    facts, code = context.facts, context.unmasked_cuda.init_error
    if code == _CUDA_NOT_FORWARD_COMPATIBLE and facts.computer.container and facts.nvml.gpus:
        # The image's newer libcuda works on data-centre cards only.
        return context.finding("driver-too-old", *_evidence(context))
    cuda_disagrees = code in (_CUDA_MISMATCH, _CUDA_NOT_FORWARD_COMPATIBLE)
    if cuda_disagrees or facts.nvml.error == NvmlError.VERSION_MISMATCH:
        return context.finding("driver-library-mismatch", *_evidence(context))
    return None


def _no_permission(context: CheckContext) -> Finding | None:
    facts, computer = context.facts, context.facts.computer
    refused = computer.refused_device_files
    if facts.nvml.error != NvmlError.NO_PERMISSION and (not refused or facts.cuda.cards):
        return None
    fix = None
    if computer.device_group not in (None, "root"):
        join = shell_line(["sudo", "usermod", "-aG", computer.device_group or ""], windows=False)
        text = f"Join the group {computer.device_group}, then log out and in again."
        fix = Fix(text, f'{join} "$USER"')
    closed = f"This user may not open {units.listed(refused)}." if refused else None
    return context.finding("device-permission", closed, *_evidence(context), fix=fix)


def _no_card(context: CheckContext) -> Finding | None:
    facts, computer, evidence = context.facts, context.facts.computer, list(_evidence(context))
    no_driver = facts.nvml.error in (NvmlError.DRIVER_NOT_LOADED, NvmlError.LIBRARY_NOT_FOUND)
    lists_none = facts.nvml.error is None and facts.nvml.version is not None
    if context.cards or not (no_driver or lists_none or computer.wsl):
        return None
    if computer.wsl:
        lacks = "There is no /dev/dxg." if "/dev/dxg" not in computer.device_files else None
        wsl = f"This is WSL {computer.wsl}."
        return context.finding("wsl-gpu-not-exposed", wsl, lacks, *evidence)
    host_has_one = computer.nvidia_cards or computer.kernel_driver
    meant_for_one = facts.variable("NVIDIA_VISIBLE_DEVICES") and computer.nvidia_cards != 0
    if computer.container and not computer.device_files and (host_has_one or meant_for_one):
        lacks = "This container has no /dev/nvidia files."
        return context.finding("docker-no-gpu", lacks, *evidence)
    cuda_finds_none = context.unmasked_cuda.init_error == _CUDA_NO_DEVICE
    if (lists_none or cuda_finds_none) and not computer.nvidia_cards:
        return context.finding("no-gpu-attached", "The driver lists no card.", *evidence)
    if computer.nvidia_cards == 0:
        return context.finding(
            "no-driver",
            "No NVIDIA card is on the PCI bus.",
            *evidence,
            title="This computer has no NVIDIA card",
            explanation="CUDA runs only on NVIDIA's cards, so training here uses the CPU.",
            fix=Fix(
                "There is nothing to fix. For a GPU, use a hosted notebook or another machine."
            ),
        )
    return _driver_not_running(context)


def _driver_not_running(context: CheckContext) -> Finding:
    computer, fix = context.facts.computer, None
    installed = context.facts.nvml.error == NvmlError.DRIVER_NOT_LOADED
    if installed and computer.secure_boot:
        fix = Fix(
            "Secure Boot refuses a driver whose key is not enrolled. Reinstall your distribution's "
            "NVIDIA driver, restart, and choose Enroll MOK on the blue screen."
        )
    elif installed and not context.windows:
        fix = Fix(
            "The driver is installed but did not load, as happens after a kernel update. Restart; "
            "if that does not help, reinstall your distribution's NVIDIA driver, which rebuilds it."
        )
    elif computer.nvidia_cards:
        source = "nvidia.com/drivers" if context.windows else "your distribution's packages"
        fix = Fix(f"Install NVIDIA's driver from {source}, and restart.")
    nouveau = "The open-source nouveau driver, which has no CUDA, is loaded."
    return context.finding(
        "no-driver",
        "An NVIDIA card is on the PCI bus." if computer.nvidia_cards else None,
        nouveau if computer.nouveau else None,
        "Secure Boot is on." if computer.secure_boot else None,
        "The driver's libraries are not installed." if not installed else None,
        *_evidence(context),
        fix=fix,
    )


def _failing(context: CheckContext) -> Finding | None:
    nvml = context.facts.nvml
    if context.cards and (nvml.fault is None or nvml.error == NvmlError.LIBRARY_NOT_FOUND):
        return None
    severity = Severity.WARNING if context.cards and not _needs_nvml(context) else None
    return context.finding("driver-failing", nvml.fault, *_evidence(context), severity=severity)


def _cuda_will_not_start(context: CheckContext) -> Finding | None:
    facts, cuda = context.facts, context.unmasked_cuda
    if cuda.no_answer is None and cuda.init_error in (None, _CUDA_STUB):
        return None
    on_linux = not context.windows and not facts.computer.wsl
    fix = Fix("Restart the computer.")
    if on_linux and not facts.computer.container:
        fix = Fix(
            "Close every program that uses the GPU and reload the driver's module, or restart.",
            "sudo modprobe -r nvidia_uvm && sudo modprobe nvidia_uvm",
        )
    devices = facts.computer.device_files
    lacks = on_linux and devices and "/dev/nvidia-uvm" not in devices
    return context.finding(
        "cuinit-unknown-error",
        *_evidence(context),
        "There is no /dev/nvidia-uvm, which the nvidia-modprobe package makes." if lacks else None,
        fix=fix,
    )


def _needs_nvml(context: CheckContext) -> bool:
    is_tensorflow = context.uses(FrameworkName.TENSORFLOW) and context.has_cuda_build
    return is_tensorflow and context.release >= _FIRST_TO_NEED_NVML


def driver_libraries(context: CheckContext) -> Result | None:
    """Check that this environment can load the driver's libraries, even if the driver works."""
    facts = context.facts
    if not context.cards or not context.has_cuda_build:
        return None
    driver, nvml = facts.libraries.of("driver"), facts.libraries.of("nvml")
    link = facts.libraries.of("driver-link")
    needed = [driver] if facts.cuda.load_error else []
    needed += [nvml] if nvml and not nvml.loads and _needs_nvml(context) else []
    if needed:
        missing = [library for library in needed if library]
        names = units.listed([library.file for library in missing] or ["nvcuda.dll"])
        elsewhere = bool(missing) and all(library.found_when for library in missing)
        fix = Fix("Reinstall the NVIDIA driver with all of its libraries, and restart.")
        finding = context.finding(
            "launcher-env-differs" if elsewhere else "no-driver",
            facts.cuda.load_error,
            f"{context.label} needs {names}, from the driver, to list a GPU.",
            title=f"The driver's {names} cannot be loaded in this environment",
            fix=search_path_fix(context, "no-driver", missing) or fix,
        )
        return found(finding)
    if link and not link.loads and context.facts.libraries.of("cudnn"):
        cudnn_8 = version(facts.build.cudnn if facts.build else None)[:1] == (8,)
        finding = context.finding(
            "wsl-libcuda-not-found",
            "libcuda.so.1 is found, and libcuda.so is not.",
            severity=Severity.WARNING if cudnn_8 else Severity.INFO,
            fix=search_path_fix(context, "wsl-libcuda-not-found", [link]),
        )
        return found(finding)
    return Result(f"Found at {driver.path}" if driver and driver.path else "They load")


def driver_version(context: CheckContext) -> Result | None:
    built, ceiling, release = context.built_for, context.cuda_ceiling, context.cuda_release
    if not context.cards or not context.has_cuda_build:
        return None
    if not built or not ceiling:
        return Result("The build or the driver does not state its CUDA", outcome=Outcome.UNKNOWN)
    installed = context.facts.nvml.version
    versions = f"{context.label} is built for CUDA {dotted(built)}"
    # From CUDA 11, a driver runs the later releases of the same major version.
    too_old = ceiling < (built if built < (11,) else built[:1])
    if too_old or (release and () < version(installed) < (release.least_driver,)):
        wanted = f" to {release.least_driver} or later" if release else ""
        is_guest = context.facts.computer.wsl or context.facts.computer.container
        where = " on the host" if is_guest else ""
        fix = Fix(f"Update the NVIDIA driver{wanted}{where}, and restart.")
        if built >= (13,) and ceiling[0] == 12:  # Some cards have no later driver.
            fix = right_build(context)
        runs = f"Driver {installed or 'here'} runs CUDA up to {dotted(ceiling)}."
        return found(context.finding("driver-too-old", f"{versions}.", runs, fix=fix))
    if ceiling < built:
        return Result(f"{versions}, which this driver for {dotted(ceiling)} runs with few limits")
    return Result(f"{versions}, which this driver runs")
