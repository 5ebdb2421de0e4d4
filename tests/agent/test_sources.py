from pathlib import Path

import pytest

from gpumon.agent.stacks.sources import SourceFile, Sources
from gpumon.agent.stacks.variables import Variables
from gpumon.model.readings.profiles import Frame

SCRIPT = """\
def update(batch):
    optimizer.step()

def unused():
    model.save()

for batch in batches:
    update(prepare(batch))
"""


def test_a_loop_includes_the_functions_that_it_calls(tmp_path):
    (script := tmp_path / "train.py").write_text(SCRIPT)
    source = Sources(Path, None).describe(Frame("<module>", str(script), 8), Variables(), False)
    assert [line.number for line in source.loop] == [7, 8, 1, 2]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("def f(i):\n  if i in kept: return kept[i]\n  kept[i] = load(i)", 3),
        ("def f(self, i):\n  if i not in self.seen:\n    self.seen[i] = load(i)", 3),
        ("def f(i):\n  if kept[i] is None:\n    x = load(i)\n    kept[i] = x", 4),
        ("@functools.lru_cache(None)\ndef f(i):\n  return load(i)", 1),
        ("@lru_cache(maxsize=128)\ndef f(i):\n  return load(i)", None),
        ("@profile_memory\ndef f(i):\n  return load(i)", None),
        ("def f(i):\n  if i in kept: return kept[i]\n  if args.keep: kept[i] = load(i)", None),
        ("def f(i):\n  if i not in ids: ids[i] = len(ids)\n  return load(i)", None),
        ("def f(i, counts):\n  if i not in counts:\n    counts[i] = load(i)", None),
    ],
)
def test_a_cache_is_found_only_where_it_keeps_the_work_of_that_line(text, line):
    assert SourceFile(text.split("\n")).memoised_at(3) == line
