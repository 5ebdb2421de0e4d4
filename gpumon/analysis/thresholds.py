"""Every number that a judgement rests on, by subject.

Those that the user can set are in `model/settings.py`. Facts, such as which release needs which
driver, stay with the checks that use them.
"""


class Cards:
    SMALLEST_CONTEXT_MIB = 80
    WORTH_FREEING_MIB = 500
    FULL_SHARE = 0.94
    SPILL_MIB = 1024
    HOT_C = 83
    THROTTLING_LINGERS_S = 20


class Seconds:
    """Spans of a live job's readings."""

    NOW = 10
    """What "now" means in a reason."""
    LATELY = 30
    A_WHILE = 60
    KEPT = 120
    LONGEST_GAP = 120
    JITTER = 0.5
    """A sample that comes a little early still counts as on time."""
    FIRST_READINGS = 3.5
    MISSED_READINGS = 6
    GPU_USED_LATELY = 45
    GPU_SURELY_LOADED = 3
    TO_IMPORT = 25
    TO_BE_SURE_OF_THE_CPU = 30
    TO_FIND_EVIDENCE = 20
    WITHOUT_EVIDENCE = 600
    WARM_UP_BEGINS_WITHIN = 20
    LASTING_RECOVERY = 240
    CONDITION_STAYS_AWAY = 3600
    """Before it alerts again. A laptop can throttle every few minutes."""
    HEALTHY_JUDGED_EVERY = 5


class Underfed:
    LOW_SHARE = 0.7
    """Of the time, in which the load is not clearly above the threshold."""
    HARD_AT_WORK_SHARE = 1 / 3
    EARLY_AFTER_S = 36
    """With the profile that follows, the alert comes within 45 s."""
    EARLY_SIGNS_FOR_S = 24
    """Of training, as the seconds before may have gone on imports."""
    STEPPING_SHARE = 0.3
    """Of the seconds in which the GPU gets work, for a job with no step counter."""
    LASTING_CAUSES = (
        *("python-input", "native-input", "input-wait", "column-major", "eager-execution"),
        *("predict-in-loop", "host-sync", "slow-callback", "work-between-steps"),
        *("cache-clearing", "debug-mode", "host-to-device-copy", "model-on-cpu"),
    )
    """The stacks themselves show these. Tracing, starting workers or saving may be a warm-up."""


class DriverCompile:
    AFTER_S = 20
    CACHE_GROWS_FOR_S = 15
    CACHE_GROWTH_MIB = 0.25


class Training:
    """The evidence that a job trains."""

    LAPSES_AFTER_S = 45
    FETCH_FOLLOWS_STEP_S = 180
    READS_KEPT = 6
    READS_TO_BE_SURE = 3
    FAILURES_THAT_MEAN_BLIND = 8
    STEADY_SECONDS_A_MINUTE = 5


class Stalls:
    SLOWEST_STEP_S = 50
    ACTIVE_SAMPLES_THAT_MEAN_STEPS = 4
    CHECKS_TO_BE_SURE = 2
    LONGEST_COMPILE_S = 900
    LONGEST_COUNTED_COMPILE_S = 3600
    """When a counter shows that its step has not ended."""


class Forecasts:
    """When something that grows will be full."""

    SHORTEST_S = 400
    """Of growth. Most caches level off sooner."""
    LEFT_PER_ELAPSED = 1.2
    """A warning waits until the time left is down to this. Until then it may be a cache."""
    LEFT_PER_ELAPSED_ONCE_RAISED = 3
    LEAST_GROWTH_MIB = 200
    LEAST_SHARED_GROWTH = 0.05
    """Of the whole, where the figure includes other programs."""
    ON_THE_LINE = 0.035
    """Of the growth: how far from a straight line it may stray."""
    LAG_LEFT = 0.4
    OFF_AT_THE_ENDS = 0.06
    """Of the span, beyond one period."""
    LARGEST_STEP = 0.4
    LARGEST_STEP_SINCE_THE_START = 0.56
    """Two steps are enough, if the first came one period after training began."""
    LONGEST_GAP = 0.5
    ACCOUNTS_FOR = 0.4
    """Of the growth, for a process to be named."""
    TRAINING_PERCENT = 4
    """Below this load, a job may only be loading its data."""
    STAYS_S = 180


class Speeds:
    FIRST_READS_EVERY_S = 4
    READS_EVERY_S = 60
    AGE_PER_READ = 2
    """Between those two, reads come this many times in as long as the loop has been followed."""
    SECONDS_A_JOB = (1, 20)
    """With many jobs: the least time between a job's reads, for each job, at first and later."""
    IN_DOUBT_EVERY_S = 8
    LEAP = 2
    """Times a run's best speed so far. A step that lies further ahead is read once more."""
    SETTLED_S = 15
    SLOWER = 0.72
    SLOW_READS = 3
    SLOW_FOR_S = (60, 600)
    """At least a third as long as it was fast, within these limits."""
    BASELINE_S = 30
    SWAPPED_MIB = 200
    BAD_LOSS_READS = 3
    BAD_LOSS_STEPS = 20
    BAD_LOSS_S = 20
    BAD_FIRST_LOSS_S = 40
    """Mixed precision overflows at first, until it has found its scale."""
    BAD_SUM_S = 600


