import lightning
import torch
from common import BATCH, CASE, EPOCHS, X, Y, hold, validate, work


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, batch_idx):
        work()
        loss = ((self.layer(batch[0]) - batch[1]) ** 2).mean()
        self.log("loss", loss, prog_bar=True)
        return loss

    def on_train_epoch_start(self):
        if CASE == "starting an epoch" and self.current_epoch == 3:
            hold()

    def on_train_epoch_end(self):
        validate()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


rows = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
LIMITS = {
    "step limit": {"max_epochs": 1000, "max_steps": 60, "accumulate_grad_batches": 5},
    "step limit out of reach": {"max_epochs": 6, "max_steps": 100, "accumulate_grad_batches": 5},
    "time limit": {"max_time": {"seconds": 100}},
}
trainer = lightning.Trainer(
    **LIMITS.get(CASE, {"max_epochs": EPOCHS}),
    logger=False,
    enable_checkpointing=False,
    enable_model_summary=False,
    enable_progress_bar=False,
)
trainer.fit(Model(), torch.utils.data.DataLoader(rows, BATCH))
