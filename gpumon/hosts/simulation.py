"""This module simulates the demo's machine. It makes up readings, and the real rules judge them."""

import math
import random
from dataclasses import dataclass, replace

from gpumon.model.readings.exits import ExitReport, ProcessExit, Status
from gpumon.model.readings.gpus import Driver, DriverState, Gpu, GpuProcess, ProcessName, Throttle
from gpumon.model.readings.jobs import Framework, FrameworkName, Job, JobReading
from gpumon.model.readings.profiles import (
    Frame,
    Pace,
    ProcessUse,
    Profile,
    Source,
    StackRead,
    ThreadStack,
    ThreadTrace,
)
from gpumon.model.readings.progress import Position
from gpumon.model.readings.samples import Machine, Sample
from gpumon.model.source_lines import Line

BACKLOG_S = 420
"""The demo opens with this much past, so that a two-minute verdict shows at once."""

_TENSORFLOW = Framework(FrameworkName.TENSORFLOW, "2.20.0", "envs/tf", True, (80, 89, 90), (90,))
_TENSORFLOW_CPU = Framework(FrameworkName.TENSORFLOW, "2.20.0", "envs/course", False)
_PYTORCH = Framework(FrameworkName.PYTORCH, "2.8.0", "envs/torch", True)
_DRIVER = Driver(DriverState.OK, "The readings are simulated.", "570.86")
_CARDS = (
    Gpu("demo-0", 0, "GeForce RTX 3090", capability=86, memory_total_mib=24576, power_limit_w=350),
    Gpu("demo-1", 1, "GeForce RTX 3070", capability=86, memory_total_mib=8192, power_limit_w=220),
    Gpu("demo-2", 2, "GeForce RTX 5070", capability=120, memory_total_mib=12288, power_limit_w=250),
)
_READS = 100
_FIT = Frame("fit", "site-packages/keras/src/backend/tensorflow/trainer.py")
_STEP = (
    Frame("quick_execute", "site-packages/tensorflow/python/eager/execute.py"),
    Frame("__call__", "site-packages/tensorflow/python/eager/polymorphic_function/function.py"),
    Frame("wrapper", _FIT.file),
)
_FETCH = Frame("iterator_get_next", "site-packages/tensorflow/python/ops/gen_dataset_ops.py")
_LOADER = Frame("__call__", "site-packages/tensorflow/python/ops/script_ops.py")
_FORWARD = Frame("_call_impl", "site-packages/torch/nn/modules/module.py")
_AUGMENT = Line(31, "image = scipy.ndimage.rotate(image, angle, reshape=False)")
_AROUND_AUGMENT = (
    Line(29, "def augment(image, label):"),
    Line(30, "    angle = random.uniform(-15, 15)"),
    Line(31, f"    {_AUGMENT.text}"),
    Line(32, "    return image, label"),
)
_DOWNLOAD = Line(18, "data = session.get(url).content")

_HEALTHY_RATE, _STARVED_RATE = 14.0, 3.1
_OUT_OF_MEMORY = """Traceback (most recent call last):
  File "/demo/sweep.py", line 41, in train
    loss = criterion(model(images), labels)
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.53 GiB.
"""


@dataclass(frozen=True)
class _Script:
    name: str
    framework: Framework
    begins: int
    """Times are in seconds from the moment at which the demo opens."""
    cores: float
    ram_mib: float
    card: int | None = None
    gpu_memory_mib: float = 0
    gpu_percent: float = 0
    changes_at: int = 10**9
    later_cores: float = 0
    later_gpu_percent: float = 0
    other_gpu_route: str | None = None
    arguments: tuple[str, ...] = ()
    ends: int = 10**9
    traceback: str = ""
    leak_mib_s: float = 0

    def cores_at(self, second: int) -> float:
        return self.later_cores if second >= self.changes_at else self.cores

    def gpu_percent_at(self, second: int) -> float:
        return self.later_gpu_percent if second >= self.changes_at else self.gpu_percent


