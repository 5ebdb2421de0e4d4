"""Nothing asks for a result, so the wait for the GPU lands in launches once the queue is full."""

from common import FOREVER, step_done
from torch_common import Net, batch_on_device, train_step, with_optimizer

model, optimizer = with_optimizer(Net())
x, y = batch_on_device()
for step in range(FOREVER):
    train_step(model, optimizer, x, y)
    step_done()
