"""The samples that are read back from the timelines are the ones that the agent sent."""

import dataclasses
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.hosts.recordings.files import load_recording
from gpumon.model.readings.gpus import Gpu, GpuProcess
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Disk, Machine, Sample
from gpumon.model.wire.protocol import Outage
from tests.rig.simulation import EPOCH, HUNG, JOB, OK, PID, Simulation, crowd, make_sample
from tests.rig.suite_recordings import KEPT, unpacked

numbers = st.none() | st.integers(0, 999_999).map(lambda number: number / 10)


def records(kind, **others):
    """Each number of the record varies, also one that is added to it later."""
    names = [field.name for field in dataclasses.fields(kind) if field.type == float | None]
    assert names
    return st.builds(kind, **dict.fromkeys(names, numbers), **others)


def some(strategy, **options):
    return st.lists(strategy, max_size=3, **options).map(tuple)


processes = records(GpuProcess, pid=st.sampled_from([PID, 7, 8]), graphics=st.booleans())
cards = records(
    Gpu,
    uuid=st.sampled_from(["GPU-a", "GPU-b"]),
    index=st.integers(0, 1),
    name=st.just("RTX"),
    processes=st.none() | some(processes),
    xids=some(st.just(79)),
)
readings = records(
    JobReading,
    job=st.sampled_from([JOB, replace(JOB, has_log=True)]),
    pids=st.sampled_from([(PID,), (PID, 7)]),
    stopped=st.booleans(),
)
samples = st.builds(
    Sample,
    time=st.floats(EPOCH, EPOCH + 100),  # So the clock is often set back.
    interval=st.floats(0.1, 12),
    planned_interval=st.sampled_from([1.0, 5.0]),
    clock_ahead_s=st.floats(-9, 9),
    machine=records(Machine, disks=some(st.just(Disk("/", 5.0, 9.0)))),
    driver=st.sampled_from([None, OK, HUNG]),
    gpus=some(cards, unique_by=lambda card: card.uuid),
    jobs=st.tuples(readings),
    gpu_pids_complete=st.booleans(),
)


def samples_of(run):
    return [message for message in run.recording() if isinstance(message, Sample)]


@given(st.lists(samples, min_size=1, max_size=6))
def test_any_samples_come_back_whole(sent):
    run = Simulation()
    for sample in sent:
        run.tell(sample)
    assert samples_of(run) == sent


@pytest.mark.parametrize("name", ["python-input__torch_dataset", "retracing__jax"])
def test_a_real_card_s_samples_come_back_to_six_digits(name, tmp_path):
    def numbers_and_the_rest(sample):
        numbers, take = [], lambda text: numbers.append(float(text))
        text = json.dumps(dataclasses.asdict(sample))
        return numbers, json.loads(text, parse_float=take, parse_int=take)

    recording = load_recording(unpacked(KEPT / f"H100-80GB-HBM3/{name}.jsonl.xz", tmp_path))
    messages = (each.message for each in recording.messages)
    sent = [each for each in messages if isinstance(each, Sample) and each.jobs]
    run = Simulation(sent[0].jobs[0].job)
    for sample in sent:
        run.tell(sample)
    assert [each.time for each in samples_of(run)] == [each.time for each in sent]
    for kept, sample in zip(samples_of(run), sent, strict=True):
        numbers, rest = numbers_and_the_rest(sample)
        assert numbers_and_the_rest(kept) == (pytest.approx(numbers, rel=1e-6), rest)


def test_the_last_ten_minutes_stay_whole_while_old_rows_and_processes_go():
    run, sent = Simulation(), []
    for second in range(1900):
        others = [GpuProcess(7, load_percent=second % 50)] * (second % 900 < 30)
        sent.append(make_sample(EPOCH + second, gpu=second % 100, others=others))
        run.tell(sent[-1])
        if second % 370 == 0:
            assert samples_of(run) == sent[-600:]


def test_a_process_that_has_long_gone_takes_no_room():
    def columns_after(run):
        (card,) = run.run(800).state.cards.values()
        return len(card.timeline.excerpt().columns)

    crowded = Simulation().run(5, others=[tuple(GpuProcess(n, memory_mib=9) for n in range(50))])
    assert columns_after(crowded) == columns_after(Simulation())


def after_an_outage(hours):
    """A job works for 700 s. Then its machine is out of reach, and is tried every 15 s."""
    run = Simulation().run(700, gpu=90)
    for _ in range(hours * 240):
        run.clock += 15
        run.tell(Outage(EPOCH + run.clock, "It died."))
    return run


def test_a_long_outage_keeps_the_readings_that_led_up_to_it():
    run = after_an_outage(hours=12)
    assert [each.time - EPOCH for each in samples_of(run)] == list(range(101, 701))
    assert run.state.jobs[JOB.id].timeline.times[-1] == EPOCH + run.clock


def test_the_readings_that_led_up_to_a_long_outage_stay_once_it_is_over():
    run = after_an_outage(hours=2).run(120, gpu=90)
    assert set(range(400, 701)) <= {each.time - EPOCH for each in samples_of(run)}


def test_a_longer_outage_takes_no_more_room():
    assert after_an_outage(hours=12).recording() == after_an_outage(hours=1).recording()


def test_the_next_outage_after_a_long_one_is_kept():
    run = after_an_outage(hours=1).run(5, gpu=90)
    again = Outage(EPOCH + run.clock, "It died again.")
    run.tell(again)
    assert again in run.recording()


def test_later_samples_do_not_reach_a_recording_that_is_being_saved():
    run = Simulation().run(20, gpu=90)
    messages = run.monitor.link(run.host).recent_messages(run.state.jobs[JOB.id])
    run.run(900, gpu=10)
    assert [each.gpus[0].load_percent for each in messages if isinstance(each, Sample)] == [90] * 20


def test_a_job_that_has_left_the_list_has_no_samples_of_later_jobs():
    run = Simulation().run(5, gpu=90)
    view = run.state.jobs[JOB.id]
    for second in range(6, 900):
        run.tell(crowd(EPOCH + second, [2]))
    run.state.ended.clear()
    run.monitor.link(run.host).note_ended(view)
    assert list(run.monitor.link(run.host).recent_messages(view)) == []
