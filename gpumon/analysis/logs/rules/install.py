"""These rules find faults of the install: libraries that do not load, and unsuitable builds."""

import re
from collections import defaultdict
from collections.abc import Iterator

from gpumon.analysis.builds import LAST_TENSORFLOW_FOR_WINDOWS
from gpumon.analysis.knowledge import dotted, version
from gpumon.analysis.logs.clues import ANY_CUDA_11, Claim, Clues
from gpumon.analysis.logs.scanner import Hit
from gpumon.model import units
from gpumon.model.results.findings import Severity

_FINDING_BY_LIBRARY = {
    "no-driver": r"(libcuda\.so|nvcuda\.dll)",
    "tf-trt-missing": r"(lib)?nvinfer",
    "cupti-missing": r"(lib)?cupti",
    "cudnn-missing": r"(lib)?cudnn",
    "cusolver-missing": r"(lib)?cusolver",
    "cuda-libs-missing": r"(lib)?(cudart|cublas|cufft|curand|cusparse|nvjitlink|nvrtc)",
}
"""The name of a library that failed to load decides what is missing, and whether it matters."""
_FIRST_CUDNN_TO_NEED_ZLIB, _FIRST_CUDNN_9 = 8300, 9000
"""cuDNN prints its release as one number, with 8300 for 8.3."""
_REASON_WITHIN_CHARS = 120
"""A library that is named this soon after a failure is in the same message (heuristic)."""


def unloaded_libraries(clues: Clues) -> Iterator[Claim]:
    kinds: dict[str, list[Hit]] = defaultdict(list)
    failures = clues.of("cudnn-part-failed", "library-failed")
    for hit in clues.of("library-failed", "library-needed"):
        name, is_needed = hit.values["library"], hit.sign.name == "library-needed"
        kind = next((k for k, start in _FINDING_BY_LIBRARY.items() if re.match(start, name)), None)
        if is_needed and _is_part_of_a_failure(hit, failures):
            continue
        if is_needed and name == "libcuda.so":  # A working driver need not have this name.
            title = "The driver's library is not found under the name libcuda.so"
            yield Claim(
                "wsl-libcuda-not-found", [hit], title=title, is_guess=not clues.of("on-wsl")
            )
        elif kind:
            kinds[kind].append(hit)
    for kind in ("no-driver", "tf-trt-missing", "cupti-missing"):
        yield Claim(kind, kinds.pop(kind, []))
    if clues.of("on-wsl"):
        reasoning = "This is WSL, where the driver comes from Windows."
        yield Claim("wsl-gpu-not-exposed", clues.of("no-driver"), reasoning)
    yield from _missing_cuda_libraries(clues, kinds)


def _is_part_of_a_failure(hit: Hit, failures: list[Hit]) -> bool:
    """Return whether a library is only named in the message of an earlier failure.

    cuSOLVER is the exception: it is often present, and lacks the library that its error names.
    """
    return any(
        0 < hit.position - earlier.position < _REASON_WITHIN_CHARS
        and "cusolver" not in earlier.values.get("library", "")
        for earlier in failures
    )


def _missing_cuda_libraries(clues: Clues, kinds: dict[str, list[Hit]]) -> Iterator[Claim]:
    unnamed = clues.of("libraries-unnamed")
    if not kinds:
        reasoning = (
            "It does not say which. If you installed tensorflow[and-cuda], they are probably "
            "there, in a folder that TensorFlow does not search."
        )
        yield Claim("cuda-libs-missing", unnamed, reasoning, is_guess=True)
        return
    hits = sorted((hit for each in kinds.values() for hit in each), key=lambda hit: hit.position)
    files = list(dict.fromkeys(hit.as_written["library"].replace(" ", "") for hit in hits))
    name = next(iter(kinds)) if len(kinds) == 1 else "cuda-libs-missing"
    cuda, fix = clues.cuda("library-failed", "library-needed", "library-opened"), None
    if name == "cuda-libs-missing" and cuda and cuda < (12,):
        release = dotted(cuda)
        if cuda == ANY_CUDA_11:
            release = "11 (11.2 for TensorFlow 2.5 to 2.11)"
        folder = "bin folder on PATH" if clues.on_windows else "lib64 folder on LD_LIBRARY_PATH"
        fix = f"Install CUDA {release} with its cuDNN, put its {folder}, and restart your editor."
    everything = [*hits, *unnamed, *clues.of("explains-a-library")]
    yield Claim(name, everything, f"It could not load {units.listed(files[:9])}.", fix=fix)
    store = clues.of("store-python")
    if store:
        yield Claim("store-python-dll-search", [store[0], *hits], is_guess=True)


