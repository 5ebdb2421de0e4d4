import torch
import transformers
from truth import BATCH, EPOCHS, X_VAL, Y_VAL, X, Y, tell, work


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 2)

    def forward(self, x, labels):
        if self.training:
            work()
        logits = self.layer(x)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


class Teller(transformers.TrainerCallback):
    def on_log(self, args, state, control, logs, **_):
        wanted = logs.keys() & {"loss", "eval_loss", "eval_accuracy"}
        tell(state.epoch, **{name: logs[name] for name in wanted})


if __name__ == "__main__":
    options = transformers.TrainingArguments(
        "out",
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=BATCH,
        learning_rate=0.1,
        eval_strategy="epoch",
        save_strategy="no",
        logging_steps=2,
        report_to=[],
        use_cpu=True,
    )
    trainer = transformers.Trainer(
        Model(),
        options,
        train_dataset=[{"x": x, "labels": y} for x, y in zip(X, Y, strict=True)],
        eval_dataset=[{"x": x, "labels": y} for x, y in zip(X_VAL, Y_VAL, strict=True)],
        compute_metrics=lambda p: {"accuracy": (p.predictions.argmax(1) == p.label_ids).mean()},
        callbacks=[Teller()],
    )
    trainer.train()
