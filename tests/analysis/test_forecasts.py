"""Forecasts, from memory curves that a job could have, through the whole monitor."""

import json
import math
import random
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate, product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.analysis.live.capacity.forecasts import Forecaster
from gpumon.analysis.live.capacity.trend import Trend
from gpumon.model.readings.gpus import GpuProcess
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Disk, Machine, RamHolder, Sample
from gpumon.model.results.usage import GpuUse, Hold
from gpumon.model.settings import Thresholds
from gpumon.monitor.replay import replay
from gpumon.monitor.state.views import ConditionChanged
from tests.rig.simulation import CARD, EPOCH, JOB, OK, PID, Simulation, make_sample

TOTAL, START = 32_000, 6_000
REAL_RUNS = Path(__file__).parents[3] / "shared/runs"


def leak(share):
    return share


def steps(count):
    return lambda share: math.floor(share * count) / count


def rising_saw(teeth, height):
    return lambda share: (1 - height) * share + height * (share * teeth % 1)


def warnings(shares, kind="ram", total=TOTAL):
    """Each time that one is raised: its age and the seconds left. `shares` has ages and shares."""
    forecaster, was_raised = Forecaster(), False
    for age, share in shares:
        used = share * total
        card = replace(CARD, memory_used_mib=used, memory_total_mib=total)
        disk = Disk("/", 900_000 + used, total - used, (PID,))
        machine = Machine(ram_total_mib=total, disks=(disk,) * (kind == "disk"))
        reading = JobReading(JOB, (PID,), 1, used if kind == "ram" else None)
        use = GpuUse(Hold.HELD, (card,) * (kind == "gpu"))
        forecaster = forecaster.after(age, reading, use, Sample(EPOCH + age, 1, machine, OK))
        conditions = list(forecaster.conditions(age, "train.py", None))
        if conditions and not was_raised:
            yield age, conditions[0].seconds_left
        was_raised = bool(conditions)


