"""The answers at a Python prompt, and the output of nvidia-smi and of PyTorch's collect_env."""

import re
from collections.abc import Iterator

from gpumon.analysis.knowledge import version
from gpumon.analysis.logs.clues import Claim, Clues
from gpumon.analysis.thresholds import Cards
from gpumon.model.results.findings import Severity

_NEXT_PROMPT = re.compile(r"(?m)^\s*(>>>|In ?\[|\$ |\(\w+\) )")
_ANSWER = re.compile(r"(?m)^\s*(?:Out ?\[\d+\]:\s*)?(\[\]|False|True|None|''|\d[\d.]*|\[P.*)\s*$")
_NO = ("[]", "False", "None", "''", "0")
_MEMORY_AND_LOAD = re.compile(r"(\d{1,7})MiB */ *(\d{1,7})MiB[ |]+(\d{1,3})%")


def answered_no(clues: Clues) -> Iterator[Claim]:
    """A framework may print pages of messages between the question and its answer."""
    for hit in clues.of("asks-for-gpus"):
        question = hit.message.strip()
        after = clues.tail.rpartition(question)[2] if question in clues.tail else ""
        answer = _ANSWER.search(_NEXT_PROMPT.split(after, maxsplit=1)[0])
        is_typed = _NEXT_PROMPT.match(question) or " -c " in question
        if answer and answer[1] in _NO and (is_typed or answer[1] == "[]"):
            is_of_the_build = re.search(r"is_built_with_cuda|version\.cuda", question)
            name = "cpu-only-build" if is_of_the_build else "gpu-not-listed"
            yield Claim(name, [hit], f"The answer is {answer[1]}.")
    if (listed := clues.of("only-cpus-listed")) and not clues.of("asks-for-cpus"):
        yield Claim("gpu-not-listed", listed)


def driver_against_the_build(clues: Clues) -> Iterator[Claim]:
    built, symptoms = clues.of("torch-built-for"), clues.of("torch-lists-no-gpu")
    if not (built and symptoms):
        return
    cuda, driver = (
        "{cuda}.{minor}".format(**built[0].values),
        clues.value("driver", "driver-version"),
    )
    least = max((r.least_driver for r in clues.releases if r.cuda <= version(cuda)), default=0)
    if driver and version(driver)[0] < least:
        reasoning = f"PyTorch's CUDA {cuda} needs driver {least} or later, and this is {driver}."
        yield Claim("driver-too-old", [*built, *clues.of("driver-version")], reasoning)
    elif lacks := clues.of("collected-no-driver"):
        yield Claim("no-driver", lacks, "PyTorch has CUDA, but finds no driver.", is_guess=True)


def nvidia_smi(clues: Clues) -> Iterator[Claim]:
    works = any(hit.sign.is_proof for hit in clues.hits)
    if (missing := clues.of("smi-missing")) and not works:
        yield Claim("no-driver", missing, "nvidia-smi comes with the driver.", is_guess=True)
    if (hits := clues.of("smi-without-cuda")) and not works:
        reasoning = "nvidia-smi finds no CUDA in the driver, as in a container that was given none."
        yield Claim("docker-no-gpu", hits, reasoning, is_guess=True)
    if errors := clues.of("smi-error"):
        yield Claim("driver-failing", errors, "nvidia-smi cannot read the card.", is_guess=True)
    if not (table := clues.of("smi-table")):
        return
    cards = [tuple(map(int, card)) for card in _MEMORY_AND_LOAD.findall(clues.tail)]
    if cards and all(used >= Cards.FULL_SHARE * total > 0 == load for used, total, load in cards):
        reasoning = "nvidia-smi shows the card's memory full, while the card does no work."
        yield Claim("gpu-memory-held", table, reasoning, Severity.WARNING, is_guess=True)
