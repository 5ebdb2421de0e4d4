"""The metrics of hand-written loops, read from real processes that hold still at known lines."""

import dis
import sys
import textwrap
from pathlib import Path

import pytest

from gpumon.agent.companion.gpumon_companion import ADDRESS, CLASS
from gpumon.agent.endings.notes import NotedResults
from gpumon.agent.stacks.cpython.line_tables import line_spans
from tests.rig.results import HOLD, follow, points_in

LOSSES = [0.9, 0.5, 0.4, 0.6, 0.7, 0.8]
BY_EPOCH = dict(enumerate(LOSSES, 1))
WHOLE_AND_FINAL = (True, True)


def read(processes, tmp_path, code, python=sys.executable, **options):
    script = tmp_path / "train.py"
    script.write_text(f"{HOLD}\nLOSSES = {LOSSES}\n{textwrap.dedent(code)}")
    return follow(processes, python, script, **options)


LOOPS = {
    "a variable": """
        for epoch in range(6):
            for step in range(2):
                train_step()
            val_loss = LOSSES[epoch]
            hold()
        hold()""",
    "counted from 1, in a function": """
        def main():
            for epoch in range(1, 7):
                for step in range(2):
                    train_step()
                val_loss, other = LOSSES[epoch - 1], hold()
            hold()
        main()""",
    "a sum that is divided": """
        def main():
            for epoch in range(6):
                val_loss = 0.0
                for step in range(2):
                    train_step()
                for batch in range(2):
                    val_loss += LOSSES[epoch]
                    hold()
                val_loss /= 2
                hold()
        main()""",
    "a list": """
        losses = []
        for epoch in range(6):
            for step in range(2):
                train_step()
            val_loss = LOSSES[epoch]
            hold()
            losses.append(val_loss)
        hold()""",
    "a dict of lists": """
        history = {"val_loss": []}
        for epoch in range(6):
            for step in range(2):
                train_step()
            history["val_loss"].append(LOSSES[epoch])
        hold()""",
    "a list of dicts": """
        class Trainer:
            def fit(self):
                self.history = []
                for epoch in range(6):
                    for step in range(2):
                        train_step()
                    self.history.append({"val_loss": LOSSES[epoch], "lr": 0.1})
                hold()
        Trainer().fit()""",
    "a dict of metrics": """
        for epoch in range(6):
            for step in range(2):
                train_step()
            val_metrics = {"loss": LOSSES[epoch], "seconds": 2.0}
        hold()""",
    "a NumPy mean": """
        import numpy
        for epoch in range(6):
            for step in range(2):
                train_step()
            val_loss = numpy.mean([LOSSES[epoch]])
        hold()""",
    "arrays with no axes": """
        import numpy
        losses = {"val_loss": []}
        for epoch in range(6):
            for step in range(2):
                train_step()
            losses["val_loss"].append(numpy.array(LOSSES[epoch]))
        hold()""",
    "a list that is returned": """
        def train():
            results = {"val_loss": []}
            for epoch in range(6):
                for step in range(2):
                    train_step()
                results["val_loss"].append(LOSSES[epoch])
            return results
        history = train()
        hold()""",
    "a global list of a function that also runs before and after": """
        val_losses = []
        def validate(val_loss):
            hold()
            val_losses.append(val_loss)
        validate(0.01)
        for epoch in range(6):
            for step in range(2):
                train_step()
            validate(LOSSES[epoch])
        validate(0.02)
        hold()""",
    "a while loop": """
        epoch = 0
        while epoch < 6:
            for step in range(2):
                train_step()
            val_loss = LOSSES[epoch]
            hold()
            epoch += 1
        hold()""",
}


@pytest.mark.parametrize("loop", LOOPS)
def test_each_value_is_put_at_its_own_epoch(processes, tmp_path, loop):
    found = points_in(read(processes, tmp_path, LOOPS[loop]))
    assert found == [{"val_loss": (BY_EPOCH, WHOLE_AND_FINAL)}]


def test_a_list_gives_the_epochs_that_no_read_has_seen(processes, tmp_path):
    fits = read(processes, tmp_path, LOOPS["a dict of lists"], reads_at=lambda hold: hold >= 11)
    assert points_in(fits) == [{"val_loss": (BY_EPOCH, WHOLE_AND_FINAL)}]


@pytest.mark.parametrize("lines", ["val_loss = {}", "kept['val_loss'].append({})"])
def test_values_that_could_not_be_read_are_known_to_be_missing(processes, tmp_path, lines):
    code = f"""
        from fractions import Fraction
        kept = {{"val_loss": []}}
        for epoch in range(6):
            for step in range(2):
                train_step()
            {lines.format("Fraction(LOSSES[epoch]) if epoch < 4 else LOSSES[epoch]")}
        hold()"""
    found = points_in(read(processes, tmp_path, code))
    assert found == [{"val_loss": ({5: 0.7, 6: 0.8}, (False, True))}]


