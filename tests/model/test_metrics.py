"""What a run's values come to, and the words for that."""

import math
import random
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.analysis.live.results import LiveResults
from gpumon.model.readings.results import Fit, Goal, TrialState
from gpumon.model.results.arguments import differing_columns
from gpumon.model.results.metrics import result_in_words
from gpumon.model.training.logbook import Logbook
from gpumon.model.training.metric_names import goal_of, leading_name, measure_of
from gpumon.model.wire import codec
from tests.rig.results import fit_of, trial_of


def words(*fits, is_over=True):
    return result_in_words(LiveResults().after(fits).result, is_over)


@pytest.mark.parametrize(
    ("goal", "names"),
    [
        (Goal.LOW, "loss val/box_loss eval_wer avg_vloss val_mean_absolute_error val_losses ppl"),
        (Goal.LOW, "val_binary_crossentropy root_mean_squared_error"),
        (Goal.HIGH, "val_acc metrics/mAP50-95(B) eval_f1 val_auc_1 eval_rougeL test_acc1 val_mIoU"),
        (Goal.UNKNOWN, "learning_rate lr/pg0 grad_norm entropy access_count"),
    ],
)
def test_a_name_says_which_way_is_better(goal, names):
    assert {name: goal_of(name) for name in names.split()} == dict.fromkeys(names.split(), goal)


@pytest.mark.parametrize(
    "names",
    [
        "val_accuracy val_top_k_categorical_accuracy val_loss accuracy loss",
        "val_loss val_precision test_acc train_acc",
        "metrics/mAP50-95(B) metrics/mAP50(B) metrics/recall(B) val/box_loss train/box_loss",
        "eval_loss loss grad_norm",
    ],
)
def test_the_first_of_these_leads(names):
    assert leading_name(reversed(names.split())) == names.split()[0]


@pytest.mark.parametrize(
    "twins",
    ["loss val_loss", "train/box_loss val/box_loss", "train_losses val_loss", "accuracy eval_acc"],
)
def test_training_and_validation_share_a_chart(twins):
    assert len(set(map(measure_of, twins.split()))) == 1


@given(st.lists(st.floats(), min_size=1, max_size=30), st.randoms(use_true_random=False))
def test_however_the_values_arrive_the_best_and_the_last_are_the_true_ones(values, chance):
    logbook, updates = Logbook(Fit("fit")), []
    for epoch, value in enumerate(values, 1):
        logbook.add("val_loss", epoch, value)
        if epoch == len(values) or chance.random() < 0.4:
            sent = codec.decode(codec.encode(logbook.take_news()), Fit)
            updates += [sent] * chance.choice([1, 2])
    results = reduce(lambda known, fit: known.after([fit]), updates, LiveResults())
    metric, usable = results.result.fit.leading, [v if abs(v) < 1e10 else None for v in values]
    best = min((v for v in usable if v is not None), default=None)
    assert (metric.best, metric.last, results.curves[0].values) == (best, usable[-1], tuple(usable))
    assert metric.best_at == (None if best is None else usable.index(best) + 1)


@pytest.mark.parametrize(
    ("fit", "is_over", "said"),
    [
        (fit_of(val_acc=[0.5, 0.913, 0.9]), True, "Best val_acc 0.913, at epoch 2 of 3."),
        (
            fit_of(val_acc=[0.5], epochs=9, final=False),
            False,
            "Best val_acc so far 0.500, at epoch 1 of 9.",
        ),
        (
            fit_of(val_acc=[0.9, 0.5], epochs=3, final=False),
            True,
            "Best val_acc 0.900, at epoch 1 of 3. It was last seen at epoch 2.",
        ),
        (
            fit_of(val_acc=[0.9], first=3, whole=False),
            True,
            "Final val_acc 0.900, at epoch 3 of 3. gpumon saw no earlier value.",
        ),
        (
            fit_of(val_acc=[0.8, 0.9], first=2, whole=False),
            True,
            "Best val_acc 0.900, at epoch 3 of 3. That is the best of the values that gpumon saw.",
        ),
        (fit_of(loss=[0.3, 0.438]), True, "Final loss 0.438, at epoch 2 of 2."),
        (
            fit_of(loss=[0.6739], epochs=2, final=False),
            True,
            "Last seen loss 0.674, at epoch 1 of 2.",
        ),
        (fit_of(val_loss=[None]), True, "Final val_loss NaN, at epoch 1 of 1."),
        (fit_of(lr=[0.1]), True, ""),
    ],
)
def test_the_words_claim_only_what_was_seen(fit, is_over, said):
    assert words(fit, is_over=is_over) == said


def test_a_study_goes_by_its_own_direction_and_admits_an_unseen_trial():
    trials = [trial_of(n, value, goal="loss") for n, value in enumerate([0.5, 0.2, 0.9])]
    unseen = trial_of(3, None, TrialState.RUNNING)
    assert words(*trials) == "Best value 0.200, in trial 1, of 3 trials."
    assert words(*trials, unseen).endswith("of 4 trials. gpumon did not see 1 trial end.")


def warning_for(**curves):
    return LiveResults().after([fit_of(**curves)]).worsening


def noisy(shape, epochs, noise, seed):
    chance = random.Random(seed)
    return [shape(epoch / epochs) + chance.gauss(0, noise) for epoch in range(epochs)]


@pytest.mark.parametrize("epochs", [20, 60, 400])
def test_overfitting_is_told_and_a_noisy_plateau_is_not(epochs):
    def settles(share):
        return 0.4 + math.exp(-20 * share)

    def overfits(share):
        return settles(share) + 0.4 * max(0, share - 0.25)

    def count(shape):
        return sum(bool(warning_for(val_loss=noisy(shape, epochs, 0.02, s))) for s in range(200))

    assert count(overfits) >= 180
    assert count(settles) <= 2


def test_a_loss_that_turns_is_told_while_the_accuracy_holds_but_not_after_a_few_epochs():
    losses = [0.9, 0.5, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7]
    warning = warning_for(val_accuracy=[0.9] * 9, val_loss=losses)
    assert warning.headline == "val_loss has been getting worse since epoch 3"
    assert warning_for(val_loss=losses[:6]) is None
    assert warning_for(loss=losses) is None


@pytest.mark.parametrize(
    ("commands", "columns"),
    [
        (["--lr 0.1 --bs 8", "--bs 8 --lr=0.2"], {"--lr": ["0.1", "0.2"]}),
        (["--amp --lr 1", "--lr 1"], {"--amp": ["yes", ""]}),
        (["model=a +lr=1", "model=b +lr=1"], {"model": ["a", "b"]}),
        (
            ["a.yaml --bias -1", "b.yaml --bias -2"],
            {"argument 1": ["a.yaml", "b.yaml"], "--bias": ["-1", "-2"]},
        ),
        (["--sizes 1 2", "--sizes 1 3"], {"--sizes": ["1 2", "1 3"]}),
        (["--set a=1 --set b=1", "--set a=1 --set b=2"], {"--set'": ["b=1", "b=2"]}),
    ],
)
def test_only_the_arguments_that_differ_are_columns(commands, columns):
    assert differing_columns([each.split() for each in commands]) == columns
