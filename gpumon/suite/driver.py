"""These checks run the self-test, and compare the real driver's answers with the stand-in's."""

import json
import subprocess
import time
from collections.abc import Iterator

from gpumon.children import describe_exit, detached, module_command
from gpumon.hosts.kinds import LOCAL
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.self_tests import Outcome
from gpumon.model.selftest.environments import Target
from gpumon.monitor.selftest.self_test import Phase, SelfTest
from gpumon.resource_files import resource
from gpumon.suite.harness import CheckFailedError, Plan
from gpumon.suite.jobs import Device
from gpumon.suite.results import Result, Row, passed_if

_LONGEST_SELF_TEST_S = 180
"""A self-test takes about a minute, so this allows three times that."""
_NEWEST_LOAD = "DeviceGetSamples(1)[1][last].timeStamp"
_CLOCKS_AGREE_WITHIN_S = 10
"""This allows for the reader's own run time. Another clock or unit would be off by far more."""


def check_self_test(framework: FrameworkName, python: str, plan: Plan) -> Iterator[Row]:
    if plan.workspace.device is Device.SIMULATED_CARD:
        why = "It checks results, and a simulated card computes none."
        yield Row(f"self-test, {framework.value}", "", why, Result.SKIPPED)
        return
    with plan.harness(f"self-test-{framework.name.lower()}") as harness:
        target = Target(python, framework=framework)
        test = SelfTest(harness.monitor.link(LOCAL), target, attended=False)

        def is_done() -> bool:
            test.share_card(True)
            return test.phase is Phase.DONE

        harness.wait_for(is_done, _LONGEST_SELF_TEST_S, "The self-test did not end")
    if test.failure or test.report is None:
        raise CheckFailedError(test.failure)
    report, name = test.report, f"self-test, {framework.value}"
    outcomes = [(each.name, each.summary, each.outcome is Outcome.PASSED) for each in report.stages]
    for stage, seen, passed in [("answer", report.headline, report.gpu == "usable"), *outcomes]:
        yield Row(f"{name}: {stage}", "it works on the GPU", seen, plan.result_on_card(passed))


def check_nvml(script: str, plan: Plan) -> Iterator[Row]:
    with plan.harness("nvml") as harness:
        job = harness.start(script)
        harness.watch_for(3)
        real, asked_at = read_answers(), time.time()
        cards = [card.gpu for card in harness.monitor.cards if card.gpu]
        listed = {each.pid for card in cards for each in card.processes or () if each.compute}
        is_listed, view = bool(listed & job.pids()), harness.view_of(job)
    seen = "yes" if is_listed else f"no, as in a container or WSL2; it lists {len(listed)} others"
    yield Row("NVML lists our job's pid", "yes", seen, Result.PASSED if is_listed else Result.NOTED)
    hold = view.use.hold.value if view else "lost"
    yield Row("gpumon sees the job on the card", "held", hold, passed_if(hold == "held"))
    if _NEWEST_LOAD in real:
        age = asked_at - int(real[_NEWEST_LOAD][1]) / 1e6
        expected = "Unix microseconds, by our clock"
        result = passed_if(abs(age) < _CLOCKS_AGREE_WITHIN_S)
        yield Row("The load history's times", expected, f"the newest is {age:.1f} s old", result)
    standin = json.loads(resource("suite/standin-answers.json").read_bytes())
    absent = ["no such answer", ""]
    for field in sorted({*real, *standin}):
        actual, imitated = real.get(field, absent), standin.get(field, absent)
        result = Result.PASSED if actual[0] == imitated[0] else Result.NOTED
        yield Row(field, f"stand-in: {', '.join(imitated)}", ", ".join(actual), result)


def read_answers() -> dict[str, list[str]]:
    command = module_command("gpumon.suite.nvml_answers")
    try:
        ran = subprocess.run(command, capture_output=True, timeout=60, **detached())
    except subprocess.TimeoutExpired:
        raise CheckFailedError("NVML hung.") from None
    if ran.returncode:
        last_line = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CheckFailedError(f"The reader ended ({describe_exit(ran.returncode)}). {last_line}")
    answers: dict[str, list[str]] = json.loads(ran.stdout.splitlines()[-1])
    return answers
