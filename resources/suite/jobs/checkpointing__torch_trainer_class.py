import torch
from common import FIXED, FOREVER, data, step_done
from torch.utils.data import DataLoader, TensorDataset
from torch_common import Net, device


class Trainer:
    def __init__(self, model, loader, save_every):
        self.model, self.loader, self.save_every = model.to(device), loader, save_every
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
        self.global_step, self.history = 0, []

    def _run_batch(self, source, targets):
        self.optimizer.zero_grad(set_to_none=True)
        loss = torch.nn.functional.cross_entropy(self.model(source), targets)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        self.history.append(loss.item())

    def _snapshot(self):
        state = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
        torch.save(state, "snapshot.pt")  # blamed

    def train(self, epochs):
        for _ in range(epochs):
            for source, targets in self.loader:
                self._run_batch(source.to(device), targets.to(device))
                self.global_step += 1
                if self.global_step % self.save_every == 0:
                    self._snapshot()
                step_done(len(source))


if __name__ == "__main__":
    dataset = TensorDataset(*map(torch.from_numpy, data()))
    loader = DataLoader(dataset, batch_size=64, shuffle=True)
    Trainer(Net(), loader, save_every=5000 if FIXED else 8).train(FOREVER)
