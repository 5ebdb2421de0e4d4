"""What is recorded replays to the same verdicts, alerts and causes."""

import contextlib
import json
import lzma
import re
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.cli.events import as_json
from gpumon.hosts.kinds import LOCAL, host_named
from gpumon.model.errors import UserError
from gpumon.model.readings.gpus import Gpu
from gpumon.model.readings.profiles import Pace
from gpumon.model.readings.samples import Machine
from gpumon.model.selftest.changes import Output
from gpumon.model.settings import Settings, Thresholds
from gpumon.model.source_lines import Line
from gpumon.model.wire.protocol import Outage, Reply
from gpumon.monitor.replay import replay
from gpumon.monitor.sharing.recording import draft_recording
from gpumon.monitor.state.views import Replayed, Sampled
from tests.rig.profiles import as_the_simulated_job
from tests.rig.simulation import CARD, EPOCH, JOB, Simulation, crowd, make_sample
from tests.rig.suite_recordings import KEPT

SLOW_GENERATOR = as_the_simulated_job("python-input__generator.py")
RUNS = sorted(KEPT.glob("*/python-input__*.jsonl.xz"))


def slow_generator(clock):
    return replace(SLOW_GENERATOR, pace=Pace(step=clock, moved=True))


def said(events):
    lines = (as_json(event) for event in events if not isinstance(event, Sampled | Replayed))
    return [json.loads(line, object_hook=without_literals) for line in lines if line]


def without_literals(fields):
    """A recording has no comments or strings."""
    source = fields.get("source")
    return {**fields, "source": re.split("[#\"']", source)[0].strip()} if source else fields


def replayed(path, **thresholds):
    return said(replay(path, Thresholds(**thresholds)))


