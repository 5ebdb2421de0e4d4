"""The countdown on an injected clock, the commands that follow it, and the time limit's warning."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.agent.system.linux import Linux
from gpumon.analysis.live.progress.time_limit import TimeLimit
from gpumon.hosts.kinds import host_named
from gpumon.model.results.plans import Power
from gpumon.monitor.night.power import Countdown, command_for
from tests.rig.miniature import write

HOUR = 3600


@given(st.lists(st.tuples(st.sampled_from([1, 10, 25, HOUR]), st.integers(0, 9)), max_size=80))
def test_nothing_happens_before_a_whole_minute_of_seen_and_idle_countdown(ticks):
    now, seen_idle_s = 0, 0
    countdown = Countdown(Power.SHUT_DOWN, lambda: now)
    for seconds, chance in ticks:
        now += seconds
        is_busy = chance == 0
        seen_idle_s = 0 if is_busy or seconds == HOUR else seen_idle_s + seconds
        if countdown.tick(is_busy, lambda: True):
            assert seen_idle_s >= 60
            break


@pytest.mark.parametrize(("saved_at", "acts_at"), [(0, 60), (200, 200), (HOUR, 660)])
def test_unsent_messages_put_it_off_but_not_for_ever(saved_at, acts_at):
    now = 0
    countdown = Countdown(Power.SLEEP, lambda: now)
    while not countdown.tick(False, lambda: now >= saved_at):  # noqa: B023
        now += 10
    assert now == acts_at


@pytest.mark.parametrize(
    ("on_windows", "desktop", "command"),
    [
        (True, "", "shutdown.exe /s /t 0"),
        (False, "ubuntu:GNOME", "gnome-session-quit --power-off"),
        (False, "sway", "systemctl poweroff --check-inhibitors=yes"),
    ],
)
def test_a_shutdown_lets_programs_object(on_windows, desktop, command):
    assert command_for(Power.SHUT_DOWN, on_windows, desktop) == command.split()


@pytest.mark.parametrize(
    ("files", "is_on_battery"),
    [
        ({}, False),
        ({"AC/online": "0", "BAT0/status": "Discharging"}, True),
        ({"AC/online": "1", "BAT0/status": "Discharging"}, False),
        ({"hidpp_battery_0/status": "Discharging", "hidpp_battery_0/scope": "Device"}, False),
    ],
)
def test_only_the_computer_s_own_battery_counts(tmp_path, files, is_on_battery):
    for name, text in files.items():
        write(tmp_path / name, text)
    assert Linux(power_supplies=tmp_path).is_on_battery() is is_on_battery


@pytest.mark.parametrize("path", ["/home/kim/a b.py", "/mnt/c/Users/kim/train.py"])
def test_a_script_chosen_on_windows_gets_its_path_in_wsl(path):
    host = host_named("wsl:Ubuntu")
    assert host.path_there(host.path_here(path)) == path
    assert host.path_there("//wsl.localhost/Ubuntu/home/a.py") == "/home/a.py"


def test_the_time_limit_s_warning_gives_both_times():
    (warning,) = TimeLimit().after(0, 9 * HOUR, 6 * HOUR).conditions(0, "train.py")
    assert warning.reason == "At this speed it needs 9 h more, and its time limit comes in 6 h."


@given(st.floats(0.2, 3), st.randoms())
def test_a_run_is_warned_in_time_if_it_will_not_finish_and_never_if_it_clearly_will(share, random):
    limit_s, watch, warned_at = 10 * HOUR, TimeLimit(), []
    for age in range(0, int(min(share, 1) * limit_s), 60):
        needed = (share * limit_s - age) * random.uniform(0.93, 1.07)
        watch = watch.after(age, needed, limit_s - age)
        warned_at += [age for _ in watch.conditions(age, "")]
    if share < 1:
        assert not warned_at
    if share > 1.02:
        assert limit_s - warned_at[0] > HOUR
