import pytest

from gpumon.agent.gpu.supervisor import GpuSupervisor
from gpumon.agent.sampler import Sampler
from gpumon.agent.system.linux import Linux
from gpumon.model.wire.protocol import Configure
from tests.rig.waiting import wait_for


class Clock:
    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now


class Bus:
    """A PCI bus in sysfs's layout, with a bridge on it and, if asked, an NVIDIA card."""

    def __init__(self, folder):
        self._folder = folder
        self._write("0000:00:00.0", {"vendor": "0x8086", "class": "0x060000"})
        self.system = Linux(folder)

    def plug_in(self, status="active", slept_ms=0):
        power = {"power/runtime_status": status, "power/runtime_suspended_time": slept_ms}
        self._write("0000:01:00.0", {"vendor": "0x10de", "class": "0x030200", **power})

    def _write(self, device, files):
        (self._folder / device / "power").mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (self._folder / device / name).write_text(f"{value}\n")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def bus(tmp_path):
    return Bus(tmp_path / "pci")


@pytest.fixture
def supervisor(bus, clock):
    bus.plug_in()
    running = GpuSupervisor(bus.system, clock)
    yield running
    running.close()


class Observer:
    def __init__(self, sampler, clock):
        self.sampler, self._clock = sampler, clock
        self.configuration = Configure()

    def tick(self, times=1):
        for _ in range(times):
            self._clock.now += 1
            self.latest = self.sampler.sample(self.configuration)
        return {reading.job.pid: reading for reading in self.latest.jobs}

    def with_gpus(self):
        wait_for(lambda: self.tick() is not None and self.latest.gpus)
        return self.tick()


@pytest.fixture
def observer(driver, bus, clock):
    sampler = Sampler(bus.system, clock)
    yield Observer(sampler, clock)
    sampler.close()
