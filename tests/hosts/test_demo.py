from gpumon.hosts.kinds.demo import DemoConnection
from gpumon.hosts.simulation import BACKLOG_S
from gpumon.model.results.verdicts import Verdict
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.state.views import AlertKind, AlertRaised


class DemoOnTheTestsClock(DemoConnection):
    def start(self, deliver):
        self._deliver = deliver

    def play(self, second):
        self._deliver(self._scene.sample(second))


def test_the_real_rules_find_every_verdict_within_the_first_minute():
    monitor, host, seen, alerts = Monitor(None), DemoOnTheTestsClock(), set(), {}
    monitor.add_host(host)
    for second in range(-BACKLOG_S, 56):
        host.play(second)
        for alert in (event for event in monitor.poll() if isinstance(event, AlertRaised)):
            assert second > 0
            if alert.kind is AlertKind.VERDICT:
                alerts[alert.job.job.name] = alert.job.assessment
        if second >= 0:
            seen |= {view.assessment.verdict for view in monitor.jobs}
    assert seen == set(Verdict)
    assert {alert.verdict for alert in alerts.values()} == {v for v in Verdict if v.alerts}
    assert alerts["mobilenet.py"].cause == "python-input"
    notes = {each.id for view in (*monitor.cards, *monitor.jobs) for each in view.conditions}
    assert notes >= {"gpu-throttled", "idle-job-holds-memory", "ram-running-out"}
    endings = {view.title: view.ending.cause for view in monitor.ended_jobs}
    assert endings == {"sweep.py": None, "sweep.py --batch 512": "gpu-oom"}
    assert monitor.jobs[0].progress.seconds_left > 600
