"""Which cards the framework may see, and what each is called where."""

from gpumon.analysis.selftest.cards import Card
from gpumon.analysis.selftest.context import CheckContext, Result, found
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.selftest.changes import Variable

_VARIABLE = "CUDA_VISIBLE_DEVICES"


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
            fix=context.variable_fix(text, Variable(_VARIABLE, None)),
        )
        return found(finding, details)
    for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME") if context.uses(FrameworkName.JAX) else ():
        if context.facts.variable(name) == "cpu":
            finding = context.finding(
                "cuda-visible-devices",
                f'{name} is "cpu".',
                title=f"{name} keeps JAX on the CPU",
                explanation="JAX uses only the platforms that this variable names.",
                fix=context.variable_fix(
                    f"Remove {name} from where it is set.", Variable(name, None)
                ),
            )
            return found(finding, details)
    if len(cards) == 1:
        return Result(f"{stated}, and the card is visible", details=details)
    return Result(
        f"{stated}; {seen} of {len(cards)} cards are visible. {'. '.join(details)}", details=details
    )


def _numbering(context: CheckContext, card: Card) -> str:
    name = context.framework.name.value if context.framework else "CUDA"
    theirs = f"hidden from {name}" if card.number is None else f"GPU {card.number} in {name}"
    numbers = f"GPU {card.gpu.index} in nvidia-smi, {theirs}" if card.gpu else theirs
    return f"{card.name}: {numbers}"
