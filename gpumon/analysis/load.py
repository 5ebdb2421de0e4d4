"""The levels of GPU, CPU and disk load that both the verdicts and "Why?" compare with."""

from gpumon.model.settings import Thresholds


class GpuLoad:
    """In percent. The verdicts and "Why?" both go by these."""

    NONE = 1
    NO_WORK = 3
    NOISE = 10
    """A desktop alone can load a card this much."""
    OTHERS_AT_WORK = 20
    BUSY = 60
    CLEARLY_ABOVE = 15
    """Points above the underfed threshold. Starved runs hover around the threshold itself."""
    STILL_STARVED = 5
    """Points above it, over the whole span, so that the verdict does not flip back and forth."""
    RECOVERED = 20
    """Points above it."""
    ALWAYS_RECOVERED = 90

    @classmethod
    def busy(cls, underfed_below: float) -> float:
        """Never a load at which the job could still be `underfed`."""
        return max(cls.BUSY, underfed_below + cls.CLEARLY_ABOVE)

    @classmethod
    def recovered(cls, thresholds: Thresholds) -> float:
        return min(thresholds.underfed_below_percent + cls.RECOVERED, cls.ALWAYS_RECOVERED)


class Cores:
    QUIET = 0.02
    IDLE = 0.05
    ACTIVE = 0.1
    RESTING = 0.3
    """A job that waits for data and uses less than this is waiting for storage."""
    BUSY_THREAD = 0.4
    AT_WORK = 0.5
    WHOLE = 0.95
    LEAST_SHARE_WHEN_CROWDED = 0.2
    SATURATED_MACHINE_PERCENT = 90
    BUSY_WHEN_SATURATED = 0.4
    """Of the user's threshold. With no CPU to spare, a job is CPU-bound with less."""
    CHANGE_OF_PACE = 2.0
    """A factor."""


class Disk:
    """In MiB a second."""

    QUIET = 1
    STORAGE_BOUND = 2
    SAVING = 20
    WAITING_SHARE = 0.3
