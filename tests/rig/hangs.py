"""Real PyTorch scripts that hang in each known way, and healthy ones that look much the same.

Each is one training script with a few lines added. It prints the time when it reaches them, and
marks the line at fault with `# blamed`.
"""

import subprocess
import sys
import textwrap
from typing import NamedTuple

_SCRIPT = """\
import multiprocessing, os, queue, sys, threading, time
import torch
import torch.distributed as dist

torch.set_num_threads(1)
device = "cuda" if torch.cuda.is_available() else "cpu"
train_s, rank = float(sys.argv[1]), int(os.environ.get("RANK", 0))
lock, beats = threading.Lock(), 1
lock.acquire()


def reached():
    os.write(1, b"@reached %f\\n" % time.time())  # In one piece, as the ranks share the pipe.


def heartbeat():
    global beats
    while True:
        time.sleep(0.05)
        beats = count = sum([beats, 1])


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 10**7

    def __getitem__(self, index):
        due = index >= 8 * steps + 8
{fetch}
        return torch.ones(256)


threading.Thread(target=heartbeat, daemon=True).start()
model = torch.nn.Linear(256, 256).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
steps, workers, world = round(train_s * 10), {workers}, int(os.environ.get("WORLD_SIZE", 1))
if world > 1:
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(model)
{before}
for step, x in enumerate(torch.utils.data.DataLoader(Rows(), 8, num_workers=workers)):
    loss = model(x.to(device)).sum()
    if step == steps:
        reached()
{inside}
    loss.backward()
    optimizer.step()
    if device == "cuda":
        torch.cuda._sleep(225_000_000)  # The step's work, which takes 0.09 s.
    else:
        time.sleep(0.1)
    loss.item()
{after}
"""
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}


def torchrun(ranks):
    """Return the arguments with which Python starts a script in this many ranks."""
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    return [*launcher, "--nproc-per-node", ranks]


class Case(NamedTuple):
    cause: str | None
    """This is the id of the wait, or None for a job that must not alert."""
    inside: str = ""
    before: str = ""
    after: str = ""
    fetch: str = ""
    workers: int = 0
    ranks: int = 1
    rank: int | None = None
    typed: str = ""
    needs_a_card: bool = False

    @property
    def text(self):
        parts = {
            "inside": (self.inside or ("break" if self.after else ""), 8),
            "before": (self.before, 0),
            "after": (self.after, 0),
            "fetch": (self.fetch, 8),
        }
        indented = {name: textwrap.indent(code, " " * n) for name, (code, n) in parts.items()}
        return _SCRIPT.format(workers=self.workers, **indented)

    @property
    def blamed_line(self):
        lines = self.text.splitlines()
        return next((number for number, line in enumerate(lines, 1) if "# blamed" in line), None)

    def start(self, processes, path, train_s, python=sys.executable, variables=None):
        path.write_text(self.text)
        launcher = torchrun(self.ranks) if self.ranks > 1 else []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        variables = {**ON_LOOPBACK, **(variables or {})}
        job = processes.start([python, *launcher, path, train_s], variables, text=True, **pipes)
        job.stdin.write(self.typed)
        job.stdin.flush()
        return job


def reached_at(job):
    """Wait until the job has reached its added lines, and return the time."""
    return next(float(line.split()[1]) for line in job.stdout if line.startswith("@reached"))


_FOR_EVER = "torch.cuda._sleep(1_500_000_000_000)"  # The simulated card can book 650 s ahead.
_STALE_LOCK = """\
from torch.utils.file_baton import FileBaton
reached()
FileBaton(__file__).wait()  # blamed"""
_WAITS_FOR_A_FILE = """\
waited = 0
while not os.path.exists("go-on"):
    waited += 1
    time.sleep(0.2)  # blamed"""
_TRIES_FOR_DAYS = """\
tries = 0
while tries < 10**6:
    if os.path.exists("go-on"):
        break
    tries += 1
    time.sleep(0.2)  # blamed"""
_LEAVES_A_THREAD = """\
def upload():
    queue.Queue().get()  # blamed
threading.Thread(target=upload).start()"""
_COMPILER_WAITS = """\
torch.compile(torch.sin, backend=lambda *_: threading.Event().wait())(loss)  # blamed"""
_VALIDATES = """\
for batch in torch.utils.data.DataLoader(Rows(), 8):
    time.sleep(0.2)"""
_VALIDATES_ON_THE_CARD = """\
for batch in torch.utils.data.DataLoader(Rows(), 8):
    torch.cuda._sleep(5_000_000_000)
    score = loss.item()"""
