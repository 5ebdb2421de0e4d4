from faults import FAULT, announce

# isort: split
import tiny_yolo


def slow_callback(trainer):
    sum(range(5_000_000))  # blamed for callback


sizes = {"pictures": (400, 8, 1500), "validation": (8, 400)}.get(FAULT, (400, 8))
model = tiny_yolo.model("tiny.yaml" if FAULT else "yolo11n.yaml", on_train_batch_end=announce)
if FAULT == "callback":
    model.add_callback("on_train_batch_end", slow_callback)
options = tiny_yolo.options(*sizes) | {"imgsz": 32 if FAULT else 64}
model.train(**options, batch=8, epochs=1000, patience=0)  # blamed for pictures, validation
