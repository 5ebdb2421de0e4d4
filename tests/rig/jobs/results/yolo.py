import sys
from pathlib import Path

from truth import BATCH, STEPS, work

sys.path.append(str(Path(__file__).parents[1] / "progress"))
import tiny_yolo

options = tiny_yolo.options(STEPS * BATCH, BATCH) | {"batch": BATCH, "epochs": 12}
tiny_yolo.model(on_train_batch_end=work).train(**options)
