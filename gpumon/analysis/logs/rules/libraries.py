"""Which library failed to load decides whether that is fatal, and what is missing."""

import re
from collections import defaultdict
from collections.abc import Iterator

from gpumon.analysis.knowledge import dotted
from gpumon.analysis.logs.clues import Claim, Clues
from gpumon.analysis.logs.scanner import Hit
from gpumon.model import units
from gpumon.model.results.findings import Severity

_KINDS = {
    "no-driver": r"(libcuda\.so|nvcuda\.dll)",
    "tf-trt-missing": r"(lib)?nvinfer",
    "cupti-missing": r"(lib)?cupti",
    "cudnn-missing": r"(lib)?cudnn",
    "cusolver-missing": r"(lib)?cusolver",
    "cuda-libs-missing": r"(lib)?(cudart|cublas|cufft|curand|cusparse|nvjitlink|nvrtc)",
}
_FIRST_CUDNN_TO_NEED_ZLIB, _FIRST_CUDNN_9 = 8300, 9000
_REASON_WITHIN = 120


def unloaded(clues: Clues) -> Iterator[Claim]:
    kinds: dict[str, list[Hit]] = defaultdict(list)
    failures = clues.of("cudnn-part-failed", "library-failed")
    for hit in clues.of("library-failed", "library-needed"):
        name, is_needed = hit.values["library"], hit.sign.name == "library-needed"
        kind = next((kind for kind, start in _KINDS.items() if re.match(start, name)), None)
        if is_needed and _only_gives_a_reason(hit, failures):
            continue
        if is_needed and name == "libcuda.so":  # A working driver need not have this name.
            title = "The driver's library is not found under the name libcuda.so"
            yield Claim(
                "wsl-libcuda-not-found", [hit], title=title, is_guess=not clues.of("on-wsl")
            )
        elif kind:
            kinds[kind].append(hit)
    for kind in ("no-driver", "tf-trt-missing", "cupti-missing"):
        if kind in kinds:
            yield Claim(kind, kinds.pop(kind))
    if (lost := clues.of("no-driver")) and clues.of("on-wsl"):
        yield Claim(
            "wsl-gpu-not-exposed", lost, "This is WSL, where the driver comes from Windows."
        )
    yield from _missing(clues, kinds)


def _only_gives_a_reason(hit: Hit, failures: list[Hit]) -> bool:
    """cuSOLVER is the exception: it is often there, and lacks what its error names."""
    return any(
        0 < hit.position - earlier.position < _REASON_WITHIN
        and "cusolver" not in earlier.values.get("library", "")
        for earlier in failures
    )


def _missing(clues: Clues, kinds: dict[str, list[Hit]]) -> Iterator[Claim]:
    unnamed = clues.of("libraries-unnamed")
    if not kinds:
        if unnamed:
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
        # Every CUDA 11 gives its runtime the name of 11.0.
        release = "11 (11.2 for TensorFlow 2.5 to 2.11)" if cuda == (11, 0) else dotted(cuda)
        folder = "bin folder on PATH" if clues.on_windows else "lib64 folder on LD_LIBRARY_PATH"
        fix = f"Install CUDA {release} with its cuDNN, put its {folder}, and restart your editor."
    everything = [*hits, *unnamed, *clues.of("explains-a-library")]
    yield Claim(name, everything, f"It could not load {units.listed(files[:9])}.", fix=fix)
    if clues.of("store-python"):
        yield Claim(
            "store-python-dll-search", [*clues.of("store-python")[:1], *hits], is_guess=True
        )


def cudnn_parts(clues: Clues) -> Iterator[Claim]:
    """cuDNN names the part that it was opening, which is often not what is missing."""
    version = int(clues.value("cudnn_number", "gpu-at-work") or _FIRST_CUDNN_TO_NEED_ZLIB)
    for hit in clues.of("cudnn-part-failed"):
        why = hit.values["why"]
        if why.startswith(":libcuda.so:"):
            yield Claim("wsl-libcuda-not-found", [hit])
        elif why.startswith("code1455"):  # Windows's paging file is too small.
            yield Claim("out-of-ram", [hit])
        elif "undefinedsymbol" in why:
            yield Claim("cuda-libs-shadowed", [hit], "Parts of two different cuDNNs were loaded.")
        elif re.match(r":lib(nvrtc|cublas)", why):
            yield Claim("cuda-libs-missing", [hit])
        elif (
            why.startswith("code")
            and "cnn" in hit.values["part"]
            and version >= _FIRST_CUDNN_TO_NEED_ZLIB
        ):
            reasoning = "If that file is there, what failed is the zlibwapi.dll that it needs."
            yield Claim("zlibwapi-missing", [hit], reasoning, is_guess=True)
        else:
            yield Claim("cudnn-missing", [hit])


def silent_zlib(clues: Clues) -> Iterator[Claim]:
    """An editor can swallow cuDNN's last words, and show only the exit code."""
    version = int(clues.value("cudnn_number", "gpu-at-work") or 0)
    exits = clues.of("stack-check-exit")
    is_explained = clues.of("cudnn-part-failed", "kernel-failed", "launch-failed", "tensorflow-oom")
    if exits and _FIRST_CUDNN_TO_NEED_ZLIB <= version < _FIRST_CUDNN_9 and not is_explained:
        reasoning = "The program ended without a word, after loading a cuDNN that needs zlib."
        yield Claim("zlibwapi-missing", exits, reasoning, is_guess=True)


def for_jax(clues: Clues) -> Iterator[Claim]:
    """JAX checks its libraries before it looks for a card, and its fixes are its own."""
    fix = 'Let pip bring the libraries: pip install -U "jax[cuda12]". Leave LD_LIBRARY_PATH unset.'
    if hits := clues.of("jax-old-cudnn"):
        yield Claim("cudnn-version-mismatch", hits, fix=fix)
    if hits := clues.of("jax-no-runtime"):
        yield Claim("cuda-libs-missing", hits, fix=fix)


def libdevice(clues: Clues) -> Iterator[Claim]:
    """The folder is looked for whether or not the program turns out to need it."""
    if hits := clues.of("no-libdevice-folder"):
        yield Claim("libdevice-missing", hits, severity=Severity.WARNING)
