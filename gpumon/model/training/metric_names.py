"""This module tells from a metric's name what it measures, and which way it gets better."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Optional

from gpumon.model.readings.results import Goal

OBJECTIVE, REPORTED = "value", "intermediate_value"
"""Optuna gives these names to what a trial returns, and to what it reports on the way."""
_LOSS = r"\w*loss(es)?|cost|nll|elbo|\w*entropy|hinge|divergence"
_ERROR = r"err(or)?s?|r?msl?e|mae|mape|ppl|perplexity|wer|cer|fid|lpips|bpb|bpc"
_QUALITY = (
    r"(v|val|test|train)?acc(s|uracy|uracies)?\d*|top\d|map\d*|ap\d*|auc|auroc|auprc|f1|fbeta|m?iou"
    r"|dice|jaccard|(sacre)?bleu\d*|rouge\w*|r2|psnr|ssim|rewards?|pearsonr?|spearmanr?|matthews"
    r"|mcc|kappa|exact|ndcg|mrr|fitness"
)
_ONE_SIDED = r"precision|recall|sensitivity|specificity"
_VALIDATION = r"val|valid|validation|eval|dev|metrics|v(loss|acc)|val(loss|acc)"
_TEST = r"test(ing|loss|acc)?"
_TRAINING = r"train(ing)?|tr"
_SETTING = r"best|min|max|prev(ious)?|fn|func|scale|weights?|lambda|coef|threshold|target|patience"
_PREFERRED = (r"map50.95", r"acc", r"f1|iou|dice|auc|map")
"""Among several measures of quality, these lead, in this order."""


def _has(pattern: str, name: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in re.findall(r"[a-z0-9]+", name.lower()))


@lru_cache(maxsize=1024)
def goal_of(name: str) -> Goal:
    # The entropy of a policy or of a model's tokens is no loss.
    if _has(f"{_LOSS}|{_ERROR}", name) and not (_has("entropy", name) and not is_loss(name)):
        return Goal.LOW
    return Goal.HIGH if _has(f"{_QUALITY}|{_ONE_SIDED}", name) else Goal.UNKNOWN


def is_loss(name: str) -> bool:
    return _has(r"\w*loss(es)?|cross(entropy)?", name)


@lru_cache(maxsize=1024)
def is_held_out(name: str) -> bool:
    """Return whether a metric is measured on data that the model does not train on."""
    return _has(f"{_VALIDATION}|{_TEST}", name) and not _has(_TRAINING, name)


def names_a_split(name: str) -> bool:
    return _has(f"{_TRAINING}|{_TEST}|val|valid|validation|eval|dev", name)


def with_split_of(owner: str, name: str) -> str:
    """Return "val_loss" for the "loss" in `val_metrics`, and any other name as it is."""
    splits = [word for word in re.findall(r"[a-z0-9]+", owner.lower()) if names_a_split(word)]
    has_its_own = names_a_split(name) or is_held_out(name)
    return f"{splits[-1]}_{name}" if splits and not has_its_own else name


def is_a_metric(variable: str) -> bool:
    """Return whether a variable of the user's is named like a result, and not like a setting."""
    return goal_of(variable) is not Goal.UNKNOWN and not _has(_SETTING, variable)


@lru_cache(maxsize=1024)
def measure_of(name: str) -> str:
    """Return what a training metric has in common with its twin on the validation data."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    splits = f"{_TRAINING}|val|valid|validation|eval|dev|test|metrics|epoch|step|avg|mean"
    kept = " ".join(word for word in words if not re.fullmatch(splits, word))
    return re.sub(r"\bv?loss(es)?\b", "loss", re.sub(r"\bacc(s|uracy|uracies)\b", "acc", kept))


def leading_name(names: Iterable[str]) -> Optional[str]:
    """Return the metric that says most about a result, or None if none has a known goal."""
    known = [name for name in names if name == OBJECTIVE or goal_of(name) is not Goal.UNKNOWN]
    return min(known, key=_rank, default=None)


@lru_cache(maxsize=1024)
def _rank(name: str) -> tuple[int, ...]:
    """Put validation before a test, and that before training. Quality comes before the loss."""
    split = (1 if _has(_TEST, name) else 0) if is_held_out(name) else 2
    kind = 2 if is_loss(name) else 1 if goal_of(name) is Goal.LOW else 0
    if _has(_ONE_SIDED, name) and not _has("average", name):
        kind = 3  # Either can be perfect in a useless model.
    preferred = [re.search(pattern, name.lower()) is None for pattern in _PREFERRED]
    return (name != OBJECTIVE, split, kind, *preferred, len(name))
