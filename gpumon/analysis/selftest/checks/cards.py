"""These checks ask which cards the framework may see, and whether its build has code for them."""

from collections.abc import Iterator
from dataclasses import replace

from gpumon.analysis.builds import lacks_code
from gpumon.analysis.knowledge import dotted
from gpumon.analysis.selftest.advice import right_build
from gpumon.analysis.selftest.context import Card, CheckContext, Result, found
from gpumon.model import units
from gpumon.model.readings.gpus import Generation
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.findings import Finding, Severity
from gpumon.model.results.self_tests import Outcome
from gpumon.model.selftest.changes import Variable

_VARIABLE = "CUDA_VISIBLE_DEVICES"
_LAST_KNOWN_TO_FAIL_ON_BLACKWELL = (2, 20)
"""Users report that TensorFlow up to this release fails on RTX 50 cards, even after compiling."""
_ENOUGH_CACHE_BYTES = 2 << 30
"""This is twice the driver's default, which a framework's kernels can exceed."""
_LARGEST_CACHE_BYTES = 4 << 30  # The driver allows no more.


def visibility(context: CheckContext) -> Result | None:
    value, cards = context.facts.variable(_VARIABLE), context.cards
    if not cards:
        return None
    details = [_numbering(context, card) for card in cards]
    seen = sum(card.number is not None for card in cards)
    stated = f'{_VARIABLE} is "{value[:80]}"' if value is not None else f"{_VARIABLE} is not set"
    if not seen:
        where = "the run configuration, the kernel or the shell's start-up file"
        text = f"Remove {_VARIABLE} from where it is set, such as {where}."
        finding = context.finding(
            "cuda-visible-devices",
            f"{stated}.",
            *details,
            title=f'{_VARIABLE}="{(value or "")[:40]}" hides every GPU',
            fix=context.unset_fix(_VARIABLE, text),
        )
        return found(finding, details)
    for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME"):
        if context.uses(FrameworkName.JAX) and context.facts.variable(name) == "cpu":
            finding = context.finding(
                "cuda-visible-devices",
                f'{name} is "cpu".',
                title=f"{name} keeps JAX on the CPU",
                explanation="JAX uses only the platforms that this variable names.",
                fix=context.unset_fix(name, f"Remove {name} from where it is set."),
            )
            return found(finding, details)
    if len(cards) == 1:
        return Result(f"{stated}, and the card is visible", details=details)
    summary = f"{stated}; {seen} of {len(cards)} cards are visible. {'. '.join(details)}"
    return Result(summary, details=details)


def _numbering(context: CheckContext, card: Card) -> str:
    name = context.framework.name.value if context.framework else "CUDA"
    theirs = f"hidden from {name}" if card.number is None else f"GPU {card.number} in {name}"
    numbers = f"GPU {card.gpu.index} in nvidia-smi, {theirs}" if card.gpu else theirs
    return f"{card.name}: {numbers}"


def card_code(context: CheckContext) -> Result | None:
    framework = context.framework
    cards = [card for card in context.cards if card.number is not None] or context.cards
    if framework is None or not framework.cuda_build or not cards:
        return None
    findings = list(
        filter(None, (_missing_code(context, card, card is cards[0]) for card in cards))
    )
    if framework.portable_code and any(finding.id == "gpu-too-new" for finding in findings):
        findings += _cache_findings(context)
    if context.facts.variable("CUDA_FORCE_PTX_JIT") == "1":
        fix = context.unset_fix("CUDA_FORCE_PTX_JIT")
        title = "CUDA_FORCE_PTX_JIT makes the driver compile every kernel"
        findings.append(context.finding("slow-start", "It is set to 1.", title=title, fix=fix))
    if findings:
        return Result(findings[0].title, findings)
    if not framework.machine_code or cards[0].capability is None:
        return Result("Its files do not list the cards that it supports", outcome=Outcome.UNKNOWN)
    return Result(f"Ready for the {units.listed(list(dict.fromkeys(c.name for c in cards)))}")


def _missing_code(context: CheckContext, card: Card, is_first: bool) -> Finding | None:
    framework, capability, release = context.framework, card.capability, context.cuda_release
    if framework is None or capability is None:
        return None
    if framework.machine_code:
        if not lacks_code(capability, framework):
            return None
        too_old = capability < max(framework.machine_code)
        codes = units.listed([units.capability(code) for code in framework.machine_code])
        has = f"{context.label} has code for compute capability {codes}."
    elif release and framework.name is not FrameworkName.TENSORFLOW:
        too_old = capability < release.oldest_card
        # JAX's plug-in does not state its minor release, and compiles for the card itself.
        if not too_old and (capability <= release.newest_card or context.uses(FrameworkName.JAX)):
            return None
        has = f"{context.label} is built for CUDA {dotted(context.built_for)}."
    else:
        return None
    can_compile = any(code <= capability for code in framework.portable_code)
    too_old = too_old and not can_compile
    title = f"{context.label} {'no longer supports' if too_old else 'has no ready code for'} the"
    fails = not can_compile or _known_to_fail(context, capability)
    finding = context.finding(
        "gpu-too-old" if too_old else "gpu-too-new",
        f"The card is the {card.label}.",
        has,
        "The driver has to compile the build's kernels for it." if can_compile else None,
        title=f"{title} {card.name}",
        severity=None if fails and is_first else Severity.WARNING,
        fix=right_build(context) if is_first else None,
    )
    # Such a build sometimes works, so only the live test can call the card unusable.
    return replace(finding, stops=None) if can_compile else finding


def _known_to_fail(context: CheckContext, capability: int) -> bool:
    if capability >= Generation.BLACKWELL:
        return context.release[:2] <= _LAST_KNOWN_TO_FAIL_ON_BLACKWELL
    return context.built_for < (11,)


def _cache_findings(context: CheckContext) -> Iterator[Finding]:
    size = context.facts.variable("CUDA_CACHE_MAXSIZE")
    if context.facts.variable("CUDA_CACHE_DISABLE") == "1":
        fix = context.unset_fix("CUDA_CACHE_DISABLE")
        yield context.finding("compile-cache-small", "CUDA_CACHE_DISABLE is 1.", fix=fix)
    elif not (size and size.isdecimal() and int(size[:20]) >= _ENOUGH_CACHE_BYTES):
        larger = Variable("CUDA_CACHE_MAXSIZE", str(_LARGEST_CACHE_BYTES))
        yield context.finding(
            "compile-cache-small",
            f"CUDA_CACHE_MAXSIZE is {size[:20] if size else 'not set, which means 1 GB or less'}.",
            fix=context.setting_fix("compile-cache-small", "Let the cache grow to 4 GB.", larger),
        )
