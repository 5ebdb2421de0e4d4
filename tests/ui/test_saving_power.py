"""When the tray lets the agent sample slowly."""

import math
from dataclasses import replace

from gpumon.model.results.series import GPU_PERCENT
from tests.rig.simulation import make_sample


def allowed(host):
    return host.configuration.may_slow_down


def test_samples_may_wait_only_while_all_is_well(host, app):
    host.run(2, job=None)
    assert allowed(host)
    host.run(1, gpu=0)
    assert not allowed(host)
    host.run(90, gpu=95)
    assert allowed(host)
    host.run(60, gpu=5)
    assert not allowed(host)


def test_a_job_that_has_gone_is_not_kept_waiting_for_its_ending(host, app, session):
    host.run(90, gpu=95)
    host.run(1, job=None)
    assert not allowed(host)
    host.run(4, job=None)
    assert (session.monitor.jobs, allowed(host)) == ([], True)


def test_an_open_window_gets_every_second_at_once(host, app):
    host.run(90, gpu=95)
    window = app.open_window()
    assert not allowed(host)
    window.hide()
    assert allowed(host)


def test_a_card_s_graph_has_no_gaps_from_resting_but_has_one_from_sleep(host, app, session):
    for interval in (1, 10, 10, 600):
        host.clock += interval
        host.deliver(
            replace(
                make_sample(host.clock, job=None, gpu=30), interval=interval, planned_interval=10
            )
        )
        session.monitor.poll()
    loads = session.monitor.cards[0].timeline.values[GPU_PERCENT]
    assert [math.isnan(load) for load in loads] == [False] * 21 + [True] + [False] * 10
