import re

import pytest

from gpumon.analysis.knowledge import compile_signs
from gpumon.analysis.logs.rules import ROOT_CAUSES_FIRST
from gpumon.model.results.findings import Severity
from gpumon.monitor.knowledge import knowledge, table
from gpumon.monitor.logs import explain
from tests.analysis.logs.messages import CAUSES, HARMLESS, faults


def cases(logs_by_id):
    return [
        pytest.param(name, log, id=f"{name}-{number}")
        for name, logs in logs_by_id.items()
        for number, log in enumerate(logs)
    ]


@pytest.mark.parametrize(("name", "log"), cases(CAUSES))
def test_the_root_cause_comes_first_with_its_fix_and_its_lines(name, log):
    report = explain(log)
    root = report.findings[0]
    assert (root.id, root.severity.is_fault) == (name, True)
    assert root.fix
    assert root.evidence
    assert root.title in [mark.title for mark in report.marks]


@pytest.mark.parametrize(("name", "log"), cases(HARMLESS))
def test_a_harmless_line_is_explained_and_is_no_fault(name, log):
    assert (name, Severity.HARMLESS) in [(f.id, f.severity) for f in explain(log).findings]
    assert faults(log) == []


def test_harmless_lines_hide_no_cause():
    noise = "".join(HARMLESS[name][0] for name in ("numa-node", "tf-trt-missing", "xla-notice"))
    for name, logs in CAUSES.items():
        assert faults(noise + logs[0])[0] == name


def test_every_harmless_finding_has_an_example():
    assert set(table("findings/harmless")) - {"gpu-found"} == set(HARMLESS)


def test_the_order_of_causes_names_only_real_findings():
    assert set(ROOT_CAUSES_FIRST) <= set(knowledge().catalogue.entries)


def test_no_pattern_repeats_without_a_bound():
    for sign in knowledge().signs:
        assert not re.search(rb"(?<!\\)[+*]|,}", sign.pattern.pattern), sign.name


def test_a_pattern_has_to_begin_with_plain_text():
    with pytest.raises(ValueError, match="slow"):
        compile_signs({"slow": {"patterns": [".*error"]}})