def first_warning(curve, seconds, noise=40, seed=0, kind="ram", start=START):
    """Its age and the seconds left. `curve` takes and gives shares of the time and of the room."""
    wobble, ages = random.Random(seed), range(5, seconds, max(5, seconds // 600))
    used = (start + (TOTAL - start) * curve(age / seconds) + wobble.gauss(0, noise) for age in ages)
    return next(warnings(zip(ages, (mib / TOTAL for mib in used), strict=True), kind), None)


KINDS = st.sampled_from(["ram", "gpu", "disk"])
GROWING = st.one_of(
    st.just(leak),
    st.builds(steps, st.integers(5, 60)),
    st.builds(rising_saw, st.integers(6, 60), st.floats(0.05, 0.25)),
)


@given(GROWING, st.sampled_from([1200, 3600, 6 * 3600]), st.integers(0, 9), KINDS)
def test_it_warns_with_half_the_time_left_and_is_right_within_a_third(curve, seconds, seed, kind):
    full_at = next(
        age for age in range(seconds + 1) if curve(age / seconds - 1e-9) >= 0.995 or age == seconds
    )
    age, left = first_warning(curve, seconds, seed=seed, kind=kind)
    assert age <= full_at / 2
    assert left == pytest.approx(full_at - age, rel=1 / 3)


@pytest.mark.parametrize("seed", range(6))
def test_epochs_of_uneven_length_are_warned_of_near_halfway(seed):
    wobble = random.Random(seed)
    ends = list(accumulate(1 + wobble.uniform(-0.4, 0.4) for _ in range(8)))
    age, _ = first_warning(lambda share: bisect_right(ends, share * ends[-1]) / 8, 3600, seed=seed)
    assert age <= 0.55 * 3600


def level_saw(teeth, height):
    return lambda share: height * (share * teeth % 1)


def cache(level, within):
    return lambda share: level * (1 - math.exp(-share / within))


def filled(level, within):
    return lambda share: level * min(1, share / within)


def one_step(level, at):
    return lambda share: level * (share > at)


HARMLESS = st.one_of(
    st.builds(level_saw, st.integers(3, 60), st.floats(0.05, 0.35)),
    st.builds(cache, st.floats(0.1, 0.85), st.floats(0.02, 0.4)),
    st.builds(filled, st.floats(0.05, 0.35), st.floats(0.05, 0.9)),
    st.builds(one_step, st.floats(0.1, 0.97), st.floats(0.01, 0.95)),
)


@given(HARMLESS, st.sampled_from([1200, 3600, 6 * 3600]), st.integers(0, 9))
@pytest.mark.slow
def test_it_is_silent_for_what_levels_off(curve, seconds, seed):
    assert first_warning(curve, seconds, seed=seed) is None


@pytest.mark.parametrize("curve", [filled(0.9, 0.1), level_saw(20, 0.9)])
def test_it_is_silent_for_what_nearly_fills_it_within_minutes(curve):
    assert first_warning(curve, 3600) is None


def test_a_leak_that_begins_late_or_has_a_spike_is_still_seen():
    age, left = first_warning(lambda share: max(0, (share - 0.9) * 10), 12 * 3600)
    assert 0.9 < age / (12 * 3600) < 0.95
    assert left == pytest.approx(12 * 3600 - age, rel=1 / 3)
    age, left = first_warning(lambda share: share + 0.3 * (0.1 < share < 0.11), 3600)
    assert (age < 1800, left) == (True, pytest.approx(3600 - age, rel=1 / 3))


@pytest.mark.parametrize("kind", ["ram", "gpu"])
@pytest.mark.parametrize("curve", [leak, steps(20), rising_saw(20, 0.1)])
def test_a_leak_in_memory_that_is_already_three_quarters_full(curve, kind):
    age, left = first_warning(curve, 3600, kind=kind, start=0.75 * TOTAL)
    assert (age <= 1800, left) == (True, pytest.approx(3600 - age, rel=1 / 3))


def test_ram_that_is_given_back_after_each_long_epoch_is_taken_for_a_leak_only_once():
    shares = ((age, 0.2 + 0.7 * (age % 1800 / 1800)) for age in range(0, 6 * 3600, 10))
    assert [age < 1800 for age, _ in warnings(shares)] == [True]


def test_a_leak_is_seen_after_the_allocator_has_given_back_its_cache():
    def share(age):
        return 0.5 + age / 600 if age < 300 else 0.4 + (age - 300) / 6000

    (age, left), *_ = warnings(((age, share(age)) for age in range(0, 3900, 5)), "gpu")
    assert (age <= 2100, left) == (True, pytest.approx(3900 - age, rel=0.1))


def caching_allocator(seed, held, largest_batch, step_s, seconds):
    """A healthy job on batches of uneven length, under an allocator that works as PyTorch's does.

    A step takes a block for each layer: the smallest cached one that is large enough, or else a new
    one. Blocks go back to the card only when a new one does not fit. The model holds the share
    `held`, and the longest batch needs the share `largest_batch` of the rest.
    """
    chance, cached, use = random.Random(seed), [], []
    widths = [chance.uniform(0.2, 1) for _ in range(chance.randint(2, 12))]
    unit = largest_batch * (1 - held) / sum(widths)
    for _step in range(int(seconds / step_s) + 1):
        length, taken = min(1, chance.lognormvariate(-1.2, 0.4)), []
        for size in (unit * width * length for width in widths):
            place = bisect_right(cached, size - 1e-12)
            if place < len(cached) and cached[place] < 2 * size:
                taken.append(cached.pop(place))
                continue
            if held + sum(cached) + sum(taken) + size > 1:
                cached = []
            taken.append(size)
        cached = sorted(cached + taken)
        use.append(min(1, held + sum(cached)))
    return lambda age: use[int(age / step_s)]


@pytest.mark.parametrize("runs", [100, pytest.param(1000, marks=pytest.mark.slow)])
def test_an_allocator_that_fills_the_card_is_seldom_taken_for_a_leak(runs):
    """Its steps fall at random, so a few runs in a thousand have them as even as a leak's."""
    warned = 0
    for seed in range(runs):
        chance = random.Random(seed)
        held, batch = chance.uniform(0.3, 0.85), chance.uniform(0.6, 1)
        share = caching_allocator(seed, held, batch, chance.choice([1, 4, 15, 40]), 3600)
        ages = range(0, 3600, chance.choice([5, 30]))
        warned += any(warnings(((age, share(age)) for age in ages), "gpu"))
    print(f"{warned} of {runs} were warned.")
    assert warned <= runs / 100


def stairs(*levels):
    """Each level is a minute, and the share of the total from then on."""
    return lambda age: [share for minute, share in levels if minute * 60 <= age][-1]


def wandering(low, high, every_s):
    return lambda age: random.Random(age // every_s).uniform(low, high)


SHAPES_OF_REAL_RUNS = {
    "rises and falls under a full card": wandering(0.84, 1, 30),
    "the same, more slowly": wandering(0.84, 1, 150),
    "creeps up to a full card": stairs((0, 0.75), (1, 0.97), (3, 0.975), (5, 0.98), (7, 0.985)),
    "ever rarer steps": stairs((0, 0.66), (1, 0.87), (3, 0.9), (7, 0.92), (12, 0.94), (24, 0.99)),
    "steps up at its first validation": stairs((0, 0.55), (0.5, 0.68), (2, 0.85), (9, 0.96)),
    "starts in stages": stairs((0, 0.2), (0.5, 0.33), (4, 0.66), (7, 0.7), (12, 0.74)),
    "beside other programs": wandering(0.64, 0.86, 100),
    "loads, then copies it all": lambda age: 0.05 + min(age, 480) / 2400 + 0.4 * (age > 600),
}


@pytest.mark.parametrize("kind", ["ram", "gpu"])
@pytest.mark.parametrize("shape", SHAPES_OF_REAL_RUNS)
def test_it_is_silent_for_the_shapes_of_healthy_real_runs(shape, kind):
    share = SHAPES_OF_REAL_RUNS[shape]
    for first, every_s in product((0, 60, 240), (5, 30, 90)):
        shares = ((age, share(age)) for age in range(first, 7200, every_s))
        assert list(warnings(shares, kind, total=81_000)) == []


def real_runs():
    listing = REAL_RUNS / "expected.jsonl"
    return list(map(json.loads, listing.read_text().splitlines())) if listing.exists() else []


@pytest.mark.parametrize("run", real_runs(), ids=lambda run: run["file"])
def test_real_runs(run):
    """Skipped unless the tables, which are not ours to ship, lie beside the checkout."""
    events = list(replay(REAL_RUNS / run["file"], Thresholds()))
    changes = [each for each in events if isinstance(each, ConditionChanged) and each.is_raised]
    raised = [each for each in changes if each.condition.id.endswith("-running-out")]
    if "OutOfMemoryError" not in (run["error"] or ""):
        assert all(
            events[-1].time - each.time <= 2 * each.condition.seconds_left for each in raised
        )
    if run["file"] == "iez0ncus.csv":  # Its RAM rises from 18 to 70 %, until a Ctrl+C ends it.
        assert [each.condition.id for each in raised] == ["ram-running-out"]


@pytest.mark.parametrize(
    "amount_at", [lambda age: age % 977 * 3, lambda age: age / 100, lambda age: age % 86_400 / 9]
)
def test_a_trend_takes_the_same_room_however_long_the_run(amount_at):
    trend, sizes = Trend(), []
    for age in range(0, 30 * 86_400, 60):
        trend = trend.with_value(age, amount_at(age), TOTAL - amount_at(age))
        sizes += [len(trend.floor), len(trend.peaks)]
    assert max(sizes) <= 202


def test_a_level_amount_takes_next_to_no_room():
    trend = Trend()
    for age in range(0, 86_400, 5):
        trend = trend.with_value(age, 4000 + age % 2 / 2, 4000)
    assert len(trend.floor) == len(trend.peaks) == 2


def test_a_leak_is_put_down_to_its_process_also_if_it_began_late():
    def sample_at(age):
        grown = 20 * max(0, age - 1200)
        holders = (RamHolder(9, "firefox", 500 + grown),) * (age % 60 == 0)
        return with_ram(4000, others=2000 + grown, holders=holders)

    assert "firefox (process 9) grows" in play(2000, sample_at)[1][0][0].reason


def test_the_lists_of_the_largest_processes_take_the_same_room_too():
    forecaster, sample = Forecaster(), with_ram(2000, holders=(RamHolder(7, "editor", 900),))
    for age in range(0, 86_400, 60):
        forecaster = forecaster.after(age, sample.jobs[0], GpuUse(Hold.HELD), sample)
    assert len(forecaster.holders) <= 24
    assert forecaster.holders[0][0] == 0


def play(seconds, sample_at, **settings):
    run = Simulation(**settings).run(0)
    for run.clock in range(2, seconds, 2):
        run.tell(replace(sample_at(run.clock), time=EPOCH + run.clock, interval=2))
    changes = [event for event in run.events if isinstance(event, ConditionChanged)]
    return run, [(event.condition, event.is_raised) for event in changes]


def with_ram(own, others=2000, holders=(), pids=(PID,), gpu=90, job=JOB):
    machine = Machine(16, 20.0, own + others, TOTAL, ram_holders=holders)
    sample = make_sample(gpu=gpu, machine=machine, job=job)
    return replace(sample, jobs=(replace(sample.jobs[0], ram_mib=own, pids=pids),))


def test_it_alerts_once_names_the_worker_and_clears_when_the_growth_stops():
    def sample_at(age):
        grown = 20 * min(age, 800)
        holders = (RamHolder(PID, "train.py", 3000), RamHolder(77, "train.py", 1000 + grown))
        return with_ram(4000 + grown, holders=holders * (age % 60 == 0), pids=(PID, 77))

    run, changes = play(1400, sample_at)
    assert (run.alerted, [is_raised for _, is_raised in changes]) == (
        ["ram-running-out"],
        [True, False],
    )
    assert changes[0][0].headline == "RAM will be full in about 12 minutes"
    assert changes[0][0].reason.startswith(
        "A worker of train.py (process 77) grows by 1.2 GB a minute."
    )


def test_another_program_that_fills_the_ram_is_named():
    def sample_at(age):
        holders = (RamHolder(9, "firefox", 500 + 20 * age),) * (age % 60 == 0)
        return with_ram(4000, others=2000 + 20 * age, holders=holders)

    assert "firefox (process 9) grows" in play(700, sample_at)[1][0][0].reason


def test_a_container_s_limit_counts_in_place_of_the_machine_s_ram():
    limited = replace(JOB, ram_limit_mib=8000)
    condition = play(700, lambda age: with_ram(2000 + 5 * age, job=limited))[1][0][0]
    assert condition.headline.startswith("The RAM that it may use will be full in about 11")


@pytest.mark.parametrize(
    "sample_at",
    [
        lambda age: with_ram(
            2000 + 25 * min(age, 900),
            gpu=0 if age < 900 else 90,
            job=replace(JOB, known_to_train=True, frameworks=()),
        ),
        lambda age: with_ram(4000 + 20 * age, others=-2000 - 20 * age + 8000),
    ],
    ids=["loading its data", "reading a memory-mapped file"],
)
def test_ram_that_grows_for_a_good_reason(sample_at):
    assert play(1300, sample_at)[1] == []


def on_the_card(own):
    sample = make_sample(gpu=90, memory=own + 300)
    (gpu,) = sample.gpus
    process = replace(gpu.processes[0], memory_mib=own)
    return replace(sample, gpus=(replace(gpu, processes=(process,)),))


def test_gpu_memory_that_leaks_and_a_card_that_is_taken_at_once():
    run, changes = play(700, lambda age: on_the_card(1900 + 5 * age))
    assert run.alerted == ["gpu-memory-running-out"]
    assert changes[0][0].reason.startswith(f"train.py (process {PID}) grows by 300 MB a minute")
    assert play(900, lambda age: on_the_card(200 if age < 30 else 7800))[1] == []


def test_the_warning_of_a_card_that_is_no_longer_read_lapses():
    def without_memory(age):
        sample = on_the_card(1900 + 5 * min(age, 700))
        gpus = tuple(replace(gpu, memory_used_mib=None) for gpu in sample.gpus)
        return sample if age < 700 else replace(sample, gpus=gpus)

    assert [is_raised for _, is_raised in play(1300, without_memory)[1]] == [True, False]


def test_on_a_gpu_that_shares_the_ram_a_leak_of_tensors_fills_that():
    def sample_at(age):
        held = 2000 + 20 * age
        sample = with_ram(3000, others=2000 + held)
        shared = replace(CARD, memory_total_mib=None, memory_used_mib=held, shares_ram=True)
        gpu = replace(shared, load_percent=90, processes=(GpuProcess(PID, memory_mib=held),))
        return replace(sample, gpus=(gpu,))

    run, changes = play(700, sample_at)
    assert run.alerted == ["ram-running-out"]
    assert changes[0][0].reason.startswith(f"train.py (process {PID}) grows by 1.2 GB a minute")


@pytest.mark.parametrize(
    ("works_there", "writes", "said"),
    [
        (True, True, "train.py fills it"),
        (False, True, "train.py fills it"),
        (True, False, "The disk of"),
        (False, False, None),
    ],
)
def test_a_disk_matters_if_the_job_writes_to_it_or_works_in_it(works_there, writes, said):
    def sample_at(age):
        saved = age // 100 * 2000
        disk = Disk("/data", 900_000 + saved, 24_000 - saved, (PID,) * works_there)
        machine = Machine(16, 20.0, 9000, TOTAL, disks=(disk,) * (age % 10 == 0))
        return make_sample(gpu=90, machine=machine, written_mib=saved * writes)

    changes = play(620, sample_at)[1]
    assert [condition.reason[: len(said)] for condition, _ in changes] == [said] * bool(said)
