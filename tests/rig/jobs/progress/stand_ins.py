"""Small loops with the files, functions and attributes of real trainers, which need no framework.

Each trains for 6 epochs of 50 steps, and holds still at the place that the argument names.
"""

import itertools
import sys
import textwrap
import time
from types import SimpleNamespace as Parts

CASE = sys.argv[1]
steps = itertools.count()


def hold(place, is_there):
    if is_there and place == CASE:
        print("holding", flush=True)
        sys.stdin.readline()


def define(file, code):
    exec(compile(textwrap.dedent(code), f"/env/site-packages/{file}", "exec"), globals())


def call(name, *arguments):
    globals()[name](*arguments)


def nested(**paths):
    """Return objects within objects, as `nested(a__b=1).a.b` shows."""
    root = Parts()
    for path, value in paths.items():
        *owners, name = path.split("__")
        owner = root
        for each in owners:
            owner = vars(owner).setdefault(each, Parts())
        setattr(owner, name, value)
    return root


def batches(epoch):
    hold("ultralytics-fetching", epoch == 2)
    yield from range(50)


def ultralytics():
    code = """
        def train(self):
            _do_train(self)
        def _do_train(self):
            nb, pbar = 50, Parts(desc="3/6 2.5G 1.5 2 0.5 31 640")
            for epoch in range(self.epochs):
                for i in batches(epoch):
                    ni = i + nb * epoch
                    {key: self.epochs for key in ()}
                    hold("ultralytics", ni == 120)"""
    define("ultralytics/engine/trainer.py", code)
    timing = {"args__time": 100 / 3600, "train_time_start": time.time(), "epoch_time": 15.0}
    call("train", nested(epochs=6, train_loader__batch_size=8, **timing))


def stable_baselines3():
    code = """
        def learn(self):
            while self.num_timesteps < self._total_timesteps:
                for _ in range(25):
                    self.num_timesteps += self.n_envs
                    hold("stable-baselines3", self.num_timesteps == 1120)
                train(self)
        def train(self):
            hold("stable-baselines3-learning", self.num_timesteps == 1150)"""
    define("stable_baselines3/common/on_policy_algorithm.py", code)
    model = nested(rollout_buffer__buffer_size=25, _logger__name_to_value={"train/loss": 0.25})
    model.num_timesteps = model._num_timesteps_at_start = 1000
    model.n_envs, model._total_timesteps = 2, 1280
    call("learn", model)


def fastai():
    learner = """
        def fit(self, n_epoch, start_epoch=0):
            self.n_epoch, self.train_iter = n_epoch, 0
            _do_fit(self)
        def _do_fit(self):
            for self.epoch in range(self.n_epoch):
                _do_epoch_train(self)
                self.n_iter, self.training = 7, False
                hold("fastai-validating", self.n_epoch == 5 and self.epoch == 1)
        def _do_epoch_train(self):
            self.pct_train = self.epoch / self.n_epoch
            all_batches(self)
        def all_batches(self):
            self.n_iter, self.training = 50, True
            for _ in range(50):
                hold("fastai", next(steps) == 120)
                self.pct_train += 1 / (self.n_iter * self.n_epoch)
                self.train_iter += 1"""
    schedule = """
        def fine_tune(self, epochs, freeze_epochs=1, pct_start=0.3, **kwargs):
            fit_one_cycle(self, freeze_epochs, pct_start=0.99)
            fit_one_cycle(self, epochs, pct_start=pct_start)
        def fit_one_cycle(self, n_epoch, pct_start):
            fit(self, n_epoch)"""
    define("fastai/learner.py", learner)
    define("fastai/callback/schedule.py", schedule)
    call("fine_tune", nested(dls__loaders=[Parts(bs=8)], progress__pbar__comment="0.2500"), 5)


def lightning():
    define("lightning/pytorch/trainer/trainer.py", "def _fit_impl(self): hold(CASE, True)")
    epoch_loop = nested(
        max_steps=500,
        batch_progress__total__completed=120,
        manual_optimization__optim_step_progress__total__completed=240,
    )
    fit_loop = Parts(max_batches=50, max_epochs=6, epoch_loop=epoch_loop)
    call("_fit_impl", Parts(fit_loop=fit_loop))


def transformers():
    code = """
        def train(self):
            _inner_training_loop(self)
        def _inner_training_loop(self):
            hold(CASE, True)"""
    define("transformers/trainer.py", code)
    wrapped = Parts(_modules={"model": nested(config__dtype="bfloat16")})
    trainer = nested(state__global_step=120, state__max_steps=300, args__fp16=0, args__bf16=0)
    trainer.model = Parts(_modules={"base_model": wrapped})
    call("train", trainer)


TRAINERS = (ultralytics, stable_baselines3, fastai, lightning, transformers)
next(each for each in TRAINERS if CASE.startswith(each.__name__.replace("_", "-")))()
