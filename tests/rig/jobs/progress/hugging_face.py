import os
import tempfile

import torch
import transformers
from common import BATCH, CASE, EPOCHS, X, Y, validate, work

if CASE == "unsloth":
    import as_unsloth  # noqa: F401


class Model(torch.nn.Linear):
    def forward(self, x, labels):
        work()
        return {"loss": ((super().forward(x) - labels) ** 2).mean()}


class Validation(transformers.TrainerCallback):
    on_epoch_end = validate


options = transformers.TrainingArguments(
    os.path.join(tempfile.gettempdir(), "unused"),
    per_device_train_batch_size=BATCH,
    num_train_epochs=EPOCHS,
    logging_steps=10,
    save_strategy="no",
    report_to=[],
)
rows = [{"x": torch.tensor(x), "labels": torch.tensor(y)} for x, y in zip(X, Y)]
trainer = transformers.Trainer(Model(4, 1), options, train_dataset=rows, callbacks=[Validation()])
trainer.remove_callback(transformers.ProgressCallback)
trainer.train()
