"""This module keeps a script's flags, and those of their values that cannot be secrets."""

import re
from collections.abc import Sequence
from typing import Callable

from gpumon.model.safe.words import ABOUT_A_SECRET, HIDDEN, is_a_small_number, is_plain, plain_words

_FLAG = re.compile(r"--[A-Za-z][\w.-]{0,63}|-[A-Za-z]")
_NAMED_VALUE = re.compile(r"(-{0,2}\+{0,2}[A-Za-z][\w./-]{0,63})=([^=].*|)", re.DOTALL)
_SIMPLE_VALUE = re.compile(r"[\w.,+/\\~\[\] -]*|[A-Za-z]:[\\/][\w./\\ -]*|(cuda|cpu):\d|\w+://\S*")
_FRACTION = re.compile(r"-?\d{1,3}\.\d{7,20}(e[-+]?\d\d)?", re.ASCII)
_FILE = re.compile(r"[\w./\\:~-]+\.(ya?ml|json|toml|cfg|ini|py|pth?|ckpt|h5|keras|safetensors)")
_ABOUT_TRAINING = re.compile(
    r"(model|arch|architecture|backbone|encoder|decoder|net|network|pretrained|tokenizer|variant"
    r"|optim|optimi[sz]er|opt|scheduler|schedule|sched|lr|learning|rate|loss|criterion|metric"
    r"|activation|act|norm|init|aug|augment|augmentation|sampler|strategy|method|algo|algorithm"
    r"|data|dataset|split|task|env|mode|phase|stage|train|training|trainer|val|valid|eval|test"
    r"|evaluation|batch|epoch|step|iter|iteration|seed|size|length|len|seq|dim|hidden|layer|head"
    r"|worker|device|gpu|accelerator|backend|precision|mixed|dtype|amp|config|cfg|checkpoint|ckpt"
    r"|resume|weight|output|out|save|log|logging|report|run|exp|experiment|project|fold"
    r"|decay|momentum|dropout|warmup|max|min|num|n|per|to|or|from|name|type|path|dir|file|fn)s?"
)
_SAFE_VALUES = re.compile(
    r"true|false|yes|no|none|null|auto|train|training|fit|eval|evaluate|val|validate|test|predict"
    r"|finetune|pretrain|detect|segment|classify|cpu|gpu|mps|cuda(:\d)?|(bf|fp|b?float)(16|32)"
    r"|adamw?|sgd|rmsprop|cosine|linear|\d{1,4}x\d{1,4}",
    re.IGNORECASE,
)


def arguments_to_keep(words: Sequence[str]) -> tuple[str, ...]:
    """Return the arguments for the user's own window and history, where plain values stay."""
    return _with_values(words, _plain_value)


def arguments_to_share(words: Sequence[str]) -> tuple[str, ...]:
    """Return the arguments for other people, with only the values that are known to be safe."""
    return _with_values(words, _safe_value)


def _with_values(words: Sequence[str], clean: Callable[[str, str], str]) -> tuple[str, ...]:
    """Pass each value through `clean`, along with its flag, or with "" if it has none."""
    result, flag = [], ""
    for word in words:
        named = _NAMED_VALUE.fullmatch(word)
        is_a_known_flag = word.startswith("--") and _has_a_known_part(word.partition("=")[0])
        if _hides_its_value(flag) and not is_a_known_flag:  # A secret may begin like a flag.
            result.append(clean(flag, word))
            flag = word if _FLAG.fullmatch(word) else ""
        elif named and is_plain(named[1]):
            result.append(f"{named[1]}={clean(named[1], named[2])}")
            flag = ""
        elif _FLAG.fullmatch(word) and is_plain(word):
            result.append(word)
            flag = word
        else:
            result.append(clean(flag, word))
            flag = ""  # A second value may be a positional argument.
    return tuple(result)


def _hides_its_value(flag: str) -> bool:
    return ABOUT_A_SECRET.search(flag) is not None


def _parts_of(flag: str) -> list[str]:
    return re.findall(r"[a-z]+", flag.lower())


def _has_a_known_part(flag: str) -> bool:
    return any(map(_ABOUT_TRAINING.fullmatch, _parts_of(flag)))


def _plain_value(flag: str, value: str) -> str:
    if re.fullmatch(r"\d\d?", value):  # This is no secret, even in --num_key_value_heads 8.
        return value
    if _hides_its_value(flag) or not _SIMPLE_VALUE.fullmatch(value):
        return HIDDEN
    if is_a_small_number(value):
        return value
    if _FRACTION.fullmatch(value) and flag != "-p":  # A random search draws many digits.
        return f"{float(value):.6g}"
    return HIDDEN if flag == "-p" or re.match(r"-p.", value) else plain_words(value)


def _safe_value(flag: str, value: str) -> str:
    plain = _plain_value(flag, value)
    if HIDDEN in plain:  # The rest may be more of the same token.
        return HIDDEN
    parts = _parts_of(flag)
    is_about_training = bool(parts) and all(map(_ABOUT_TRAINING.fullmatch, parts))
    is_about_training = is_about_training and parts not in (["name"], ["n"], ["to"], ["from"])
    is_safe_itself = (
        all(map(is_a_small_number, value.split(",")))
        or _SAFE_VALUES.fullmatch(value)
        or _FILE.fullmatch(value)
        or "://" in value  # Only the URL's host is left.
    )
    return plain if is_safe_itself or (is_about_training and " " not in value) else HIDDEN