_SWEEP_FLAGS = ("--lr", "1e-3")
_SCRIPTS = (
    _Script("resnet50.py", _PYTORCH, -415, 1.1, 5200, 0, 14_200, 90, leak_mib_s=38),
    _Script("mobilenet.py", _TENSORFLOW, -280, 1.2, 6100, 1, 7_300, 78, -85, 2.4, 9),
    _Script("explore.ipynb", _TENSORFLOW, -260, 0.8, 2300, 0, 6_400, 0, -245),
    _Script("speech.py", _TENSORFLOW, -250, 0.9, 3400, 0, 2_800, 38, -125),
    _Script("detector.py", _PYTORCH, -120, 1.4, 2900, other_gpu_route="DirectML"),
    _Script("homework.py", _TENSORFLOW_CPU, -7, 5.6, 1900),
    _Script("new_card.py", _TENSORFLOW, 18, 1.0, 1500, 2, 420),
    _Script("sweep.py", _PYTORCH, -418, 1.0, 2100, 2, 5200, 84, arguments=_SWEEP_FLAGS, ends=-240),
    replace(
        _Script("sweep.py", _PYTORCH, -235, 1.0, 2100, 2, 11_900, 88),
        arguments=(*_SWEEP_FLAGS, "--batch", "512"),
        ends=-150,
        traceback=_OUT_OF_MEMORY,
    ),
)
_HOT_AFTER_S = 50
"""A card overheats only after this time, so that its alert does not come with the others."""
_WARM_UP_S = 12
_LEAKS_FOR_S = 900
_DESKTOP = GpuProcess(900, compute=False, graphics=True, memory_mib=200)
_FIRST_PID = 4100
_STEPS_IN_AN_EPOCH = 980


class DemoScene:
    def __init__(self, opened_at: float) -> None:
        self._opened_at = opened_at
        self._random = random.Random(0)
        self._second = 0

    def stacks(self) -> StackRead:
        return StackRead((ThreadStack((_FIT,)),))

    def profile(self, pid: int) -> Profile:
        return _made_up_profile(_SCRIPTS[pid - _FIRST_PID], pid, self._second)

    def position(self, job_id: str) -> Position:
        script, second = _SCRIPTS[int(job_id.partition("-")[0]) - _FIRST_PID], self._second
        if script.name.endswith(".ipynb") or script.gpu_memory_mib < 1000:
            return Position()
        at_first_s = max(0, min(second, script.changes_at) - script.begins - _WARM_UP_S)
        later_s = max(0, second - script.changes_at) if script.later_cores else 0
        steps = round(at_first_s * _HEALTHY_RATE + later_s * _STARVED_RATE)
        epoch, step = divmod(steps, _STEPS_IN_AN_EPOCH)
        loss = (0.4 + 2 * math.exp(-steps / 2500)) * self._noise(0.02)
        position = Position("demo", second, step, _STEPS_IN_AN_EPOCH, epoch, 40, batch_size=64)
        return replace(position, loss=loss, loss_is_finite=True)

    def exit_of(self, pid: int) -> ExitReport:
        traceback = _SCRIPTS[pid - _FIRST_PID].traceback
        return ExitReport(ProcessExit(pid, Status(1 if traceback else 0)), log_end=traceback)

    def sample(self, second: int) -> Sample:
        self._second = second
        running = [
            (_FIRST_PID + i, s) for i, s in enumerate(_SCRIPTS) if s.begins <= second < s.ends
        ]
        jobs = tuple(self._job(pid, script, second) for pid, script in running)
        gpus = tuple(
            self._gpu(
                card, [self._process(p, s, second) for p, s in running if s.card == index], second
            )
            for index, card in enumerate(_CARDS)
        )
        machine = Machine(
            cpu_count=16,
            cpu_percent=3 + sum(job.cpu_cores or 0 for job in jobs) / 16 * 100,
            ram_used_mib=4000 + sum(job.ram_mib or 0 for job in jobs),
            ram_total_mib=65_536,
            gpu_holders=(
                ProcessName(_DESKTOP.pid, "Xorg", "root", 0),
                *(ProcessName(pid, script.name, "demo", 0) for pid, script in running),
            ),
        )
        return Sample(self._opened_at + second, 1.0, machine, _DRIVER, gpus, jobs)

    def _job(self, pid: int, script: _Script, second: int) -> JobReading:
        job = Job(
            id=f"{pid}-demo",
            pid=pid,
            started=self._opened_at + script.begins,
            name=script.name,
            script=f"demo/{script.name}",
            frameworks=(script.framework,),
            other_gpu_route=script.other_gpu_route,
            arguments=script.arguments,
        )
        grown = 1 - 0.8 * math.exp((script.begins - second) / 10)
        leaked = script.leak_mib_s * min(second - script.begins, _LEAKS_FOR_S)
        ram = script.ram_mib * grown + leaked
        return JobReading(job, (pid,), script.cores_at(second) * self._noise(0.05), ram, 0.0)

    def _process(self, pid: int, script: _Script, second: int) -> GpuProcess:
        load = script.gpu_percent_at(second)
        if second - script.begins < _WARM_UP_S:
            load = 0
        elif second % 70 == 0:  # The end of an epoch.
            load *= 0.55
        load = min(100.0, load * self._noise(0.03 if load > 50 else 0.25))
        return GpuProcess(pid, memory_mib=script.gpu_memory_mib, load_percent=load or None)

    def _gpu(self, card: Gpu, processes: list[GpuProcess], second: int) -> Gpu:
        load = min(100.0, sum(process.load_percent or 0 for process in processes))
        temperature = round(44 + load * 0.44)
        hot = temperature >= 83 and second >= _HOT_AFTER_S
        return replace(
            card,
            load_percent=load,
            memory_used_mib=200 + sum(process.memory_mib or 0 for process in processes),
            temperature_c=temperature,
            power_w=(card.power_limit_w or 0) * (0.1 + load / 118),
            clock_mhz=1560 if hot else 1905,
            max_clock_mhz=2100,
            throttles=(Throttle.HEAT,) if hot else (),
            processes=(*processes, _DESKTOP),
            fan_percent=round(max(0, temperature - 45) * 2),
            pcie_mib_s=load * 21 * self._noise(0.2),
        )

    def _noise(self, spread: float) -> float:
        return max(0.0, self._random.gauss(1, spread))


