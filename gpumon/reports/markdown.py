"""This module writes a self-test's report as Markdown, for a forum post."""

import re
from collections.abc import Iterator

from gpumon import __version__
from gpumon.model import units
from gpumon.model.results.findings import Finding
from gpumon.model.results.self_tests import SelfTestReport
from gpumon.model.safe.words import free_text
from gpumon.reports.redaction import redacted

_OUTPUT_LINES = 40


def self_test_as_markdown(report: SelfTestReport) -> str:
    return "\n".join(_Writer(report).lines()) + "\n"


class _Writer:
    def __init__(self, report: SelfTestReport) -> None:
        self._report = report

    def lines(self) -> Iterator[str]:
        report, facts = self._report, self._report.facts
        system = "Windows" if facts.computer.windows else "WSL" if facts.computer.wsl else "Linux"
        python = f"Python {facts.interpreter.version} ({facts.interpreter.kind.value})"
        yield from (f"## {self._text(report.headline)}", "", self._text(report.summary), "")
        yield f"Self-test by gpumon {__version__}, on {system}, with {self._text(python)}."
        for finding in report.findings:
            yield from self._finding(finding)
        yield from ("", "| Check | Result | Detail |", "|---|---|---|")
        for check in (*report.checks, *report.stages):
            detail = self._text(free_text(check.summary))
            yield f"| {check.name} | {check.outcome.value} | {detail} |"
        if report.races:
            yield from ("", "| Work | CPU | GPU |", "|---|---|---|")
        for race in report.races:
            cpu, gpu = race.timing.cpu_s, race.timing.gpu_s
            times = f"{units.interval(cpu)} | {units.interval(gpu) if gpu else 'not run'}"
            yield f"| {race.stage.label}, {self._text(race.timing.size)} | {times} |"
        details = [line for check in report.checks for line in check.details]
        details += [f"{each.name}={each.value}" for each in facts.variables if each.name != "PATH"]
        yield from ("", "### Details", *self._block(free_text("\n".join(details))))
        printed = "\n".join(report.output.strip().splitlines()[-_OUTPUT_LINES:])
        if printed:
            yield from ("", "### What the framework printed", *self._block(free_text(printed)))

    def _finding(self, finding: Finding) -> Iterator[str]:
        kind = "Consequence" if finding.caused_by else finding.severity.value.capitalize()
        yield from ("", f"### {kind}: {self._text(finding.title)} (`{finding.id}`)", "")
        yield from (f"- {self._text(free_text(line))}" for line in finding.evidence)
        fix = finding.fix
        if fix:
            advice = " ".join(filter(None, (fix.text, fix.trial_result)))
            yield from ("", f"Fix: {self._text(advice)}")
            if fix.command:
                yield from self._block(fix.command)

    def _text(self, text: str) -> str:
        private = redacted(" ".join(text.split()), self._report.facts.computer.private_words)
        return re.sub(r"[\\`*_\[\]<>|#&~@!]", r"\\\g<0>", private)

    def _block(self, text: str) -> tuple[str, ...]:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        return "", fence, redacted(text, self._report.facts.computer.private_words), fence
