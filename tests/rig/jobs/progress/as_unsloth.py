"""Importing this rewrites Hugging Face's Trainer in the way that Unsloth does."""

import inspect
import textwrap

from transformers import Trainer, trainer

NEW_NAMES = {
    "_inner_training_loop": "_fast_inner_training_loop",
    "get_batch_samples": "_unsloth_get_batch_samples",
    "training_step": "_unsloth_training_step",
}

for old, new in NEW_NAMES.items():
    names = dict(vars(trainer))
    exec(textwrap.dedent(inspect.getsource(getattr(Trainer, old))).replace(old, new, 1), names)
    setattr(Trainer, old, names[new])
