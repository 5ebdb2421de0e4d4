"""Replays the suite's jobs, as recorded on each card.

Each answer is held against what the job really does: the cause in its name, the line that it marks,
and the speed-up that its fixed twin counted itself. Those in `stand-in` had a made-up load.
"""

import json
import re
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from gpumon.model.results.verdicts import COULD_BE_FASTER, Verdict
from gpumon.model.results.why import PartKind
from gpumon.model.safe.code import bare_line
from gpumon.model.settings import Thresholds
from gpumon.model.source_lines import Line
from gpumon.monitor.replay import replay
from gpumon.monitor.state.views import AlertRaised, Explained, Sampled, VerdictChanged
from gpumon.resource_files import resource
from gpumon.suite.faults import KNOWN_MISSES, holds, innocent, is_at_mark
from gpumon.suite.jobs import USE_RESULTS
from gpumon.suite.parts import FAULTS as PARTS_WITH_FAULTS
from gpumon.suite.parts import HEALTHY as HEALTHY_JOBS
from gpumon.suite.verdicts import complaints
from tests.rig.suite_recordings import KEPT, SPEED_UPS, unpacked

NAMES = sorted(f"{p.parent.name}/{p.name.removesuffix('.jsonl.xz')}" for p in KEPT.glob("*/*.xz"))
ALERTS = [name for name in NAMES if "/alert-" in name]
HEALTHY = [name for name in NAMES if "/compute__" in name]
TWINS = [name for name in NAMES if name.endswith(".fixed")]
FAULTS = [name for name in NAMES if name not in (*ALERTS, *HEALTHY, *TWINS)]
ALONE_ON_A_CARD = [name for name in NAMES if not re.search(r"alert-|stand-in|\+|on-cpu", name)]
WITH_NO_SINGLE_LINE = ("model-on-cpu__torch", "small-workload__torch")


def events_of(name):
    with tempfile.TemporaryDirectory() as folder:
        return list(replay(unpacked(KEPT / f"{name}.jsonl.xz", Path(folder)), Thresholds()))


@cache
def report_of(name):
    report = [event.report for event in events_of(name) if isinstance(event, Explained)][-1]
    return replace(report, findings=tuple(map(with_its_mark, report.findings)))


def with_its_mark(finding):
    """A recording holds no comments, so take the line from the job's own file."""
    at = finding.location
    file = at and resource("suite/jobs") / at.file.rpartition("/")[2]
    if not file or not file.is_file():
        return finding
    code = bare_line(Line(0, at.source)).text
    lines = (line.strip() for line in file.read_text().splitlines())
    source = next((line for line in lines if bare_line(Line(0, line)).text == code), at.source)
    return replace(finding, location=replace(at, source=source))


def cause_of(name):
    return name.partition("/")[2].rpartition("__")[0].rpartition(".")[2]


def test_every_job_that_the_simulated_card_can_run_is_recorded():
    jobs = [*HEALTHY_JOBS, *(job for part in PARTS_WITH_FAULTS.values() for job in part)]
    runnable = [job for job in jobs if "__jax" not in job and job not in USE_RESULTS]
    assert [job for job in runnable if f"simulated/{job}" not in NAMES] == []


def misses_of(name):
    main, job = report_of(name).findings[0], name.partition("/")[2]
    is_right = {
        "cause": main.id == cause_of(name) and main.severity.is_fault,
        "line": is_at_mark(main) or job in WITH_NO_SINGLE_LINE,
    }
    return {f"{job}: {what}" for what in is_right if not is_right[what]}


@pytest.mark.parametrize("name", FAULTS)
def test_the_real_cause_and_line_come_first_and_no_other_line_is_blamed(name):
    assert misses_of(name) <= KNOWN_MISSES.keys()
    assert innocent(report_of(name)) == []


def test_nine_faults_in_ten_are_named_with_the_known_misses_counted():
    assert sum(not misses_of(name) for name in FAULTS) >= 0.9 * len(FAULTS) >= 36


@pytest.mark.parametrize("name", [name for name in TWINS if cause_of(name) != "small-workload"])
def test_the_fixed_twin_has_lost_the_fault(name):
    faults = [each.id for each in report_of(name).findings if each.severity.is_fault]
    assert cause_of(name) not in faults
    assert "model-on-cpu" not in faults


@pytest.mark.parametrize("name", ALONE_ON_A_CARD)
def test_the_shares_the_bar_and_the_gain_agree_with_the_load(name):
    report = report_of(name)
    load = report.gpu_percent / 100
    assert sum(part.share for part in report.parts) == pytest.approx(1, abs=0.02)
    busy = sum(part.share for part in report.parts if part.kind is PartKind.MODEL)
    # Copies count as load, so with these faults a part of the load is not the model's.
    copies = name in FAULTS and cause_of(name) in ("host-to-device-copy", "host-sync")
    assert busy <= load + 0.01 if copies else busy == pytest.approx(load, abs=0.01)
    assert sum(line.share for line in report.hot_lines) <= 1.01 - busy
    for finding in report.findings:
        assert finding.id == "compute" or (finding.share or 0) <= 1.01 - busy
        assert not finding.gain or copies or (finding.gain.high - 0.05) * busy <= 1


@pytest.mark.parametrize(
    "file", sorted(KEPT.glob(f"*/{SPEED_UPS}")), ids=lambda file: file.parent.name
)
def test_the_predicted_gain_holds_the_measured_speed_up_for_five_faults_in_six(file):
    held = {}
    for job, speed_up in json.loads(file.read_text()).items():
        if gain := report_of(f"{file.parent.name}/{job}").findings[0].gain:
            held[job] = holds(gain, speed_up)
    assert sum(held.values()) >= len(held) * 5 / 6 > 0, held


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_brings_no_alert_condition_or_fault_in_five_minutes(name):
    events = events_of(name)
    assert sum(isinstance(event, Sampled) for event in events) >= 300
    assert complaints(events) == []
    findings = [f for event in events if isinstance(event, Explained) for f in event.findings]
    assert findings
    assert [each.id for each in findings if each.severity.is_fault] == []


@pytest.mark.parametrize("name", ALERTS)
def test_a_job_alerts_once_with_its_cause_and_is_never_idle_before(name):
    events, topic = events_of(name), name.partition("/alert-")[2].partition(".")[0]
    (alert,) = [event for event in events if isinstance(event, AlertRaised)]
    assert alert.topic == topic
    if topic in (Verdict.UNDERFED, COULD_BE_FASTER):
        assert alert.statement.cause == cause_of(name)
    verdicts = [e.job.assessment.verdict for e in events if isinstance(e, VerdictChanged)]
    assert Verdict.IDLE not in verdicts
