"""Made-up readings, put through the real judging on a clock that the test turns."""

from dataclasses import replace
from operator import attrgetter

from gpumon.hosts.kinds import LOCAL
from gpumon.model.readings.gpus import Driver, DriverState, Gpu, GpuProcess
from gpumon.model.readings.jobs import Framework, FrameworkName, Job, JobReading
from gpumon.model.readings.profiles import Frame, StackRead, ThreadStack
from gpumon.model.readings.samples import Machine, Sample
from gpumon.model.settings import Settings
from gpumon.model.wire.protocol import (
    SLOW_SAMPLE_EVERY_S,
    Failure,
    ProfileJob,
    ReadExit,
    ReadPosition,
    ReadStacks,
    Reply,
    Request,
)
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.state.views import AlertRaised, Sampled, VerdictChanged

PID = 4242
EPOCH = 1_700_000_000.0
OK = Driver(DriverState.OK, "Fine.")
ABSENT = Driver(DriverState.ABSENT, "No card.")
HUNG = Driver(DriverState.FAILING, "It hangs.")
MISMATCH = Driver(DriverState.FAILING, "Version mismatch.", blocks_new_jobs=True)
TENSORFLOW = Framework(FrameworkName.TENSORFLOW, "2.22.0", "/envs/tf", True, (60, 80, 90), (90,))
TENSORFLOW_CPU = Framework(FrameworkName.TENSORFLOW, "2.22.0", "/envs/tf", False)
JAX = Framework(FrameworkName.JAX, "0.10.2")
JOB = Job(f"{PID}-1", PID, EPOCH, "train.py", "/project/train.py", (TENSORFLOW,))
CARD = Gpu("GPU-a", 0, "NVIDIA GeForce RTX 3070", capability=86, memory_total_mib=8192)


def stack(*frames, active=None):
    """Each frame is "function file", innermost first. Relative files lie in site-packages."""
    parts = [frame.split() for frame in frames]
    paths = [file if file.startswith("/") else f"/env/site-packages/{file}" for _, file in parts]
    built = tuple(Frame(part[0], path) for part, path in zip(parts, paths, strict=True))
    return StackRead((ThreadStack((*built, Frame("<module>", "/project/train.py")), active),))


FIT = "fit keras/src/backend/tensorflow/trainer.py"
TRAINING = stack("quick_execute tensorflow/python/eager/execute.py", FIT)
WAITING_FOR_INPUT = stack("iterator_get_next tensorflow/python/ops/gen_dataset_ops.py", FIT)
IMPORTING = stack("<module> tensorflow/__init__.py")
OPENING_THE_GPU = stack("ensure_initialized tensorflow/python/eager/context.py")
PANDAS = stack("sort_values pandas/core/frame.py")
REFUSED = StackRead(refused=True)
FAILED = StackRead()


def make_sample(
    time=EPOCH,
    *,
    job=JOB,
    gpu=0,
    cores=1.0,
    holds=True,
    memory=6200,
    answers=True,
    own=None,
    others=(),
    card=CARD,
    more_cards=(),
    driver=OK,
    interval=1.0,
    complete=True,
    machine=None,
    **reading,
):
    mine = [GpuProcess(job.pid, memory_mib=6000, load_percent=own)] if job and holds else []
    first = replace(card, load_percent=gpu, memory_used_mib=memory, processes=(*mine, *others))
    return Sample(
        time,
        interval,
        machine or Machine(16, 20.0, 9000, 32_768),
        driver,
        (first, *more_cards) if driver == OK and answers else (),
        (JobReading(job, (job.pid,), cores, 2000, **reading),) if job else (),
        complete,
    )


def as_one_sample(samples):
    """What an agent reads after a slow wait: mean loads, any throttling, and the latest rest."""
    latest = samples[-1]
    if len(samples) == 1:
        return latest

    def mean(record, name, others, key):
        values = [getattr(each, name) for each in others if key(each) == key(record)]
        known = [value for value in values if value is not None]
        return {name: sum(known) / len(known) if known else None}

    def throttles_of(gpu):
        seen = (each for card in cards if card.uuid == gpu.uuid for each in card.throttles or ())
        return None if gpu.throttles is None else tuple(dict.fromkeys(seen))

    jobs = [reading for sample in samples for reading in sample.jobs]
    cards = [gpu for sample in samples for gpu in sample.gpus]
    processes = [process for gpu in cards for process in gpu.processes or ()]
    return replace(
        latest,
        interval=sum(sample.interval for sample in samples),
        planned_interval=SLOW_SAMPLE_EVERY_S,
        jobs=tuple(
            replace(each, **mean(each, "cpu_cores", jobs, attrgetter("job.id")))
            for each in latest.jobs
        ),
        gpus=tuple(
            replace(
                gpu,
                **mean(gpu, "load_percent", cards, attrgetter("uuid")),
                throttles=throttles_of(gpu),
                processes=tuple(
                    replace(each, **mean(each, "load_percent", processes, attrgetter("pid")))
                    for each in gpu.processes
                ),
            )
            for gpu in latest.gpus
        ),
    )


