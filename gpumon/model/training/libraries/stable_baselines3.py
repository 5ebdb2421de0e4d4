"""This describes Stable-Baselines3. Its step is a timestep, and an environment makes its data."""

import math
from collections.abc import Sequence
from typing import Optional

from gpumon.model.readings.progress import Position
from gpumon.model.training.library import Frames, Library, LiveFrame, Phase, Role

_LEARN = Frames("learn")
_IN_LEARN = ":learn$"
_LOSSES = ("train/loss", "train/critic_loss", "train/value_loss")
"""PPO and DQN log the first, SAC and TD3 the second, and A2C the third."""


def _read_position(learn: LiveFrame, inner: Sequence[LiveFrame]) -> Optional[Position]:
    model = learn.value("self")
    first, now = model.at("_num_timesteps_at_start").count, _timesteps(learn)
    total = model.at("_total_timesteps")
    last = total.count or total.real  # People write 1e6.
    is_setting_up = any(each.frame.name == "_setup_learn" for each in inner)
    if is_setting_up or first is None or now is None or now < first:
        return None
    # Each call counts from 0, as its own bar does. A loop of calls then adds up to the whole run.
    step, steps = now - first, None
    if last is not None and first < last < math.inf:
        # A rollout is never cut short, so the last one may pass the number that was asked for.
        rollout = model.at("rollout_buffer.buffer_size").count or 1
        rollout *= model.at("n_envs").count or 1
        steps = max(math.ceil((last - first) / rollout) * rollout, step)
    position = Position(
        loop=f"stable-baselines3 {model.address:x} {model.at('start_time').address:x}",
        step=step,
        steps=steps,
        counts_across_epochs=True,
        is_between_steps=any(map(_stops_the_count, inner)),
        trainer="stable-baselines3",
    )
    logged = model.at("_logger.name_to_value")
    return position.with_loss(next((logged.at(n).real for n in _LOSSES if logged.at(n)), None))


def _timesteps(learn: LiveFrame) -> Optional[int]:
    """Return the middle of three reads, as this number is often freed while it is being read."""
    reads = [learn.value("self").at("num_timesteps").count for _ in range(3)]
    known = sorted(each for each in reads if each is not None)
    return known[len(known) // 2] if known else None


def _stops_the_count(call: LiveFrame) -> bool:
    """Return whether the frame evaluates or learns. A lone update is a part of its timestep."""
    name = call.frame.name
    if call.frame.is_users:
        return False
    return name == "evaluate_policy" or (name == "train" and call.count("gradient_steps") != 1)


LIBRARY = Library(
    ("stable_baselines3", "sb3_contrib"),
    loop=_LEARN,
    read_position=_read_position,
    covers=(
        (Phase.SAVING, Frames("save|save_replay_buffer")),
        (Phase.BETWEEN_STEPS, Frames("evaluate_policy|_?dump_logs", inside=_IN_LEARN)),
        (Phase.FETCH, Frames("step|reset", "/vec_env/")),
        (Phase.CALLBACK, Frames(r"on_\w+", r"/callbacks\.py")),
        (Phase.BUILDING, Frames("_setup_model|load")),
        (Phase.COPY, Frames("obs_as_tensor|to_torch")),
    ),
    phases=(
        (Phase.OVERHEAD, Frames(file=r"/(buffers|logger)\.py", inside=_IN_LEARN)),
        # The loop's own lines wait for actions and losses, so their time is the model's.
        (Phase.STEP, Frames(inside=rf"{_IN_LEARN}|/policies\.py:predict$")),
    ),
    roles={
        Role.WORKS_FOR_A_LOADER: Frames("_worker", "/vec_env/"),
        Role.STEPS_AN_ENVIRONMENT: Frames("step|reset|_worker", "/vec_env/"),
    },
    dialects=((("sb3",), _LEARN),),
)