def _made_up_profile(script: _Script, pid: int, second: int) -> Profile:
    name, framework, cores = script.name, script.framework.name, script.cores_at(second)
    file, is_keras = f"demo/{name}", framework is FrameworkName.TENSORFLOW
    call = Line(58, "model.fit(batches, epochs=40)" if is_keras else "outputs = model(images)")
    supply, function = (_AUGMENT, "augment") if cores else (_DOWNLOAD, "fetch")
    main = Frame("<module>", file, call.number)
    stacks = (
        ThreadStack((*_STEP, _FIT, main) if is_keras else (_FORWARD, main), False),
        ThreadStack((_FETCH, _FIT, main), False),
        ThreadStack((Frame(function, file, supply.number), _LOADER), bool(cores)),
        ThreadStack((Frame("_run_once", "/lib/python3.12/asyncio/base_events.py"),), False),
    )
    waits = 0 if cores else _READS
    if cores and 0 < script.gpu_percent_at(second) < 30:
        waits = 78
    spread_out = tuple(int(n * 37 % _READS < waits) for n in range(_READS))
    driver = (3,) * _READS if name.endswith(".ipynb") else spread_out
    rate = _STARVED_RATE if waits else _HEALTHY_RATE
    stalled = Pace(None, 412, 6, 64, False)
    pace = Pace(rate, round(abs(second) * rate), 6, 64, True) if cores else stalled
    return Profile(
        name,
        6.0,
        (ProcessUse(pid, _READS, cores),),
        (framework,),
        stacks,
        (ThreadTrace(pid, driver), ThreadTrace(pid, (2,) * waits)),
        (Source(file, call), Source(file, supply, neighbours=_AROUND_AUGMENT if cores else ())),
        Pace() if name.endswith(".ipynb") else pace,
    )
