import gymnasium
import torch
from faults import FAULT, announce
from sb3 import Game

envs = gymnasium.vector.AsyncVectorEnv([Game] * 2) if FAULT == "processes" else Game()
policy = torch.nn.Linear(4, 2)
optimizer = torch.optim.Adam(policy.parameters())
seen, _ = envs.reset()
for _step in range(10**7):
    scores = policy(torch.as_tensor(seen))
    scores.sum().backward()
    optimizer.step()
    result = envs.step(scores.argmax(-1).numpy())
    announce()
