"""These records hold what Slurm says about the user's jobs."""

from dataclasses import dataclass
from enum import Enum
from typing import Optional

STEP_VARIABLE = "GPUMON_SLURM_RAM_MIB"
"""This is set for an agent inside a Slurm job. It holds the job's RAM on each node, or 0."""
PENDING, RUNNING = "PENDING", "RUNNING"


class Fate(str, Enum):
    """A Slurm job ends in one of these ways, which have the names of Slurm's own states."""

    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"
    TIMEOUT = "TIMEOUT"
    DEADLINE = "DEADLINE"
    OUT_OF_MEMORY = "OUT_OF_MEMORY"
    PREEMPTED = "PREEMPTED"
    NODE_FAIL = "NODE_FAIL"
    BOOT_FAIL = "BOOT_FAIL"
    REQUEUED = "REQUEUED"
    FORGOTTEN = "FORGOTTEN"
    """Slurm no longer lists the job, and its log names none of the others."""


@dataclass(frozen=True)
class Scheduled:
    """This is a job's place in Slurm. Times are by this computer's clock."""

    job_id: str
    """A task of an array has an id such as "123_4"."""
    state: str = RUNNING
    reason: str = ""
    """This is Slurm's own word for why the job waits."""
    starts_at: Optional[float] = None
    """This is the expected start of a job that waits."""
    limit_at: Optional[float] = None
    nodes: str = ""
    is_batch: bool = True

    @property
    def array(self) -> str:
        return self.job_id.rpartition("_")[0]

    def answers_to(self, name: str) -> bool:
        return bool(name) and name in (self.job_id, self.array, self.job_id.partition("+")[0])

    def seconds_to_limit(self, now: float) -> Optional[float]:
        return None if self.limit_at is None else max(0.0, self.limit_at - now)


@dataclass(frozen=True)
class SlurmJob:
    """This is one line of Slurm's queue."""

    place: Scheduled
    number: int
    """srun takes this id, which a task of an array gets only when it starts."""
    name: str
    script: str
    submitted: float
    """This is by the cluster's clock, and changes when the job is put back in the queue."""
    restarts: int = 0
    started_at: Optional[float] = None
    ended_at: Optional[float] = None
    exit_code: int = 0
    """This is that of the job's script, or the negative of the signal that ended it."""
    node_count: int = 1
    ram_mib: float = 0
    """This is the RAM on each node, or 0 if that is not known."""
    gpus_in_all: int = 0
    """This is set only if the GPUs were asked for by the job or the task, and not by the node."""
    log: str = ""

    @property
    def id(self) -> str:
        return self.place.job_id

    @property
    def key(self) -> str:
        """Return a key for this one try, as Slurm may run a job again under the same id."""
        return f"{self.id}-{self.submitted:.0f}.{self.restarts}"

    @property
    def fate(self) -> Optional[Fate]:
        """Return how the job has ended, or None if it has not. A requeued one waits again."""
        state = self.place.state
        return Fate(state) if state in Fate.__members__ and state != Fate.REQUEUED else None


@dataclass(frozen=True)
class Queue:
    jobs: tuple[SlurmJob, ...] = ()
    version: tuple[int, ...] = ()


@dataclass(frozen=True)
class SlurmEnd:
    fate: Fate
    exit_code: Optional[int] = None
    """This is that of the job's script, or the negative of the signal that ended it."""
    time: Optional[float] = None
