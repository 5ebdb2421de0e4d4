from gpumon.monitor.state.views import AlertRaised


class AlertList(list):
    """A sink that keeps the alerts of a monitor."""

    def __init__(self, monitor):
        monitor.add_sink(self)

    def send(self, events):
        self.extend(event for event in events if isinstance(event, AlertRaised))

    def close(self):
        pass