def test_a_list_that_a_function_fills_twice_in_an_epoch_gives_no_curve(processes, tmp_path):
    code = """
        losses = []
        def score(loss):
            losses.append(loss)
        for epoch in range(6):
            for step in range(2):
                train_step()
            score(1.0)
            score(LOSSES[epoch])
        hold()"""
    assert points_in(read(processes, tmp_path, code)) == []


def test_a_fit_that_stops_early_gets_no_values_of_the_next(processes, tmp_path):
    code = """
        val_losses = []
        for patience in (2, 4):
            for epoch in range(6):
                for step in range(2):
                    train_step()
                val_losses.append(LOSSES[epoch] + patience)
                hold()
                if epoch + 1 == patience:
                    break
        hold()"""
    found = [each["val_losses"][0] for each in points_in(read(processes, tmp_path, code))]
    assert found == [{n + 1: LOSSES[n] + stop for n in range(stop)} for stop in (2, 4)]


def test_a_variable_that_was_found_late_is_not_called_whole(processes, tmp_path):
    fits = read(processes, tmp_path, LOOPS["a variable"], reads_at=lambda hold: hold >= 12)
    assert points_in(fits) == [{"val_loss": ({4: 0.6, 5: 0.7, 6: 0.8}, (False, True))}]


@pytest.mark.parametrize(
    "lines",
    [
        "if (epoch + 1) % every == 0:|    val_loss = LOSSES[epoch]",
        "if (epoch + 1) % every == 0:|    kept['val_loss'].append(LOSSES[epoch])",
        "if epoch % every == 0:|    continue|val_loss = LOSSES[epoch]",
        "if epoch % every == 0:|    continue|kept['val_loss'].append(LOSSES[epoch])",
    ],
)
def test_a_value_of_every_other_epoch_is_at_its_own(processes, tmp_path, lines):
    body = lines.replace("|", "\n" + " " * 12)
    code = f"""
        every, val_loss, kept = 2, 9.0, {{"val_loss": []}}
        for epoch in range(7):
            for step in range(2):
                train_step()
            {body}
        hold()"""
    first = 9 if "append" in lines else 0  # A list is counted back from wherever it is found.
    found = points_in(read(processes, tmp_path, code, reads_at=lambda hold: hold >= first))
    assert found == [{"val_loss": ({2: 0.5, 4: 0.6, 6: 0.8}, WHOLE_AND_FINAL)}]


def test_a_value_that_is_set_only_after_an_improvement_gets_no_epoch(processes, tmp_path):
    code = """
        least = 9.0
        for epoch in range(6):
            for step in range(2):
                train_step()
            val_loss = LOSSES[epoch]
            if val_loss <= least:
                least, test_loss = val_loss, val_loss + 1
        hold()"""
    found = points_in(read(processes, tmp_path, code))
    assert found == [{"val_loss": (BY_EPOCH, WHOLE_AND_FINAL)}]


@pytest.mark.parametrize(
    "code",
    [
        """
        def train():
            for epoch in range(6):
                for phase in ["train", "val"]:
                    for step in range(2):
                        train_step()
                    epoch_loss = LOSSES[epoch] + (phase == "train")
                hold()
        train()""",
        """
        history = {"train": {"loss": []}, "val": {"loss": []}}
        for epoch in range(6):
            for step in range(2):
                train_step()
            history["train"]["loss"].append(LOSSES[epoch] + 1)
            history["val"]["loss"].append(LOSSES[epoch])
        hold()""",
        """
        for epoch in range(6):
            for step in range(2):
                train_step()
            loss = {"train": LOSSES[epoch] + 1, "val": LOSSES[epoch]}
        hold()""",
    ],
)
def test_training_and_validation_are_told_apart_where_they_share_a_name(processes, tmp_path, code):
    training = {epoch: loss + 1 for epoch, loss in BY_EPOCH.items()}
    assert points_in(read(processes, tmp_path, code)) == [
        {"train_loss": (training, WHOLE_AND_FINAL), "val_loss": (BY_EPOCH, WHOLE_AND_FINAL)}
    ]


