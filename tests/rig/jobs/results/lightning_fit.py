import lightning
import torch
from lightning.pytorch import loggers
from torch.utils.data import DataLoader
from truth import BATCH, CASE, EPOCHS, X_VAL, Y_VAL, X, Y, tell, work


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 2)

    def training_step(self, batch):
        work()
        loss = torch.nn.functional.cross_entropy(self.layer(batch[0]), batch[1])
        self.log("train_loss", loss, on_step=False, on_epoch=True)
        return loss

    def validation_step(self, batch):
        loss = torch.nn.functional.cross_entropy(self.layer(batch[0]), batch[1])
        self.log("val_loss", loss, prog_bar=True)

    def on_train_epoch_end(self):
        wanted = ["val_loss"] if CASE == "no logger" else ["val_loss", "train_loss"]
        tell(self.current_epoch + 1, **{n: self.trainer.callback_metrics[n] for n in wanted})

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.1)


def main():
    lightning.seed_everything(0)
    kind = loggers.TensorBoardLogger if CASE == "tensorboard" else loggers.CSVLogger
    logger = CASE != "no logger" and kind("logs")
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=EPOCHS, logger=logger)
    pairs = ((X, Y), (X_VAL, Y_VAL))
    training, validation = (DataLoader(list(zip(*p, strict=True)), BATCH) for p in pairs)
    trainer.fit(Model(), training, validation)
    if CASE == "validates afterwards":
        trainer.validate(Model(), validation)


main()
