"""The demo's simulated machine. It makes up readings only: the real rules judge them."""

import math
import random
from dataclasses import dataclass, replace

from gpumon.hosts.simulation.stacks import (
    HEALTHY_RATE,
    IN_FIT,
    OUT_OF_MEMORY,
    STARVED_RATE,
    made_up_profile,
)
from gpumon.model.readings.exits import ExitReport, ProcessExit, Status
from gpumon.model.readings.gpus import Driver, DriverState, Gpu, GpuProcess, ProcessName, Throttle
from gpumon.model.readings.jobs import Framework, FrameworkName, Job, JobReading
from gpumon.model.readings.profiles import Profile
from gpumon.model.readings.progress import Position
from gpumon.model.readings.samples import Machine, Sample
from gpumon.model.readings.stacks import StackRead

BACKLOG_S = 420
"""The demo opens on this much past, so that a two-minute verdict need not take two minutes."""

_TENSORFLOW = Framework(FrameworkName.TENSORFLOW, "2.20.0", "envs/tf", True, (80, 89, 90), (90,))
_TENSORFLOW_CPU = Framework(FrameworkName.TENSORFLOW, "2.20.0", "envs/course", False)
_PYTORCH = Framework(FrameworkName.PYTORCH, "2.8.0", "envs/torch", True)
_DRIVER = Driver(DriverState.OK, "The readings are simulated.", "570.86")
_CARDS = (
    Gpu("demo-0", 0, "GeForce RTX 3090", capability=86, memory_total_mib=24576, power_limit_w=350),
    Gpu("demo-1", 1, "GeForce RTX 3070", capability=86, memory_total_mib=8192, power_limit_w=220),
    Gpu("demo-2", 2, "GeForce RTX 5070", capability=120, memory_total_mib=12288, power_limit_w=250),
)


@dataclass(frozen=True)
class _Script:
    name: str
    framework: Framework
    begins: int
    """Seconds from the moment the demo opens."""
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


_SCRIPTS = (
    _Script("resnet50.py", _PYTORCH, -415, 1.1, 5200, 0, 14_200, 90, leak_mib_s=38),
    _Script("mobilenet.py", _TENSORFLOW, -280, 1.2, 6100, 1, 7_300, 78, -85, 2.4, 9),
    _Script("explore.ipynb", _TENSORFLOW, -260, 0.8, 2300, 0, 6_400, 0, -245),
    _Script("speech.py", _TENSORFLOW, -250, 0.9, 3400, 0, 2_800, 38, -125),
    _Script("detector.py", _PYTORCH, -120, 1.4, 2900, other_gpu_route="DirectML"),
    _Script("homework.py", _TENSORFLOW_CPU, -7, 5.6, 1900),
    _Script("new_card.py", _TENSORFLOW, 18, 1.0, 1500, 2, 420),
    _Script(
        "sweep.py", _PYTORCH, -418, 1.0, 2100, 2, 5200, 84, arguments=("--lr", "1e-3"), ends=-240
    ),
    _Script(
        "sweep.py",
        _PYTORCH,
        -235,
        1.0,
        2100,
        2,
        11_900,
        88,
        arguments=("--lr", "1e-3", "--batch", "512"),
        ends=-150,
        traceback=OUT_OF_MEMORY,
    ),
)
_HOT_AFTER_S = 50
"""So that its alert does not come on top of the others."""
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
        return StackRead((IN_FIT,))

    def profile(self, pid: int) -> Profile:
        script, second = _SCRIPTS[pid - _FIRST_PID], self._second
        later = second >= script.changes_at
        cores = script.later_cores if later else script.cores
        load = script.later_gpu_percent if later else script.gpu_percent
        return made_up_profile(script.name, pid, script.framework.name, cores, load, second)

    def position(self, job_id: str) -> Position:
        script, second = _SCRIPTS[int(job_id.partition("-")[0]) - _FIRST_PID], self._second
        if script.name.endswith(".ipynb") or script.gpu_memory_mib < 1000:
            return Position()
        at_first_s = max(0, min(second, script.changes_at) - script.begins - _WARM_UP_S)
        later_s = max(0, second - script.changes_at) if script.later_cores else 0
        steps = round(at_first_s * HEALTHY_RATE + later_s * STARVED_RATE)
        epoch, step = divmod(steps, _STEPS_IN_AN_EPOCH)
        loss = (0.4 + 2 * math.exp(-steps / 2500)) * self._wobble(0.02)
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
        cores = script.later_cores if second >= script.changes_at else script.cores
        grown = 1 - 0.8 * math.exp((script.begins - second) / 10)
        leaked = script.leak_mib_s * min(second - script.begins, _LEAKS_FOR_S)
        ram = script.ram_mib * grown + leaked
        return JobReading(job, (pid,), cores * self._wobble(0.05), ram, 0.0)

    def _process(self, pid: int, script: _Script, second: int) -> GpuProcess:
        load = script.later_gpu_percent if second >= script.changes_at else script.gpu_percent
        if second - script.begins < _WARM_UP_S:
            load = 0
        elif second % 70 == 0:  # The end of an epoch.
            load *= 0.55
        load = min(100.0, load * self._wobble(0.03 if load > 50 else 0.25))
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
            pcie_mib_s=load * 21 * self._wobble(0.2),
        )

    def _wobble(self, spread: float) -> float:
        return max(0.0, self._random.gauss(1, spread))