_SCORES_IN_A_POOL = """\
def score(items):
    for item in range(items):
        time.sleep(0.2)
multiprocessing.Pool(1).map(score, [10**6])"""
_SERVES = """\
import socketserver
server = socketserver.TCPServer(("127.0.0.1", 0), None)
thread = threading.Thread(target=server.serve_forever)
thread.start()
thread.join()"""
_MONITORS = """\
import itertools
def monitor():
    for second in itertools.count():
        time.sleep(0.1)
threading.Thread(target=monitor, daemon=True).start()"""
_JOINS_A_SLOW_WORKER = """\
def fetch(page=0):
    while page < 10**6:
        page += 1
        time.sleep(0.2)
thread = threading.Thread(target=fetch)
thread.start()
thread.join()"""
_DOWNLOAD_DIES = """\
import socket, urllib.request
server = socket.create_server(("127.0.0.1", 0))
def answer():
    connections.append(server.accept()[0])
    connections[0].sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 99\\r\\n\\r\\nhalf")
connections, address = [], f"http://127.0.0.1:{server.getsockname()[1]}"
threading.Thread(target=answer).start()
reached()
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()  # blamed"""
_SHUFFLES = """\
def rows():
    while True:
        time.sleep(0.2)
        yield 0
buffer = list(rows())"""
_FILLS_A_BUFFER = """\
for row in range(10**6 * due):
    time.sleep(0.2)"""


def _in_rank(rank, code):
    return f"if rank == {rank}:\n{textwrap.indent(code, '    ')}"


HANGS = {
    "kernel": Case("gpu-hang", f"{_FOR_EVER}\nloss.item()  # blamed", needs_a_card=True),
    "kernel-after-the-loop": Case(
        "gpu-hang", after=f"{_FOR_EVER}\ntorch.cuda.synchronize()  # blamed", needs_a_card=True
    ),
    "worker": Case("loader-hang", fetch="if due:\n    lock.acquire()  # blamed", workers=2),
    "empty-queue": Case("loader-hang", "queue.Queue().get()  # blamed"),
    "lock": Case("lock-wait", "with lock:  # blamed\n    pass"),
    "lock-beside-a-monitor": Case("lock-wait", f"{_MONITORS}\nlock.acquire()  # blamed"),
    "dead-download": Case("unknown-wait", before=_DOWNLOAD_DIES),
    "polling": Case("lock-wait", _WAITS_FOR_A_FILE),
    "polling-with-a-limit": Case("lock-wait", _TRIES_FOR_DAYS),
    "spinning": Case("lock-wait", "while beats: pass  # blamed"),
    "build-lock": Case("lock-wait", before=_STALE_LOCK),
    "thread-at-exit": Case("lock-wait", after=_LEAVES_A_THREAD),
    "breakpoint": Case("prompt-wait", "breakpoint()  # blamed"),
    "question": Case("prompt-wait", before="reached()\nanswer = input()  # blamed"),
    "compiler": Case("slow-compile", _COMPILER_WAITS),
    "sleep": Case("unknown-wait", "time.sleep(10**6)  # blamed"),
    "rank-elsewhere": Case(
        "collective-hang", _in_rank(1, "time.sleep(10**6)  # blamed"), ranks=2, rank=1
    ),
    "rank-in-a-barrier": Case(
        "collective-hang",
        "others = dist.new_group()\n" + _in_rank(2, "dist.barrier(others)  # blamed"),
        ranks=3,
        rank=2,
    ),
    "rank-in-its-loader": Case(
        "loader-hang",
        fetch="if due and rank == 1:\n    lock.acquire()  # blamed",
        workers=1,
        ranks=2,
        rank=1,
    ),
    "rank-after-the-loop": Case(
        "collective-hang",
        after=_in_rank(0, "time.sleep(10**6)  # blamed") + "\ndist.barrier()",
        ranks=2,
        rank=0,
    ),
}
HEALTHY = {
    "training": Case(None),
    "validation": Case(None, _VALIDATES),
    "validation-on-the-card": Case(None, _VALIDATES_ON_THE_CARD, needs_a_card=True),
    "validation-in-one-rank": Case(None, _in_rank(0, _VALIDATES), ranks=2),
    "scores-in-a-pool": Case(None, _SCORES_IN_A_POOL),
    "worker-fills-a-buffer": Case(None, fetch=_FILLS_A_BUFFER, workers=1),
    "joins-a-slow-worker": Case(None, _JOINS_A_SLOW_WORKER),
    "generator-with-no-variables": Case(None, _SHUFFLES),
    "command-shell": Case(None, after="import cmd\ncmd.Cmd().cmdloop()"),
    "chat-in-one-rank": Case(
        None, after="while True:\n    rank or input()\n    dist.barrier()", ranks=2
    ),
    "debugger-in-use": Case(None, "breakpoint()", typed="p step\n"),
    "press-enter-to-close": Case(None, after="input()"),
    "sleeps-after-training": Case(None, after="threading.Event().wait()"),
    "serves-after-training": Case(None, after=_SERVES),
}
