"""These checks time the alerts of faulty jobs, and make sure that healthy jobs raise none."""

import time
from collections.abc import Iterable, Iterator, Sequence

from gpumon.analysis.live.activity.quiet_check import CHECK_AFTER_S
from gpumon.analysis.why.causes import cause_named
from gpumon.model.results.verdicts import COULD_BE_FASTER, Verdict
from gpumon.monitor.state.views import AlertRaised, ConditionChanged, Event, VerdictChanged
from gpumon.suite.faults import in_words
from gpumon.suite.harness import Plan
from gpumon.suite.results import Row, passed_if

_HEALTHY_FOR_S = 300
"""This outlasts the default wait for every verdict, and the quiet check."""
_PLAIN_CAUSE_WITHIN_S = 45
"""The manual promises this for a cause that cannot be a warm-up."""


def check_alert(topic: str, script: str, plan: Plan) -> Iterator[Row]:
    """Check that a script raises the verdict or condition `topic` in time."""
    cause = script.partition("__")[0]
    limit_s = _limit_s(topic, cause, plan)
    with plan.harness(f"alert-{topic}.{script}") as harness:
        job = harness.start(script, hide_the_gpu=topic == Verdict.CPU_ONLY)
        alerts = harness.wait_for(lambda: harness.alerts_of(job), limit_s + 90, "No alert came")
        # A stall is timed from the last step. The others are timed from the second report, as
        # Keras counts its first step before it compiles that.
        since = job.progress[-1] if topic == Verdict.STALLED else job.progress[:2][-1]
        took = time.monotonic() - since[0]
    found, name = alerts[0].statement, f"{topic} alert, {script}"
    has_a_cause = topic in (Verdict.UNDERFED, COULD_BE_FASTER)
    is_right = alerts[0].topic == topic and (found.cause == cause or not has_a_cause)
    yield Row(name, topic, f"{found.headline}. {found.reason}", passed_if(is_right))
    result = plan.result_on_card(took <= limit_s)
    yield Row(f"{name}: time", f"{limit_s:.0f} s or less", f"{took:.0f} s", result)


def _limit_s(topic: str, cause_id: str, plan: Plan) -> float:
    thresholds, cause = plan.thresholds, cause_named(cause_id)
    if topic == Verdict.UNDERFED and cause and cause.is_lasting:
        return _PLAIN_CAUSE_WITHIN_S
    limits: dict[str, float] = {
        Verdict.CPU_ONLY: thresholds.cpu_only_after_s + 12,
        Verdict.UNDERFED: thresholds.underfed_after_s + 30,
        Verdict.STALLED: thresholds.stalled_after_s + 60,
        COULD_BE_FASTER: CHECK_AFTER_S + 30,
    }
    return limits[topic]


def check_healthy(scripts: Sequence[str], plan: Plan) -> Iterator[Row]:
    """Check that healthy scripts, which share the card if there are several, raise nothing."""
    name, seconds = "+".join(scripts), 3 if plan.small else _HEALTHY_FOR_S
    with plan.harness(name) as harness:
        jobs = [harness.start(script) for script in scripts]
        harness.watch_for(seconds)
        for number, job in enumerate(jobs, 1):
            check = name if len(jobs) == 1 else f"{name}, job {number}"
            report = harness.ask_why(job)
            has_fault = any(finding.severity.is_fault for finding in report.findings)
            yield Row(f"{check}: “Why?”", "no fault", in_words(report), passed_if(not has_fault))
        said = ", ".join(complaints(harness.events))
    expected = f"no alert, no condition and never idle, in {seconds} s"
    yield Row(f"{name}: watched", expected, said or "none", passed_if(not said))


def complaints(events: Iterable[Event]) -> list[str]:
    """Return the alerts, conditions and verdicts that a healthy job must never get."""
    said, under_way = [], set()
    for event in events:
        match event:
            case AlertRaised():
                said.append(f"alert {event.topic}")
            case ConditionChanged(condition=condition, is_raised=True):
                said.append(f"condition {condition.id}")
            case VerdictChanged(job=view) if view.assessment.verdict is Verdict.WORKING:
                under_way.add(view.key)
            case VerdictChanged(job=view) if view.key in under_way:
                verdict = view.assessment.verdict
                if verdict.alerts or verdict is Verdict.IDLE:
                    said.append(f"verdict {verdict.value}")
    return said
