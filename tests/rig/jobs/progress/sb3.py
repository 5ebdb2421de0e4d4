"""Stable-Baselines3 learns for 300 timesteps, or for 300,000 of CartPole at full speed."""

import time

import gymnasium
from common import CASE, EPOCHS, STEPS, validate, work
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback


class Paced(BaseCallback):
    def _on_step(self):
        work()
        return True

    def _on_rollout_end(self):
        if CASE not in ("off-policy", "long updates"):
            validate()


class Timed(BaseCallback):
    def _on_step(self):
        if self.num_timesteps % 100 == 0:
            print("@step", self.num_timesteps, time.time(), flush=True)
        return True


if CASE == "off-policy":
    options = {"learning_starts": 10, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}}
    model = SAC("MlpPolicy", gymnasium.make("Pendulum-v1"), **options)
else:
    model = PPO("MlpPolicy", "CartPole-v1", n_steps=STEPS, batch_size=STEPS, n_epochs=1)

if CASE == "long updates":
    model = PPO("MlpPolicy", "CartPole-v1", n_steps=10, batch_size=10, n_epochs=20)
    model.policy.optimizer.register_step_post_hook(lambda *_: time.sleep(0.3))
    model.learn(120, Paced())
elif CASE == "full speed":
    PPO("MlpPolicy", "CartPole-v1").learn(300_000, Timed())
elif CASE == "second call":
    model.learn(2 * STEPS)
    model.learn(EPOCHS * STEPS, Paced(), reset_num_timesteps=False)
elif CASE == "loop of calls":
    for _part in range(3):
        model.learn(2 * STEPS, Paced(), reset_num_timesteps=False)
else:
    model.learn(3e2 if CASE == "off-policy" else EPOCHS * STEPS - 20, Paced())
