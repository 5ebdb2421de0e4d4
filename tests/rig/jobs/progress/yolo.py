import tiny_yolo
from common import BATCH, CASE, EPOCHS, STEPS, validate, work


def interrupt_the_second_epoch(trainer):
    if trainer.epoch == 1:
        raise KeyboardInterrupt


options = tiny_yolo.options(STEPS * BATCH, BATCH) | {"batch": BATCH, "epochs": EPOCHS}
paced = {"on_train_batch_end": work, "on_val_start": validate}
if CASE == "resumed":
    try:
        tiny_yolo.model(on_train_epoch_start=interrupt_the_second_epoch).train(**options)
    except KeyboardInterrupt:
        tiny_yolo.model("train/weights/last.pt", **paced).train(resume=True)
else:
    tiny_yolo.model(**paced).train(**options, time=100 / 3600 if CASE == "time limit" else None)
