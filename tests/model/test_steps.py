"""The agent and the analysis give the same answer to whether a line takes a training step."""

import pytest

from gpumon.agent.stacks.progress.loops import loop_position
from gpumon.agent.stacks.progress.values import Scope
from gpumon.agent.stacks.sources import SourceFile
from gpumon.agent.stacks.variables import Variables
from gpumon.analysis.stacks import calls_a_step
from gpumon.model.readings.profiles import Frame
from gpumon.model.safe.code import bare_code

ONE_STEP = """
    loss.backward()
    scaler.scale(loss).backward()
    accelerator.backward(loss)
    optimizer.step()
    self.optimizers().step()
    opts["g"].step()
    scaler.step(optimizer)
    model_engine.step()
    updates, opt_state = optimizer.update(grads, opt_state)
    with tf.GradientTape() as tape: pass
    opt.apply_gradients(zip(grads, weights))
    params = optax.apply_updates(params, updates)
    sess.run(train_op)
    _, cost = session.run([optimizer, loss], feed_dict=batch)
    model.train_on_batch(x, y)
    train_batch(x, y)
    engine.train_batch()
    loss = train_step(batch)
    loss = self.training_step(batch, i)
    state, metrics = p_train_step(state, batch)
    loss = distributed_train_step(batch)
    loss, model = make_step(model, x, y)
    loss = step(x, y)
    noisy_step(x, y, noise)
    params = update(params, x, y)
    params, loss = sgd(params, batch)
    state, loss = fn(state, batch)
"""
MANY_STEPS = """
    train(model, loader)
    train_one_epoch(model, loader)
    self.train_epoch()
    trainer.train()
"""
NO_STEP = """
    obs, reward, done, info = env.step(action)
    state, reward = env.step(state, action)
    state, reward = env_step(state, action)
    scheduler.step()
    optimizer_scheduler.step(loss)
    self.optimizer.lr_scheduler.step()
    profiler.step()
    bar.update(1)
    options.update(overrides)
    meters["loss"].update(loss)
    model.train()
    model.train(False)
    accuracy = sess.run(accuracy_op, feed_dict=train_feed)
    subprocess.run(train_command)
    loss = eval_step(batch)
    loss = self.validation_step(batch, i)
    model.predict_on_batch(x)
    n = get_global_step()
    callbacks.on_train_step_end(i)
    h = lstm_step(x, h)
    state = cell(state, x)
    state = torch.tensor(state, device=device)
    print("calling train_step(batch)")
    prepare(x)  # Then loss.backward()
    def train_step(batch): return prepare(batch)
"""


def lines(table):
    return [line.strip() for line in table.strip().split("\n")]


def position_in_a_loop_around(line):
    source = SourceFile(["for each in data:", "    wait()", f"    {line}"])
    return loop_position([Scope(Frame("<module>", "/train.py", 2), {}, Variables(), source)])


@pytest.mark.parametrize("line", lines(ONE_STEP))
def test_both_sides_see_a_step(line):
    assert calls_a_step(line)
    assert calls_a_step(bare_code(line))
    assert position_in_a_loop_around(line).is_surely_training


@pytest.mark.parametrize("line", lines(NO_STEP))
def test_neither_side_sees_a_step(line):
    assert not calls_a_step(line)
    assert not calls_a_step(bare_code(line))
    assert not position_in_a_loop_around(line).is_surely_training


@pytest.mark.parametrize("line", lines(MANY_STEPS))
def test_a_call_to_a_whole_loop_trains_but_is_not_counted_as_one_step(line):
    assert calls_a_step(line)
    assert not position_in_a_loop_around(line).is_surely_training