class Simulation:
    """It is also the monitor's host, and answers each question at once."""

    host = LOCAL

    def __init__(self, job=JOB, **settings):
        self.job = job
        self.clock = 0
        self.events = []
        self.alerts = []
        """Each is the second, and the verdict or condition."""
        self.changes = []
        self.asked = []
        """Each is the second, and the type of a question."""
        self.exit_report = None
        self.position = lambda _clock: None
        self.position_reads = self.samples_sent = 0
        self._unsent = []
        self.stack_reads = self.stall_checks = 0
        self._stacks, self._profile = TRAINING, None
        self.monitor = Monitor(None)
        self.monitor.change_settings(Settings(**settings))
        self.monitor.add_host(self)
        self.state = self.monitor.hosts[self.host]

    def start(self, deliver):
        self._deliver = deliver

    def stop(self):
        pass

    def send(self, message):
        if isinstance(message, Request):
            self.asked.append((self.clock, type(message.question)))
            answer = self._answer(message.question) or Failure("It was not simulated.")
            self._deliver(Reply(message.id, answer))

    def _answer(self, question):
        if isinstance(question, ReadStacks):
            self.stack_reads += 1
            return _nth(self._stacks, self.stack_reads - 1)
        if isinstance(question, ReadPosition):
            self.position_reads += 1
            return self.position(self.clock)
        if isinstance(question, ProfileJob):
            self.stall_checks += question.seconds < 1
            return self._profile and self._profile(self.clock)
        return self.exit_report if isinstance(question, ReadExit) else None

    def run(self, seconds, stacks=TRAINING, interval=1, profile=None, **readings):
        """A list gives one value after another, round and round. `profile` takes the clock."""
        self._stacks, self._profile = stacks, profile
        for step in range(round(seconds / interval)):
            self.clock += interval
            now = {"job": self.job, **{name: _nth(value, step) for name, value in readings.items()}}
            self.take(make_sample(EPOCH + self.clock, interval=interval, **now))
        return self

    def take(self, sample):
        """Pass on one second's readings, at the pace that the monitor has asked for."""
        self._unsent.append(sample)
        is_slow = self.monitor.links[self.host].configuration.may_slow_down
        if not is_slow or len(self._unsent) >= SLOW_SAMPLE_EVERY_S:
            unsent, self._unsent = self._unsent, []
            self.samples_sent += 1
            self.tell(as_one_sample(unsent))

    def tell(self, message):
        self._deliver(message)
        events = self.monitor.poll()
        self.events += [event for event in events if not isinstance(event, Sampled)]
        for event in events:
            if isinstance(event, AlertRaised):
                self.alerts.append((self.clock, event.topic))
            elif isinstance(event, VerdictChanged):
                self.changes.append((self.clock, event.job.assessment.verdict.value))
        return events

    def recording(self):
        """The messages that "Save a recording" would save of the job, running or ended."""
        views = [*self.state.jobs.values(), *self.state.ended]
        (view,) = [view for view in views if view.job.id == self.job.id]
        return list(self.monitor.link(self.host).recent_messages(view))

    @property
    def found(self):
        return self.state.jobs[self.job.id].assessment

    @property
    def verdict(self):
        return self.found.verdict.value

    @property
    def alerted(self):
        return [verdict for _, verdict in self.alerts]

    @property
    def first_alert_at(self):
        return self.alerts[0][0]


def _nth(value, number):
    return value[number % len(value)] if isinstance(value, list) else value


def crowd(time, numbers, gpu=90, cards=1, interval=1.0):
    """A sample with one job for each number, spread over the cards. `gpu` takes a number too."""
    jobs = [
        replace(JOB, id=f"{n}-1", pid=n, started=EPOCH + n, name=f"job{n}.py", script=f"/{n}.py")
        for n in numbers
    ]
    load = gpu if callable(gpu) else lambda _number: gpu
    gpus = []
    for index in range(cards):
        on_it = [GpuProcess(n, True, False, 100, load(n)) for n in numbers if n % cards == index]
        percent = min(100, sum(process.load_percent for process in on_it))
        card = replace(CARD, uuid=f"GPU-{index}", index=index, memory_used_mib=100 * len(on_it))
        gpus.append(replace(card, load_percent=percent, processes=tuple(on_it)))
    readings = tuple(JobReading(job, (job.pid,), 1.0, 2000) for job in jobs)
    return Sample(time, interval, Machine(16, 20.0, 9000, 32_768), OK, tuple(gpus), readings, True)
