"""Skipped unless the logs, which are not ours to ship, lie beside the checkout."""

import json
from pathlib import Path

import pytest

from gpumon.monitor.logs import explain
from tests.analysis.logs.messages import faults

FOLDER = Path(__file__).parents[4] / "shared/logs"
ENDINGS = FOLDER.with_name("endings")


def labels(folder):
    texts = (path.read_text(encoding="utf-8") for path in folder.glob("expected.jsonl"))
    return [json.loads(line) for text in texts for line in text.splitlines()]


@pytest.mark.parametrize("label", labels(ENDINGS), ids=lambda label: label["file"])
def test_a_real_ending(label):
    assert faults(ENDINGS / label["file"])[:1] == label["causes"][:1]


@pytest.mark.parametrize("label", labels(FOLDER), ids=lambda label: label["file"])
def test_a_real_log(label):
    path = FOLDER / label["file"]
    assert faults(path)[:1] == label["causes"][:1]
    assert set(label["harmless"]) <= {finding.id for finding in explain(path).findings}
    squeezed = " ".join(path.read_text(encoding="utf-8").split())
    rewrapped = "\n".join(squeezed[at : at + 79] for at in range(0, len(squeezed), 79))
    assert faults(rewrapped) == faults(path)
