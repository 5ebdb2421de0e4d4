"""It shrinks each full-size photo again in every epoch."""

import numpy as np
import torch
from common import CLASSES, FIXED, FOREVER, random, step_done
from PIL import Image
from torch_common import Net, device
from tqdm import tqdm


class Photos(torch.utils.data.Dataset):
    def __init__(self, count):
        self.images = [Image.fromarray(a) for a in random.integers(0, 255, (count, 200, 200), "u1")]
        if FIXED:
            self.images = [image.resize((16, 8), Image.LANCZOS) for image in self.images]

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        image = self.images[index]
        if not FIXED:
            image = image.resize((16, 8), Image.LANCZOS)  # blamed
        return np.asarray(image, "float32").ravel() / 255, index % CLASSES


def train_one_epoch(model, loader, optimizer):
    bar = tqdm(loader, leave=False)
    for images, labels in bar:
        images, labels = images.to(device), labels.to(device)
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        bar.set_postfix(loss=loss.item(), refresh=False)
        step_done(len(labels))


model = Net().to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
loader = torch.utils.data.DataLoader(Photos(2048), batch_size=64, shuffle=True)
for _ in range(FOREVER):
    train_one_epoch(model, loader, optimizer)
