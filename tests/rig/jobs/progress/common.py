"""What the scripts share. Each trains for 6 epochs of 50 steps, with 8 samples in a batch.

With a number as its argument, a script holds still in that step of the whole run. With none, it
runs to its end, and prints the time of each step. The variable CASE picks one of a script's ways to
train. In the case "validating", it holds still after the third epoch's steps.
"""

import atexit
import itertools
import os
import sys
import time

import numpy as np

EPOCHS, STEPS, BATCH = 6, 50, 8
HOLD_AT = int(sys.argv[1]) if sys.argv[1:] else None
X = np.random.default_rng(0).random((STEPS * BATCH, 4), "float32")
Y = X[:, :1]
CASE = os.environ.get("CASE", "")
_steps, _validations = itertools.count(), itertools.count()
atexit.register(lambda: print("\n@end", time.time(), flush=True))


def hold():
    print("holding", flush=True)
    sys.stdin.readline()


def work(*_, **__):
    step = next(_steps)
    if step == HOLD_AT:
        hold()
    elif HOLD_AT is None:
        print("\n@step", step, time.time(), flush=True)
        time.sleep(0.3)
    return step


def validate(*_, **__):
    if CASE == "validating" and next(_validations) == 2:
        hold()
    time.sleep(3 if HOLD_AT is None else 0)


def train_step(*_):
    return 1 / (work() + 1)
