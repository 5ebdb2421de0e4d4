"""What is said of a card that its driver slows down, and of one that gives no readings."""

from dataclasses import replace

import pytest

from gpumon.model.readings.gpus import Driver, DriverState, Gpu, Throttle
from tests.rig.simulation import CARD, EPOCH, Simulation, make_sample

FLAGGED = replace(CARD, throttles=(Throttle.HEAT,), clock_mhz=300, max_clock_mhz=2100)


def conditions(run):
    return run.state.cards[CARD.uuid].conditions


@pytest.mark.parametrize(
    ("degrees", "on_battery", "state", "advice"),
    [
        (38, True, "slowed down on battery", "Plug the computer in."),
        (None, True, "slowed down on battery", "Plug the computer in."),
        (56, False, "slowed down", "fastest power mode"),
        (56, None, "slowed down", "fastest power mode"),
        (76, None, "too hot", "Check its fans"),
        (87, True, "too hot", "Check its fans"),
    ],
)
def test_heat_is_named_only_with_evidence(degrees, on_battery, state, advice):
    card = replace(FLAGGED, temperature_c=degrees, on_battery=on_battery)
    run = Simulation().run(600, gpu=95, card=card)
    (condition,) = conditions(run)
    assert (run.alerted, condition.headline) == (["gpu-throttled"], f"The RTX 3070 is {state}")
    assert advice in condition.advice
    assert "300 of 2100 MHz" in condition.reason
    assert any(word in condition.in_full for word in ("hot", "fans")) == (state == "too hot")


def test_a_cool_card_at_full_speed_is_not_said_to_be_slowed():
    run = Simulation().run(120, gpu=95, card=replace(FLAGGED, temperature_c=56, clock_mhz=1980))
    assert (run.alerted, conditions(run)) == ([], ())


def test_the_words_stay_the_same_while_the_temperature_swings_about_its_limit():
    run = Simulation()
    for degrees in (75, 74, 73, 75, 74):
        run.run(5, gpu=95, card=replace(FLAGGED, temperature_c=degrees))
        assert conditions(run)[0].headline.endswith("too hot")


@pytest.mark.parametrize(
    "readings",
    [
        {"gpus": (Gpu("jetson", 0, "Orin (nvgpu)", shares_ram=True),)},
        {"gpus": (), "driver": Driver(DriverState.FAILING, "This is a Jetson.")},
    ],
    ids=["JetPack 6", "JetPack 5"],
)
def test_a_job_on_a_jetson_gets_no_verdict_and_no_alert(readings):
    run = Simulation().run(0)
    for run.clock in range(1, 900):
        sample = make_sample(EPOCH + run.clock, complete=False, gpu_device_open=True)
        run.tell(replace(sample, **readings))
    assert (run.verdict, run.alerted) == ("unknown", [])
