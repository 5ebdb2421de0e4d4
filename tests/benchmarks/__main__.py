"""python -m tests.benchmarks [NAME...] runs these benchmarks, or else all of them."""

import subprocess
import sys

NAMES = (
    "cost",
    "launch",
    "scaling",
    "week",
    "history",
    "long_run",
    "results",
    "reaction",
    "hangs",
    "why_overhead",
    "big_log",
    "companion",
    "progress",
    "changes",
    "long_table",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"There is no {' or '.join(unknown)}. Choose from: {' '.join(NAMES)}")
for name in sys.argv[1:] or NAMES:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"], check=True)
