"""Hugging Face's Trainer, with Accelerate beneath it."""

from gpumon.analysis.stacks.library import Frames, Library, Phase, Role

_TRAINER = r"transformers/trainer(_seq2seq)?\.py"
_IN_TRAIN = rf"{_TRAINER}:train$"

LIBRARY = Library(
    ("transformers", "accelerate", "peft", "trl", "safetensors"),
    covers=(
        (Phase.SAVING, Frames("_save_checkpoint|save_model|save_pretrained|save_state|save_file")),
        (Phase.BETWEEN_STEPS, Frames("log|_?evaluate", _TRAINER, inside=_IN_TRAIN)),
        (Phase.FETCH, Frames("get_batch_samples", _TRAINER)),
        (Phase.CALLBACK, Frames("call_event")),
        (Phase.BUILDING, Frames("from_pretrained")),
        (Phase.COPY, Frames("_prepare_inputs", _TRAINER)),
    ),
    phases=(
        (Phase.OVERHEAD, Frames("training_step", _TRAINER)),
        # The loop's own lines wait for the loss, so their time is the model's.
        (Phase.STEP, Frames(file=_TRAINER, inside=_IN_TRAIN)),
        (Phase.STEP, Frames("backward")),
        (Phase.STEP, Frames(file="^/transformers/generation/")),
    ),
    roles={
        Role.TRAINING_LOOP: Frames("train", _TRAINER),
        Role.HAS_ITS_BATCH: Frames("training_step", _TRAINER),
    },
    dialects=((("transformers", "pytorch"), Frames("train", _TRAINER)),),
)
