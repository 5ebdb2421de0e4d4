"""A made-up PyTorch job that can stand at any line of its loop, in one rank or several."""

from dataclasses import replace

from gpumon.model.readings.jobs import Framework, FrameworkName
from gpumon.model.readings.profiles import (
    Frame,
    Pace,
    ProcessUse,
    Profile,
    Source,
    ThreadStack,
    ThreadTrace,
)
from gpumon.model.readings.progress import Position
from gpumon.model.source_lines import Line
from tests.rig.simulation import CARD, JOB, PID, Simulation, stack

PYTORCH_JOB = replace(JOB, frameworks=(Framework(FrameworkName.PYTORCH),))
IN_A_STEP = stack("backward torch/_tensor.py")
WAITING, WORKING = (replace(CARD, power_w=watts, power_limit_w=220) for watts in (45, 210))
LOOP = (
    "for step, batch in enumerate(loader):",
    "loss = model(batch)",
    "loss.backward()",
    "total += loss.item()",
    "torch.save(model.state_dict(), path)",
    "score = linalg.sqrtm(products)",
    "wandb.log(scores)",
    "plt.show()",
    "print(step)",
)
FETCH, FORWARD, BACKWARD, ITEM, SAVE, SCORE, LOG, SHOW, PRINT = range(1, 10)
CALLS = {
    FETCH: ("_next_data torch/utils/data/dataloader.py", "__next__ torch/utils/data/dataloader.py"),
    FORWARD: ("_call_impl torch/nn/modules/module.py",),
    BACKWARD: ("_engine_run_backward torch/autograd/graph.py", "backward torch/_tensor.py"),
    SAVE: ("_save torch/serialization.py", "save torch/serialization.py"),
    SCORE: ("sqrtm scipy/linalg/_matfuncs.py",),
    LOG: ("send wandb/sdk/lib/sock_client.py", "log wandb/sdk/wandb_run.py"),
    SHOW: ("mainloop matplotlib/backends/_backend_tk.py", "show matplotlib/pyplot.py"),
}
COMPILER = ("compile_fx torch/_inductor/compile_fx.py", "_compile torch/_dynamo/convert_frame.py")


def at(line, *inner):
    called = stack(*inner, *CALLS.get(line, ())).threads[0].frames[:-1]
    return (*called, Frame("<module>", "/project/train.py", line))


def profile_of(*ranks, step=594, cores=1.0, fingerprint=1, seconds=0.6):
    """Each argument lists one process's stacks, oldest first."""
    stacks = list(dict.fromkeys(frames for samples in ranks for frames in samples))
    loop = tuple(Line(number, text) for number, text in enumerate(LOOP, 1))
    numbers = range(len(ranks)) if len(ranks) > 1 else [None]
    return Profile(
        "train.py",
        seconds,
        tuple(ProcessUse(PID + n, len(ranks[n]), cores, rank) for n, rank in enumerate(numbers)),
        (FrameworkName.PYTORCH,),
        tuple(ThreadStack(frames, cores > 0) for frames in stacks),
        tuple(
            ThreadTrace(PID + n, tuple(map(stacks.index, samples)), (fingerprint,))
            for n, samples in enumerate(ranks)
        ),
        tuple(Source("/project/train.py", line, loop) for line in loop),
        Pace(step=step, batch_size=32),
        age_s=3600,
    )


class Run(Simulation):
    """A job that takes ten steps a second, and can stand still in between."""

    def __init__(self, **settings):
        super().__init__(PYTORCH_JOB, **settings)
        self.step = self.fingerprint = 0
        self.position = lambda clock: Position(
            "loop", clock, step=self.step, counts_across_epochs=True, fingerprint=self.fingerprint
        )

    def train(self, seconds):
        for _ in range(seconds):
            self.step, self.fingerprint = self.step + 10, self.fingerprint + 1
            self._pass([[at(FORWARD), at(ITEM)]], 1.0, gpu=95, card=WORKING)
        return self

    def stay(self, seconds, *ranks, cores=1.0, gets_on=False, **readings):
        """Each rank has one stack, or a list of those that it moves between."""
        samples = [each if isinstance(each, list) else [each] * 4 for each in ranks]
        for _ in range(seconds):
            self.fingerprint += gets_on
            self._pass(samples, cores, **readings)
        return self

    def _pass(self, samples, cores, **readings):
        def profile(_clock):
            return profile_of(*samples, step=self.step, cores=cores, fingerprint=self.fingerprint)

        self.run(1, IN_A_STEP, profile=profile, cores=cores, **readings)

    @property
    def finding(self):
        return self.state.jobs[JOB.id].cause
