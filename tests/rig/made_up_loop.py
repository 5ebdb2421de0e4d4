"""A training loop that knows its own truth, and runs in the simulation."""

import random
from dataclasses import dataclass, field, replace

from gpumon.model.readings.progress import Position
from tests.rig.simulation import EPOCH, JOB, Simulation, make_sample


@dataclass
class MadeUpLoop:
    """Its GPU load follows its speed, unless `load` fixes it."""

    step_s: float = 0.1
    steps: int = 1000
    epochs: int = 1000
    validation_s: float = 0.0
    noise: float = 0.0
    """Its speed and its load vary by this share from second to second."""
    seed: int = 0
    load: float | None = None
    full_load_step_s: float | None = None
    marks_validation: bool = True
    is_watched: bool = False
    """Samples come each second, as when the window is open."""
    seen_as: object = lambda position: position
    """This turns the full position into what a read shows."""
    done: int = 0
    shown: list = field(default_factory=list)

    def __post_init__(self):
        self.full_load_step_s = self.full_load_step_s or self.step_s
        self._random, self._part, self._validates_for_s = random.Random(self.seed), 0.0, 0.0
        self.simulation = Simulation()
        if not self.is_watched:
            self.simulation.monitor.allow_slow_pace()
        self.simulation.position = lambda clock: self.seen_as(self._position(clock))

    @property
    def steps_per_second(self):
        return self.steps / (self.steps * self.step_s + self.validation_s)

    @property
    def seconds_left(self):
        validations_s = (self.epochs - self.done // self.steps) * self.validation_s
        steps_s = (self.steps * self.epochs - self.done) * self.step_s
        return steps_s + validations_s + self._validates_for_s

    @property
    def view(self):
        return self.simulation.state.jobs[JOB.id]

    @property
    def error(self):
        """Return by what share the speed or the time left is off, or None if either is missing."""
        shown = self.view.progress
        if not (shown and shown.steps_per_second and shown.seconds_left):
            return None
        shares = (
            shown.steps_per_second / self.steps_per_second,
            shown.seconds_left / self.seconds_left,
        )
        return max(abs(share - 1) for share in shares)

    def run(self, seconds):
        for _ in range(seconds):
            pace = 1 + self._random.uniform(-self.noise, self.noise)
            stepping, load = self._advance(pace), 90 * pace * self.full_load_step_s / self.step_s
            gpu = min(100, stepping * load + (1 - stepping) * 55)
            self._sample(gpu=gpu if self.load is None else self.load)
        return self

    def pause(self, seconds, **readings):
        for _ in range(seconds):
            self._sample(**{"gpu": 0, "cores": 0.0, **readings})
        return self

    def sleep(self, seconds, clock_runs):
        """The whole machine sleeps. The agent's clock runs meanwhile on Windows, but not Linux."""
        simulation, position = self.simulation, self.simulation.position
        simulation.clock += seconds
        if not clock_runs:
            simulation.position = lambda clock: position(clock - seconds)
        interval = seconds if clock_runs else 1.0
        simulation.tell(make_sample(EPOCH + simulation.clock, gpu=90, interval=interval))
        return self

    def _advance(self, pace):
        """Run for a second, and return the share of it that went to steps."""
        left_s, stepping_s = 1.0, 0.0
        while left_s > 1e-9:
            if self._validates_for_s:
                spent_s = min(left_s, self._validates_for_s)
                self._validates_for_s -= spent_s
            else:
                to_go = self.steps - self.done % self.steps
                spent_s = min(left_s, (to_go - self._part) * self.step_s / pace)
                whole, self._part = divmod(self._part + spent_s * pace / self.step_s + 1e-9, 1)
                self.done, stepping_s = self.done + int(whole), stepping_s + spent_s
                self._validates_for_s = self.validation_s if whole >= to_go else 0.0
            left_s -= spent_s
        return stepping_s

    def _position(self, clock):
        validates = self._validates_for_s > 0
        epoch, step = divmod(self.done - validates, self.steps)
        position = Position("loop", clock, step, self.steps, epoch, self.epochs, batch_size=32)
        return replace(position, is_between_steps=validates and self.marks_validation)

    def _sample(self, **readings):
        self.simulation.run(1, **readings)
        if self.simulation.state.jobs and self.view.progress:
            self.shown.append(self.view.progress)


def across_epochs(position):
    """Show a position as one counter for the whole run, which stands still while it validates."""
    step, steps = position.epoch * position.steps + position.step, position.steps * position.epochs
    return replace(
        position, step=step, steps=steps, epoch=None, epochs=None, counts_across_epochs=True
    )