class Endings:
    TRAINED_WITHIN_S = 600
    BUSY_UNSEEN_S = 10
    """Then a job whose stacks cannot be read is taken to train."""
    BUSY_LONG_S = 600
    CELL_RESTS_S = 20
    READINGS_LAG_S = 3
    XID_WITHIN_S = 30
    NEARLY_FULL = 0.92


class Reads:
    """When the agent is asked for more than its samples."""

    LOW_LOAD_FOR_S = 12
    CPU_BOUND_SHARE = 0.75
    OFF_THE_GPU_FOR_S = 4
    QUICK_STACK_READS = 20
    QUICK_STACKS_EVERY_S = 2
    STACKS_EVERY_S = 4
    FIRST_CHECK_WHEN_RESTING_S = 3
    FIRST_CHECK_WHEN_BUSY_S = 25
    CHECK_EVERY_S = 20
    CHECK_WHILE_WELL_EVERY_S = 60
    CHECK_TAKES_S = 0.6
    PROFILE_TAKES_S = 4.0
    WHY_TAKES_S = 6.0
    UNSTEADY_WHY_TAKES_S = 12.0
    CACHE_CHECK_EVERY_S = 120
    ALERT_WAITS_FOR_SET_UP_S = 5
    ALERT_WAITS_FOR_PROFILE_S = 9


class Shares:
    """Of a profile's time, from 0 to 1."""

    A_TRACE = 0.02
    WORTH_A_MENTION = 0.1
    WORTH_SAYING = 0.2
    """Winning this much back makes a job a quarter faster."""
    MAIN_WHEN_STARVED = 0.3
    MAIN = 0.5
    NEARLY_ALL = 0.9
    BOOKKEEPING_OF_TINY_STEPS = 0.14
    ENOUGH_OF_THE_WAIT = 0.3
    """That Python code has to account for, to be blamed for the wait for data."""
    LOADER_OFTEN_AT_WORK = 0.3
    LOADER_NEVER_RESTS = 0.7
    UNSTEADY = 0.35
    """Between the two halves of a profile. Chance alone seldom makes it 0.25."""


class Profiles:
    FEWEST_SAMPLES = 8
    FEWEST_FOR_HALVES = 30
    TIMES_THAT_RECUR = 3
    TINY_STEPS_A_SECOND = 200
    SMALL_STEPS_A_SECOND = 50
    """Tiny too, if much of the time is bookkeeping."""


class Copies:
    """Of what the link can carry. The usual rates are 24 and 10 of PCIe 4.0 x16's 31.5 GB/s."""

    PINNED_RATE = 3 / 4
    ORDINARY_RATE = 1 / 3


class Gains:
    STANDARD_ERRORS = 1.645
    """Either way, for a 90 % interval."""
    WIDEST = 3
    """A factor. A wider range tells the user nothing, unless its low end is at least this gain."""
    MOST = 100
    """The highest end of such a range, as the GPU's load is read in whole percent."""
    LEAST = 1.1
    """The smallest gain that shows with one decimal."""


class QuietChecks:
    """The one look that every run gets if it leaves the GPU idle for a part of the time."""

    AFTER_S = 180
    """Of training, so that warm-up is over."""
    BELOW_PERCENT = 85
    TYPICAL_WITHIN = 15
    """Points of load. A profile further than this from the run's mean is of some other phase."""
    AGAIN_AFTER_S = 60
    MOST_TRIES = 3
    WORTH_SAYING = 1.25
    """Times faster."""
    WORTH_AN_ALERT_S = 3600
    SHORTEST_SAVING_S = 300
    LONGEST_SAVING_S = 30 * 86_400
    """Outside these two, the gain is given as a factor. So long a loop is stopped by hand."""


class Suggestions:
    SMALL_BATCH = 64
    LITTLE_MEMORY = 0.35


class Power:
    """Of the card's limit."""

    LITTLE_AT_FULL_LOAD = 0.45
    MERELY_AWAKE = 0.25
    """A card draws up to about this much with its clocks up and next to nothing to do."""


class SelfTests:
    TOLERANCE = 1e-3
    """With TF32 off, rounding stays under 1e-4."""
    FIT_TOLERANCE = 2e-2
    """Ten optimiser steps magnify it."""
    LOAD_SEEN_PERCENT = 5
    CARD_BUSY_PERCENT = 20
    SLOW_START_S = 45
    NEARLY_NONE_FREE = 0.12
    SPILLS_WHEN_FREE = 0.03


class Logs:
    TINY_MIB = 600
    SMALL_SHARE = 0.25
    SHARE_WORTH_FREEING = 0.05
    OVERHEAD_MIB = 1800
    """A job's own context and a desktop together can take this much."""
    SLOW_S = 90
    ANOTHER_RUN_S = 2 * 3600
