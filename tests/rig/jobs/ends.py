"""Works until it is given a line, which names how it is to end."""

import ctypes
import multiprocessing
import os
import signal
import sys
import time


class OutOfMemoryError(RuntimeError):
    pass


def step(how):
    password = "hunter" + "2"  # noqa: F841
    if how == "raise":
        return {}["accuracy"]  # raises
    if how == "gpu-oom":
        raise OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
    if how == "segfault":
        ctypes.string_at(0)  # crashes
    if how == "exit":
        sys.exit(3)
    if how == "outlive":
        sys.excepthook(KeyError, KeyError("harmless"), None)
    if how == "leak":
        kept = []
        while True:
            kept.append(os.urandom(1024) * 8192)
            time.sleep(0.3)
    if how.startswith("save and"):  # A save that Ctrl+C must not cut off.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.exit(1) if how.endswith("exit") else os.mkdir("/no/such/folder")  # saves
    return None


def work(orders):
    while not orders.poll():
        sum(range(20_000))
        time.sleep(0.005)
    step(orders.recv())


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if "own-hook" in sys.argv:
        sys.excepthook = lambda *_: print("my own hook", file=sys.stderr)
    if "worker" in sys.argv:
        theirs, ours = multiprocessing.Pipe()
        worker = multiprocessing.get_context("spawn").Process(target=work, args=(theirs,))
        worker.start()
        print(worker.pid, flush=True)
        ours.send(input())
        worker.join()
    else:
        print(os.getpid(), flush=True)
        step(input())
