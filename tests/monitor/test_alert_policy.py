"""Verdicts, conditions and endings alert under one policy."""

import json
from dataclasses import replace

import pytest

from gpumon.cli.events import as_json, as_text
from gpumon.model.readings.gpus import Throttle
from gpumon.model.wire.protocol import Outage
from gpumon.monitor.state.views import AlertRaised, ConditionChanged
from tests.rig.simulation import CARD, EPOCH, JOB, Simulation, crowd
from tests.rig.sinks import AlertList

HOT = replace(CARD, throttles=(Throttle.HEAT,), temperature_c=88)
KINDS = {
    "cpu-only": lambda run: run.run(100, holds=False),
    "gpu-throttled": lambda run: run.run(100, gpu=95, card=HOT),
    "long-job-ended": lambda run: run.run(100, gpu=95).run(35, job=None),
}


def simulation(**settings):
    return Simulation(notify_when_ended=True, long_job_minutes=1, **settings)


def conditions(run):
    changes = (event for event in run.events if isinstance(event, ConditionChanged))
    return [json.loads(as_json(change)) for change in changes]


@pytest.mark.parametrize("topic", KINDS)
def test_each_kind_alerts_once_through_every_sink(topic):
    run = simulation()
    sinks = [AlertList(run.monitor), AlertList(run.monitor)]
    KINDS[topic](run)
    assert [[alert.topic for alert in sink] for sink in sinks] == [[topic], [topic]]


@pytest.mark.parametrize("topic", KINDS)
@pytest.mark.parametrize("way", ["snoozed_until", "muted_scripts", "silenced_verdicts"])
def test_each_kind_can_be_quieted_in_each_way(topic, way):
    values = {
        "snoozed_until": EPOCH + 999,
        "muted_scripts": (JOB.script,),
        "silenced_verdicts": (topic,),
    }
    assert KINDS[topic](simulation(**{way: values[way]})).alerts == []


def test_a_condition_holds_beside_a_verdict():
    run = Simulation().run(200, gpu=20, card=HOT)
    assert run.alerted == ["gpu-throttled", "underfed"]


def test_a_snoozed_condition_alerts_when_the_snooze_ends():
    run = Simulation(snoozed_until=EPOCH + 200).run(300, gpu=95, card=HOT)
    assert run.alerts == [(200, "gpu-throttled")]


def test_brief_heat_is_shown_but_does_not_alert():
    run = Simulation().run(10, gpu=95, card=HOT).run(60, gpu=95)
    raised, cleared = conditions(run)
    assert raised == {
        "event": "condition",
        "time": EPOCH + 1,
        "host": "local",
        "index": 0,
        "uuid": CARD.uuid,
        "name": "RTX 3070",
        "id": "gpu-throttled",
        "state": "raised",
        "headline": "The RTX 3070 is too hot",
        "reason": "It is slowing itself down (88 °C).",
        "advice": "Check its fans and the airflow around it.",
        "seconds_left": None,
    }
    assert (cleared["state"], cleared["time"], run.alerts) == ("cleared", EPOCH + 30, [])


def test_heat_that_comes_and_goes_alerts_again_only_after_an_hour_without():
    run = Simulation()
    for _ in range(4):
        run.run(60, gpu=95, card=HOT).run(600, gpu=95, interval=5)
    assert run.alerted == ["gpu-throttled"]
    assert (
        run.run(3100, gpu=95, interval=5).run(60, gpu=95, card=HOT).alerted == ["gpu-throttled"] * 2
    )


def test_a_hot_card_alerts_once_for_all_its_jobs_and_never_with_none():
    assert Simulation().run(100, gpu=95, card=HOT, job=None).alerts == []
    run = Simulation()
    for second in range(100):
        sample = crowd(EPOCH + second, [1, 2], gpu=48)
        run.tell(replace(sample, gpus=(replace(sample.gpus[0], throttles=(Throttle.HEAT,)),)))
    assert run.alerted == ["gpu-throttled"]


def test_a_condition_is_cleared_when_its_job_or_its_readings_go():
    run = Simulation().run(30, cores=0.0).run(3, job=None).run(5, gpu=95, card=HOT)
    run.tell(Outage(EPOCH + 40, "It died."))
    assert [(each["id"], each["state"], each.get("pid")) for each in conditions(run)] == [
        ("idle-job-holds-memory", "raised", JOB.pid),
        ("idle-job-holds-memory", "cleared", JOB.pid),
        ("gpu-throttled", "raised", None),
        ("gpu-throttled", "cleared", None),
    ]


@pytest.mark.parametrize(
    ("topic", "event"),
    [("cpu-only", "alert"), ("gpu-throttled", None), ("long-job-ended", "notice")],
)
def test_alert_events_stay_those_of_verdicts(topic, event):
    (alert,) = [each for each in KINDS[topic](simulation()).events if isinstance(each, AlertRaised)]
    line = as_json(alert)
    assert (line and json.loads(line)["event"]) == event
    assert alert.statement.headline in as_text(alert)