def alerts(events):
    return [(e["time"] - EPOCH, e["verdict"], e["cause"]) for e in events if e["event"] == "alert"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def recorded(path):
    """A simulation whose monitor records to `path`."""
    with contextlib.ExitStack() as stack:

        def start(job=JOB, **settings):
            run = Simulation(job, **settings)
            stack.callback(run.monitor.close)
            run.monitor.record_to(path)
            return run

        yield start


@pytest.fixture
def starved(recorded, path):
    recorded().run(130, gpu=8, profile=slow_generator).monitor.close()
    return path


def save(run, path):
    messages = run.recording()
    draft_recording(run.host, messages, run.monitor.settings).save(path)
    return [json.loads(line) for line in path.read_text().splitlines()]


stretches = st.fixed_dictionaries(
    {
        "seconds": st.integers(1, 70),
        "gpu": st.sampled_from([0, 8, 40, 95]),
        "cores": st.sampled_from([0.0, 0.2, 2.0]),
        "holds": st.booleans(),
        "profile": st.sampled_from([None, slow_generator]),
    }
)


@given(st.lists(stretches | st.just("outage"), min_size=1, max_size=5))
def test_any_run_replays_to_the_same_events(recorded, path, story):
    path.unlink(missing_ok=True)
    run = recorded(thresholds=Thresholds(underfed_after_s=30))
    for part in story:
        run.tell(Outage(EPOCH + run.clock, "It died.")) if part == "outage" else run.run(**part)
    run.monitor.close()
    assert replayed(path) == said(run.events)


@given(st.lists(stretches | st.just("outage"), max_size=5))
def test_any_run_that_is_saved_afterwards_replays_to_the_same_events(path, story):
    run = Simulation(thresholds=Thresholds(underfed_after_s=30)).run(1)
    for part in story:
        run.tell(Outage(EPOCH + run.clock, "It died.")) if part == "outage" else run.run(**part)
    save(run, path)
    assert replayed(path) == said(run.events)


@pytest.mark.parametrize("after_s", [30, 125])
def test_with_other_thresholds_the_nearest_read_serves(starved, after_s):
    assert alerts(replayed(starved, underfed_after_s=after_s)) == [
        (after_s + 1, "underfed", "python-input")
    ]


def test_with_no_read_at_all_the_cause_is_not_guessed(starved):
    lines = starved.read_text().splitlines(keepends=True)
    starved.write_text(
        "".join(line for line in lines if '"Reply"' not in line and '"Req' not in line)
    )
    assert alerts(replayed(starved)) == [(121, "underfed", None)]


def test_one_step_count_is_never_served_twice_and_taken_for_a_stall(recorded, path):
    waiting = replace(as_the_simulated_job("input-wait__generator.py"), pace=Pace(step=7))
    run = recorded().run(30, gpu=90).run(25, cores=0.0, profile=lambda _: waiting)
    run.monitor.change_settings(replace(run.monitor.settings, read_stacks=False))
    run.run(600, cores=0.0)
    assert alerts(replayed(path)) == []


@given(st.floats(0.05, 0.99))
def test_a_file_that_is_cut_off_loses_only_its_last_line(starved, tmp_path, share):
    content = starved.read_bytes()[: int(starved.stat().st_size * share)]
    (cut := tmp_path / "cut.jsonl").write_bytes(content + b"\0" * 20 * (len(content) % 2))
    (whole := tmp_path / "whole.jsonl").write_bytes(content[: content.rindex(b"\n")])
    assert replayed(cut) == replayed(whole)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_notepad_saves_it(starved, encoding):
    before = replayed(starved)
    starved.write_bytes(f"\n{starved.read_text()}\n".replace("\n", "\r\n").encode(encoding))
    assert replayed(starved) == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace('"version":1', '"version":2', 1), "format version 2"),
        (lambda text: text.partition("\n")[2], "does not begin with the header"),
        (lambda text: text.partition("\n")[0], "holds no readings"),
        (lambda text: text.replace('"interval":1', '"interval":"', 1), "line 2 is damaged"),
        (lambda text: text.replace('"interval":1', '"interval":0', 1), "line 2 is damaged"),
        (lambda text: text.replace('"samples":[', '"samples":[9999,', 1), "stacks are missing"),
        (lambda text: text.replace('_after_s":120', '_after_s":0', 1), "underfed_after_s"),
        (lambda _: '{"event": "driver"}\n', "watch --record"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(starved, change, cause):
    starved.write_text(change(starved.read_text()))
    with pytest.raises(UserError, match=cause):
        replayed(starved)


@given(st.sampled_from(RUNS), st.integers())
def test_any_values_give_events_or_a_refusal(path, packed, seed):
    random = Random(seed)

    def spoilt(value):
        if isinstance(value, dict):
            return {name: spoilt(each) for name, each in value.items()}
        if random.random() < 0.002:
            return random.choice({int: [0, -1], float: [0.0, -3.0, 1e9]}.get(type(value), [value]))
        return [spoilt(each) for each in value] if isinstance(value, list) else value

    lines = lzma.decompress(packed.read_bytes()).splitlines()
    path.write_text("\n".join(json.dumps(spoilt(json.loads(line))) for line in lines))
    with contextlib.suppress(UserError):
        assert replayed(path)


def test_names_and_secrets_are_left_out_and_the_cause_stays(recorded, path, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "quillbox")
    uuid = "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6"
    job = replace(JOB, script="/srv/data/quillbox/train.py", visible_devices=uuid[:8])
    code = ('login(password="correct horse")', "tokens = tokens.to(device)", "# token: hunter2")
    first, *rest = SLOW_GENERATOR.sources
    sources = (replace(first, loop=tuple(Line(n, text) for n, text in enumerate(code))), *rest)
    recorded(job).run(
        125,
        gpu=8,
        profile=lambda clock: replace(slow_generator(clock), sources=sources),
        card=replace(CARD, uuid=uuid),
        more_cards=(Gpu(uuid.replace("89", "77"), 1, "second"),),
        machine=Machine(8, user="data"),
    )
    text = path.read_text()
    assert [
        word for word in ("quillbox", "8932", "horse", "hunter2", "srv/data") if word in text
    ] == []
    assert all(kept in text for kept in ("tokens.to(device)", "python/data/ops/", "GPU-n01"))
    assert (
        json.loads(text.splitlines()[1])["message"]["jobs"][0]["job"]["visible_devices"]
        == "GPU-n00"
    )
    assert alerts(replayed(path)) == [(37, "underfed", "python-input")]


def test_another_machine_gets_a_stand_in_name(path):
    run = Simulation().run(5, gpu=90)
    run.tell(Outage(EPOCH + 6, "The link to ana@lab7 has dropped. lab7 is gone."))
    messages = run.recording()
    draft_recording(host_named("ana@lab7"), messages, run.monitor.settings).save(path)
    assert "lab7" not in path.read_text()
    assert {event["host"] for event in replayed(path)} == {"machine-1"}


def test_the_last_ten_minutes_keep_the_cause_of_an_alert_that_is_older(path):
    run = Simulation().run(2000, gpu=8, profile=slow_generator)
    lines = save(run, path)
    assert sum(line.get("message", {}).get("type") == "Sample" for line in lines) == 600
    assert alerts(replayed(path)) == [(1400 + 37, "underfed", "python-input")]


def test_the_last_ten_minutes_of_a_job_that_has_ended_and_of_no_other(path):
    run = Simulation(replace(JOB, id="1-1", pid=1))
    for second in range(1500):
        run.tell(crowd(EPOCH + second, [1, 2] if second < 100 else [2], gpu=45))
    save(run, path)
    events = replayed(path)
    assert {event.get("job") for event in events} == {None, "job1.py"}
    assert (events[-1]["event"], events[-1]["time"]) == ("ended", EPOCH + 101)


def test_recording_again_keeps_the_earlier_one_and_spares_other_files(starved, recorded):
    before = starved.read_bytes()
    assert "run.1.jsonl" in recorded().monitor.problem
    assert starved.with_name("run.1.jsonl").read_bytes() == before
    (script := starved.with_name("train.py")).write_text("import torch")
    with pytest.raises(UserError, match="is not a recording"):
        Simulation().monitor.record_to(script)
    assert script.read_text() == "import torch"


def test_a_full_disk_ends_the_recording_and_not_the_watching(recorded, monkeypatch):
    def refuse(_self, _record):
        raise OSError(28, "No space left on device")

    run = recorded().run(5, holds=False)
    monkeypatch.setattr("gpumon.monitor.sharing.recording.RecordingFile._write", refuse)
    assert run.run(60, holds=False).alerted == ["cpu-only"]
    assert "No space left on device. gpumon goes on watching" in run.monitor.problem


def test_of_a_job_s_log_only_the_lines_that_gpumon_knows_are_kept(path):
    fatal = (
        "Could not load dynamic library 'libcudnn.so.8'; dlerror: cannot open shared object file"
    )
    log = f"Logged in as: asmith\npatient 17: positive\n{fatal}\n\npatient 18: negative\n"
    draft_recording(LOCAL, [make_sample(), Reply(1, Output(log))], Settings()).save(path)
    kept = path.read_text()
    assert ("libcudnn.so.8" in kept, "asmith" in kept, "patient" in kept) == (True, False, False)


def test_a_sample_of_very_many_jobs_can_be_taken_in_parts_to_the_same_end():
    whole, in_parts, events, polls = Simulation(), Simulation(), [], []
    for second in range(12):
        sample = crowd(EPOCH + second, range(1, 251), gpu=45)
        whole.tell(sample)
        in_parts._deliver(sample)
        polls = [in_parts.monitor.poll(may_pause=True) for _ in range(3)]
        events += polls[-1]
        assert [bool(each) for each in polls] == [False, False, True]
    assert said(events) == said(whole.events) != []
