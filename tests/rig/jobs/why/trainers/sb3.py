import time

import gymnasium
import numpy as np
from faults import FAULT, announce
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import CheckpointCallback, ConvertCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv


class Game(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (4,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return np.zeros(4, "float32"), {}

    def step(self, action):
        if FAULT == "simulator":
            time.sleep(0.02)  # blamed for simulator
        else:
            sum(range(1_000_000))  # blamed for environment, processes, off-policy
        return np.zeros(4, "float32"), 1.0, False, False, {}


def slow_callback(*_):
    return sum(range(1_000_000))  # blamed for callback


if __name__ == "__main__":
    env = Game() if FAULT in ("environment", "simulator", "off-policy") else "CartPole-v1"
    if FAULT == "processes":
        env = make_vec_env(Game, 2, vec_env_cls=SubprocVecEnv)
    callbacks = [ConvertCallback(lambda *_: announce() or True)]
    if FAULT == "callback":
        callbacks.append(ConvertCallback(slow_callback))
    elif FAULT == "evaluation":
        game = gymnasium.make("CartPole-v1")
        callbacks.append(EvalCallback(game, n_eval_episodes=20, eval_freq=50, verbose=0))
    elif FAULT == "saving":
        callbacks.append(CheckpointCallback(1, "."))
    model = (DQN if FAULT == "off-policy" else PPO)("MlpPolicy", env)
    model.learn(10**7, callbacks)  # blamed for evaluation, saving
