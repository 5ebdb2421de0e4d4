"""This is the one rule for whether a line of code takes a training step."""

import re
from enum import IntEnum
from functools import lru_cache

_NOT_A_CALL = re.compile(r"""\bdef \w+|"[^"]*"|'[^']*'|#.*""")
_CALL = re.compile(
    r"(?<!\w)(?=(?:(?P<owner>\w*)(?:\[[^][]*\]|\(\))*(?P<dot>\.)|(?<!\.))(?P<name>\w+)\()"
)
"""This is a lookahead, so that it finds both calls in `self.optimizers().step()`."""
_STEP_FUNCTION = re.compile(
    r"backward|apply_(gradients|updates)|GradientTape|(step|update)_fn|\w*_step(_\w+)?"
    r"|_?train_((on|one|single)_)?(batch|iter|iteration)"
)
_OTHER_KIND_OF_STEP = re.compile(
    r"(^|_)(e?val\w*|test|pred\w*|infer\w*|decode|sample|env|sim\w*|physics|time|sched\w*|lr"
    r"|rnn|lstm|gru|cell|global|on|log|get|set)_(\w+_)?step"
)
"""Any other `*_step` counts, as its name may be all that shows of a jitted function."""
_LOOP_FUNCTION = re.compile(r"train(_one\w*|_epoch|_loop)?")
_OPTIMIZER = re.compile(r"(?i)(?!.*(sched|option)).*(opt|sgd|adam|solver|scaler|engine|trainer)")
"""A scheduler, an environment, a progress bar and a dict have a `step` or an `update` too."""
_RUNS_A_TRAINING_OP = re.compile(
    r"(?i)[\s\[(]*$|[^={]*(train(?!_(acc|loss))|\bopt|_opt|minimi|update)"
)
"""A session also runs metrics. Arguments that are on the next line are assumed to train."""
_SETS_THE_MODE = re.compile(r"(mode=)?(True|False)?\)")
_RENEWS_THE_WEIGHTS = re.compile(
    r"(?P<name>\w*(params|weights|theta|(train|opt)_state|state(?=.*(batch|loss|metrics))))\b"
    r".*= (self\.)?\w+\((?P=name),"
)
"""JAX code steps with `params, loss = sgd(params, batch)`, whatever the function is called."""


class Steps(IntEnum):
    NONE = 0
    MANY = 1
    """The line calls a function that usually has its own loop, such as `train_one_epoch`."""
    ONE = 2


@lru_cache(maxsize=4096)
def steps_taken(line: str) -> Steps:
    code = _NOT_A_CALL.sub("", line).strip()
    taken = max(map(_steps_taken_by, _CALL.finditer(code)), default=Steps.NONE)
    if taken is Steps.NONE and _RENEWS_THE_WEIGHTS.match(code):
        return Steps.ONE
    return taken


def calls_a_step(text: str) -> bool:
    """Return whether a line trains the model, by one step or by many."""
    return steps_taken(text) is not Steps.NONE


def _steps_taken_by(call: "re.Match[str]") -> Steps:
    owner, name, arguments = call["owner"] or "", call["name"], call.string[call.end("name") + 1 :]
    is_foreign_method = call["dot"] and not _OPTIMIZER.match(owner)
    if name in ("step", "update"):
        return Steps.NONE if is_foreign_method else Steps.ONE
    if name == "run" and owner.lstrip("_").startswith("sess"):
        return Steps.ONE if _RUNS_A_TRAINING_OP.match(arguments) else Steps.NONE
    if name == "train" and is_foreign_method and _SETS_THE_MODE.match(arguments):
        return Steps.NONE
    if _STEP_FUNCTION.fullmatch(name):
        return Steps.NONE if _OTHER_KIND_OF_STEP.search(name) else Steps.ONE
    return Steps.MANY if _LOOP_FUNCTION.fullmatch(name) else Steps.NONE
