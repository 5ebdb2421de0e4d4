"""The verdicts and "Why?" compare a job's GPU, CPU and disk load with these levels.

The "recorded runs" are public Keras runs on an RTX 3070 and an RTX 3090 (see docs/performance.md).
"""

from gpumon.model.settings import Thresholds

FULL_CARD_SHARE = 0.94
"""A card is full at this share of its memory, as a little always stays free (heuristic)."""
SPILL_MIB = 1024
"""This much shared memory means a spill into RAM, to allow for pinned memory (heuristic)."""


class GpuLoad:
    """These are GPU loads in percent, and margins in percentage points."""

    NONE = 1
    """The driver reports whole percent, so a mean below this is mostly zeros."""
    NO_WORK = 3
    """A stray operation now and then stays below this (heuristic)."""
    NOISE = 10
    """A desktop alone can load a card this much. Video encoding took 7 % of an RTX 2080 SUPER."""
    OTHERS_AT_WORK = 2 * NOISE
    """Other programs that load a card this much are more than a desktop."""
    BUSY = 60
    """From here on, no fix can make a job even twice as fast (heuristic)."""
    CLEARLY_ABOVE = 15
    """This is a margin above the underfed threshold. A recorded starved run swung up to 38 %."""
    STILL_STARVED = 5
    """This margin on the long mean keeps the verdict from flipping (heuristic)."""
    RECOVERED = CLEARLY_ABOVE + STILL_STARVED
    """A job this far above the threshold is clear of both margins, and counts as healthy."""

    @classmethod
    def recovered(cls, thresholds: Thresholds) -> float:
        """Return the load at which a job counts as healthy."""
        return thresholds.underfed_below_percent + cls.RECOVERED


class Cores:
    """These are CPU loads in cores, unless the name says otherwise."""

    QUIET = 0.02
    """A sleeping process stays below this, which is two of Linux's clock ticks in a second."""
    IDLE = 0.05
    """A Keras job whose generator waited on storage was measured at 0.04 cores."""
    ACTIVE = 0.1
    """A job that uses this much is computing, and not only polling (heuristic)."""
    RESTING = 0.3
    """A job that waits for data with less than this waits for storage (heuristic)."""
    BUSY_THREAD = 0.4
    """Two threads that share the GIL get half a core each, so a busy one is above this."""
    AT_WORK = 0.5
    """With this much, a job computes for more of the time than it waits."""
    WHOLE = 0.95
    """This is one core, less the rounding of the clock ticks."""
    LEAST_SHARE_WHEN_CROWDED = BUSY_THREAD / 2
    """On a machine with no core to spare, a busy thread may have to share its core."""
    SATURATED_MACHINE_PERCENT = 90
    """A machine this busy has no core to spare (heuristic)."""


class Disk:
    """These are rates in MiB a second, unless the name says otherwise."""

    TRANSFER = 0.05
    """A slow download or upload moves this much, and a log or an idle network less (heuristic)."""
    QUIET = 1
    """Logs and progress bars stay far below this."""
    STORAGE_BOUND = 2
    """A job that reads this fast is reading its data, set low for slow disks (heuristic)."""
    SAVING = 20
    """This is about a tenth of the rate measured for a Keras job that saved at every batch."""
    WAITING_SHARE = 0.3
    """A job that is blocked on the disk for this share of the time waits for it (heuristic)."""
