"""It turns the whole replay buffer into an array to draw one batch from it."""

from collections import deque

import numpy as np
import torch
from common import BATCH, CLASSES, FEATURES, FIXED, FOREVER, random, step_done
from torch_common import Net, device


class ReplayBuffer:
    def __init__(self, capacity):
        self.memory = deque(maxlen=capacity)

    def push(self, state, next_state, reward):
        self.memory.append(np.concatenate([state, next_state, [reward]], dtype="float32"))

    def sample(self):
        picks = random.integers(0, len(self.memory), BATCH)
        if FIXED:
            return np.array([self.memory[pick] for pick in picks])
        return np.array(self.memory)[picks]  # blamed


policy, target, buffer = Net().to(device), Net().to(device), ReplayBuffer(200_000)
optimizer = torch.optim.RMSprop(policy.parameters(), lr=1e-4)
state = random.random(FEATURES)
for frame in range(100 * FOREVER):
    next_state = np.roll(state, 1)
    buffer.push(state, next_state, state[0])
    state = next_state
    if frame < 200_000:
        continue
    states, next_states, rewards = torch.tensor(buffer.sample(), device=device).split(FEATURES, 1)
    with torch.no_grad():
        expected = rewards[:, 0] + 0.99 * target(next_states).amax(1)
    loss = torch.nn.functional.smooth_l1_loss(policy(states)[:, frame % CLASSES], expected)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if frame % 1000 == 0:
        target.load_state_dict(policy.state_dict())
    step_done()
