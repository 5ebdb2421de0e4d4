"""It writes a sheet of generated images after every step."""

import torch
from common import BATCH, FEATURES, FIXED, FOREVER, random, step_done
from PIL import Image
from torch import nn
from torch_common import Net, device

generator = nn.Sequential(nn.Linear(100, 1024), nn.ReLU(), nn.Linear(1024, FEATURES)).to(device)
critic = Net().to(device)
opt_g = torch.optim.Adam(generator.parameters(), 2e-4, betas=(0.5, 0.999))
opt_d = torch.optim.Adam(critic.parameters(), 2e-4, betas=(0.5, 0.999))
real = torch.rand(BATCH, FEATURES, device=device)
reference = random.integers(0, 255, (512, 512, 3), "uint8")
softplus = nn.functional.softplus


def show(fake):
    pixels = fake.detach().sigmoid().mul(255).byte().cpu().numpy()
    sheet = Image.fromarray(reference)
    sheet.paste(Image.fromarray(pixels))
    sheet.save("samples.png")  # blamed


for iteration in range(FOREVER):
    fake = generator(torch.randn(BATCH, 100, device=device))
    err_d = softplus(-critic(real)).mean() + softplus(critic(fake.detach())).mean()
    opt_d.zero_grad()
    err_d.backward()
    opt_d.step()

    err_g = softplus(-critic(fake)).mean()
    opt_g.zero_grad()
    err_g.backward()
    opt_g.step()

    print(f"[{iteration}] Loss_D: {err_d.item():.4f} Loss_G: {err_g.item():.4f}")
    if iteration % (500 if FIXED else 1) == 0:
        show(fake)
    step_done()