def cudnn_parts(clues: Clues) -> Iterator[Claim]:
    """Go by the reason that cuDNN gives, as the part that it names is often not what is missing."""
    cudnn = int(clues.value("cudnn_number", "gpu-at-work") or _FIRST_CUDNN_TO_NEED_ZLIB)
    for hit in clues.of("cudnn-part-failed"):
        why = hit.values["why"]
        if why.startswith(":libcuda.so:"):
            yield Claim("wsl-libcuda-not-found", [hit])
        elif why.startswith("code1455"):  # Windows' paging file is too small.
            yield Claim("out-of-ram", [hit])
        elif "undefinedsymbol" in why:
            yield Claim("cuda-libs-shadowed", [hit], "Parts of two different cuDNNs were loaded.")
        elif re.match(r":lib(nvrtc|cublas)", why):
            yield Claim("cuda-libs-missing", [hit])
        elif (
            why.startswith("code")
            and "cnn" in hit.values["part"]
            and cudnn >= _FIRST_CUDNN_TO_NEED_ZLIB
        ):
            reasoning = "If that file is there, what failed is the zlibwapi.dll that it needs."
            yield Claim("zlibwapi-missing", [hit], reasoning, is_guess=True)
        else:
            yield Claim("cudnn-missing", [hit])


def silent_zlib(clues: Clues) -> Iterator[Claim]:
    """Recognise a missing zlib by the exit code alone, as an editor can hide cuDNN's message."""
    cudnn = int(clues.value("cudnn_number", "gpu-at-work") or 0)
    is_explained = clues.of("cudnn-part-failed", "kernel-failed", "launch-failed", "tensorflow-oom")
    if _FIRST_CUDNN_TO_NEED_ZLIB <= cudnn < _FIRST_CUDNN_9 and not is_explained:
        reasoning = "The program ended without any message, after loading a cuDNN that needs zlib."
        yield Claim("zlibwapi-missing", clues.of("stack-check-exit"), reasoning, is_guess=True)


def jax_libraries(clues: Clues) -> Iterator[Claim]:
    """Report JAX's own checks of its libraries, which need a fix of their own."""
    fix = 'Let pip bring the libraries: pip install -U "jax[cuda12]". Leave LD_LIBRARY_PATH unset.'
    yield Claim("cudnn-version-mismatch", clues.of("jax-old-cudnn"), fix=fix)
    yield Claim("cuda-libs-missing", clues.of("jax-no-runtime"), fix=fix)


def libdevice(clues: Clues) -> Iterator[Claim]:
    """Only warn of a missing libdevice folder, as XLA looks for it even if it is never needed."""
    yield Claim("libdevice-missing", clues.of("no-libdevice-folder"), severity=Severity.WARNING)


def jax_build(clues: Clues) -> Iterator[Claim]:
    """Tell a JAX without CUDA from one whose plug-in failed, as both say that they have no CUDA."""
    lacks, failed = clues.of("jax-without-cuda"), clues.of("jax-plugin-failed")
    if failed:
        yield Claim("gpu-not-listed", [*failed, *lacks])
    else:
        fix = 'Install its CUDA plug-in in the same environment: pip install -U "jax[cuda12]"'
        yield Claim("cpu-only-build", lacks, title="JAX is installed without CUDA", fix=fix)


def torch_build(clues: Clues) -> Iterator[Claim]:
    """Report a CPU wheel only if no GPU is listed, as pip also names a wheel that it replaces."""
    wheel = clues.of("torch-cpu-wheel")
    if clues.of("torch-lists-no-gpu"):
        yield Claim("cpu-only-build", wheel, "PyTorch's version shows that it has no CUDA.")


def windows_release(clues: Clues) -> Iterator[Claim]:
    """Report a TensorFlow too new for a GPU on Windows, which up to 2.20 does not say so itself."""
    stated = version(clues.value("version", "tensorflow-version"))
    if stated:
        too_new = stated[:2] > LAST_TENSORFLOW_FOR_WINDOWS
    else:
        too_new = bool(clues.of("tensorflow-since-2-11"))
    if too_new and clues.on_windows and not clues.of("library-failed"):
        reasoning = "The log is from Windows, and from TensorFlow 2.11 or later."
        yield Claim("windows-native-tf", clues.of("gpu-not-listed"), reasoning)


def dll_load(clues: Clues) -> Iterator[Claim]:
    hits = clues.of("dll-load-failed")
    if not clues.of("msvc-runtime-missing"):
        reasoning = "Windows does not say which DLL failed. This is the most common cause."
        title = "A DLL failed to load, probably Microsoft's Visual C++ runtime"
        yield Claim("msvc-runtime-missing", hits, reasoning, title=title, is_guess=True)


def nothing_listed(clues: Clues) -> Iterator[Claim]:
    yield Claim("gpu-not-listed", clues.of("jax-lists-no-gpu", "torch-lists-no-gpu"))
