"""A tiny Ultralytics detector and made-up pictures for it, in the current folder."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

Path("config/Ultralytics").mkdir(parents=True)
Path("config/Ultralytics/Arial.ttf").touch()  # It would download this font.
os.environ.update(YOLO_CONFIG_DIR=str(Path("config").resolve()), YOLO_VERBOSE="false")

from ultralytics import YOLO  # noqa: E402

MODEL = """
nc: 1
backbone: [[-1, 1, Conv, [8, 3, 2]], [-1, 1, Conv, [8, 3, 2]], [-1, 1, Conv, [16, 3, 2]]]
head: [[[2], 1, Detect, [nc]]]
"""


def options(pictures, to_validate, side=32):
    """Write the data set, and return the options with which to train on it."""
    pixels = np.random.default_rng(0).integers(0, 255, (side, side, 3), "uint8")
    Image.fromarray(pixels).save("picture.jpg")
    for part, count in (("train", pictures), ("val", to_validate)):
        for kind in ("images", "labels"):
            Path(kind, part).mkdir(parents=True)
        for number in range(count):
            os.link("picture.jpg", f"images/{part}/{number}.jpg")
            Path(f"labels/{part}/{number}.txt").write_text("0 0.5 0.5 0.6 0.6")
    here = Path.cwd()
    Path("data.yaml").write_text(f"{{path: {here}, train: images/train, val: images/val, nc: 1}}")
    return {"data": "data.yaml", "imgsz": 32, "amp": False, "plots": False, "project": here}


def model(file="tiny.yaml", **callbacks):
    Path("tiny.yaml").write_text(MODEL)
    detector = YOLO(file)
    for event, callback in callbacks.items():
        detector.add_callback(event, callback)
    return detector
