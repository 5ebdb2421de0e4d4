from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.agent.held_samples import HeldSamples
from gpumon.model.wire.protocol import SAMPLES_AT_ONCE
from tests.rig.simulation import CARD, HUNG, JOB, make_sample

NEWS = {
    "the job ends": make_sample(job=None),
    "another takes its place": make_sample(job=replace(JOB, id="other")),
    "the driver fails": make_sample(driver=HUNG),
    "the card reports a fault": replace(make_sample(), gpus=(replace(CARD, xids=(79,)),)),
    "the machine has slept": replace(make_sample(), interval=600),
}


def test_calm_samples_go_together():
    held = HeldSamples()
    sent = [len(held.add(make_sample(second), may_hold=True)) for second in range(9)]
    assert sent == [1, 0, 0, 0, 4, 0, 0, 0, 4]


@pytest.mark.parametrize("news", NEWS)
def test_news_goes_at_once(news):
    held = HeldSamples()
    held.add(make_sample(1), may_hold=True)
    assert held.add(make_sample(2), may_hold=True) == []
    assert held.add(NEWS[news], may_hold=True) == [make_sample(2), NEWS[news]]


@given(st.lists(st.tuples(st.sampled_from([*NEWS.values(), *[make_sample()] * 20]), st.booleans())))
def test_none_is_lost_or_overtaken_or_kept_long(turns):
    held, taken, sent = HeldSamples(), [], []
    for sample, may_hold in turns:
        taken.append(replace(sample, time=len(taken)))
        sent += held.add(taken[-1], may_hold)
        assert len(taken) - len(sent) < (SAMPLES_AT_ONCE if may_hold else 1)
    assert sent + held.release() == taken