@pytest.mark.parametrize("calls", ["train(0)|train(3)", "list(map(train, (0, 3)))"])
def test_two_calls_of_one_function_are_two_fits(processes, tmp_path, calls):
    lines = calls.replace("|", "\n" + " " * 8)
    code = f"""
        def train(start):
            for epoch in range(3):
                for step in range(2):
                    train_step()
                val_loss = LOSSES[start + epoch]
                hold()
        {lines}"""
    found = [each["val_loss"][0] for each in points_in(read(processes, tmp_path, code))]
    assert found == [{1: 0.9, 2: 0.5, 3: 0.4}, {1: 0.6, 2: 0.7, 3: 0.8}]


def test_a_caught_interrupt_does_not_count_the_epoch_that_it_cut_off(processes, tmp_path):
    code = """
        try:
            for epoch in range(6):
                for step in range(2):
                    train_step()
                if epoch == 3:
                    raise KeyboardInterrupt
                val_loss = LOSSES[epoch]
        except KeyboardInterrupt:
            hold()"""
    assert read(processes, tmp_path, code)[-1].ended_at == 3


def test_a_loop_of_steps_has_its_evaluations_at_their_steps(processes, tmp_path):
    code = """
        for step in range(1, 11):
            train_step()
            if step % 4 == 0:
                val_loss = LOSSES[step // 4]
        hold()"""
    fits = read(processes, tmp_path, code)
    assert points_in(fits) == [{"val_loss": ({4: 0.5, 8: 0.4}, WHOLE_AND_FINAL)}]
    assert fits[-1].is_in_steps


def test_sums_settings_and_starting_values_are_no_results(processes, tmp_path):
    code = """
        val_loss, best_val_loss, loss_weight = 0.0, 9.0, 2.0
        for epoch in range(3, 6):
            train_loss, loss_weight = 0.0, loss_weight / 2
            for step in range(2):
                batch_loss = train_step()
                train_loss += batch_loss
            val_loss = LOSSES[epoch]
            best_val_loss = min(best_val_loss, val_loss)
            hold()"""
    found = points_in(read(processes, tmp_path, code))
    assert found == [{"val_loss": ({4: 0.6, 5: 0.7, 6: 0.8}, WHOLE_AND_FINAL)}]


def test_a_later_use_of_the_name_is_not_taken_for_the_last_epoch(processes, tmp_path):
    code = LOOPS["a variable"].replace("            hold()\n", "        val_loss = 0.001\n")
    (found,) = points_in(read(processes, tmp_path, code))
    assert found == {"val_loss": (dict(enumerate(LOSSES[:5], 1)), (True, False))}


def test_a_loop_that_stops_early_ends_with_its_last_value(processes, tmp_path):
    code = """
        for epoch in range(6):
            for step in range(2):
                train_step()
            val_loss = LOSSES[epoch]
            if epoch == 3:
                break
        hold()"""
    fits = read(processes, tmp_path, code)
    assert points_in(fits) == [{"val_loss": (dict(enumerate(LOSSES[:4], 1)), WHOLE_AND_FINAL)}]
    assert fits[-1].ended_at == 4


def test_each_turn_of_an_outer_loop_is_a_fit_with_that_loop_s_variables(processes, tmp_path):
    code = """
        for lr in (0.1, 0.2):
            for epoch in range(2):
                for step in range(2):
                    train_step()
                val_acc = lr + epoch
                hold()"""
    fits = read(processes, tmp_path, code)
    assert [each["val_acc"][0] for each in points_in(fits)] == [{1: 0.1, 2: 1.1}, {1: 0.2, 2: 1.2}]
    about = {fit.arguments: fit.may_be_last for fit in fits}
    assert about == {("lr=0.1",): False, ("lr=0.2",): True}


def test_the_table_of_lines_agrees_with_python_s_own():
    waiting = [compile(Path(dis.__file__).read_text(), "dis", "exec")]
    for code in waiting:
        waiting += [each for each in code.co_consts if hasattr(each, "co_lines")]
        spans = list(line_spans(code.co_linetable, code.co_firstlineno, sys.version_info[1]))
        for start, _, line in code.co_lines():
            assert next(own for end, own in spans if end > start) == line
    assert len(waiting) > 20


def test_a_trainer_s_record_that_lies_around_does_not_replace_the_loop_s_values(
    processes, tmp_path
):
    history = [("val_loss", (1, [0.01], []))]
    record = {ADDRESS: 1, CLASS: "History", "epoch": (1, [0], []), "history": history}
    noted = NotedResults([record], str(tmp_path))
    assert points_in(read(processes, tmp_path, "", noted=noted))[0]["val_loss"][0] == {1: 0.01}
    found = points_in(read(processes, tmp_path, LOOPS["a variable"], noted=noted))
    assert found == [{"val_loss": (BY_EPOCH, WHOLE_AND_FINAL)}]
