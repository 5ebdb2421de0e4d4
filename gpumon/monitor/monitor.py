"""The monitor watches the hosts, and is the one object that the window and the commands use."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from gpumon.hosts.kinds import LOCAL
from gpumon.model.hosts import Connection, Host
from gpumon.model.readings.jobs import PythonProcess
from gpumon.model.readings.results import Fit
from gpumon.model.readings.samples import Sample
from gpumon.model.results.endings import Ending
from gpumon.model.results.recordings import Message
from gpumon.model.settings import Settings
from gpumon.model.wire.protocol import (
    AgentLeft,
    Answer,
    EndProcess,
    Failure,
    FromAgent,
    ListProcesses,
    Outage,
    ProcessList,
    Progress,
    ReadJobLog,
    ReadOutputEnd,
    Reply,
)
from gpumon.monitor.alerts.messages import MessageSink
from gpumon.monitor.alerts.outbox import Outbox
from gpumon.monitor.alerts.policy import AlertPolicy
from gpumon.monitor.clusters.clusters import Clusters
from gpumon.monitor.connections.link import Link, Links
from gpumon.monitor.connections.machines import Machines
from gpumon.monitor.diagnose.endings import find_ending
from gpumon.monitor.diagnose.job_reads import JobReads
from gpumon.monitor.inbox import Inbox
from gpumon.monitor.night.night import Night
from gpumon.monitor.selftest.environments import Environments
from gpumon.monitor.settings.store import SettingsFile, SettingsStore
from gpumon.monitor.state.host_state import HostState, SampleResult
from gpumon.monitor.state.views import CardView, Event, JobView, Sink

if TYPE_CHECKING:
    from gpumon.monitor.diagnose.why import Why
    from gpumon.monitor.history.sink import HistorySink
    from gpumon.monitor.sharing.drafts import Draft
    from gpumon.monitor.sharing.recording import RecordingFile

_T = TypeVar("_T")
_QUITTING_WAITS_S = 3
"""Quitting waits this long for an agent that does not answer. A healthy one takes milliseconds."""


class Monitor:
    """A monitor belongs to one thread. Other threads post to its inbox, and `poll` acts on that."""

    def __init__(
        self, settings_file: SettingsFile | None, wake: Callable[[], None] | None = None
    ) -> None:
        """Make a monitor, which calls `wake` from any thread when there is something to poll.

        With no settings file it uses the defaults, and stores no choice or environment.
        """
        self.problem: str | None = None
        """The user should see this message about the settings or the history."""
        self._is_stored = settings_file is not None
        self._settings = SettingsStore(settings_file, self._complain)
        self._inbox = Inbox(wake)
        self._links = Links(self._inbox, self._handle, self._record, lambda: self.settings)
        self._policy = AlertPolicy()
        self._sinks: list[Sink] = []
        self._lasting_sinks: list[Sink] = []
        """These are the history and the messages, which exist once everything is watched."""
        self._recording: RecordingFile | None = None
        self.environments = Environments(self.link)
        self.machines = Machines(self._links, self._settings, self._inbox)
        self.outbox = Outbox(lambda: self.settings.notify_urls, self._complain_later)
        self.in_background = self._inbox.in_background
        self.clusters = Clusters(self._links, self._inbox, self._pass_on)
        self._history: HistorySink | None = None
        self.night = Night(
            self._links,
            self._inbox,
            lambda: self.settings,
            self._complain_later,
            self._is_all_saved,
        )
        self.add_sink(self.night)

    @property
    def settings(self) -> Settings:
        return self._settings.current

    @property
    def links(self) -> dict[Host, Link]:
        return self._links.open

    @property
    def hosts(self) -> dict[Host, HostState]:
        return {name: link.state for name, link in self.links.items()}

    @property
    def jobs(self) -> list[JobView]:
        return [view for state in self.hosts.values() for view in state.jobs.values()]

    @property
    def ended_jobs(self) -> list[JobView]:
        return [view for state in self.hosts.values() for view in state.ended]

    @property
    def cards(self) -> list[CardView]:
        """Return each card once, though Windows and its WSL distributions all see it."""
        shown: dict[str, CardView] = {}
        for card in (card for state in self.hosts.values() for card in state.cards.values()):
            if card.identity not in shown or (card.gpu and not shown[card.identity].gpu):
                shown[card.identity] = card
        return list(shown.values())

    def job(self, key: str) -> JobView | None:
        """Return the running job with this key."""
        return next((view for view in self.jobs if view.key == key), None)

    def link(self, host: str) -> Link:
        """Return a host's link, and start watching it if it is new, or raise UserError."""
        return self._links.get(host)

    def add_host(self, connection: Connection) -> None:
        self._links.add(connection)

    def remove_host(self, host: Host) -> None:
        self._links.remove(host)

    def add_sink(self, sink: Sink) -> None:
        """Send all events to this sink from now on, and close it with the monitor."""
        self._sinks.append(sink)

    def watch_everything(self) -> None:
        """Watch this machine, its WSL distributions and the added machines, and keep a history."""
        from gpumon.monitor.history.sink import HistorySink

        self.link(LOCAL)
        self.machines.watch_all(self._complain)
        if not self._lasting_sinks:
            self._history = HistorySink(lambda: self.settings, self._complain_later)
            self._lasting_sinks = [self._history, MessageSink(lambda: self.settings, self.outbox)]
            self.night.may_stay_awake = self.clusters.remembers = True
            # First, so that they miss nothing when another sink ends the program.
            self._sinks[:0] = self._lasting_sinks

    def record_to(self, path: Path) -> None:
        """Record everything from now on in this file, or raise UserError."""
        from gpumon.monitor.sharing.recording import RecordingFile

        self._recording = RecordingFile(path, self.settings, self._complain)

    def draft_recording(
        self, view: JobView, done: Callable[["Draft"], None], failed: Callable[[str], None]
    ) -> None:
        """Make a recording of that job's last ten minutes, which is not saved yet."""
        from gpumon.monitor.sharing.recording import draft_recording

        messages = self.link(view.host).recent_messages(view)
        self.in_background(
            partial(draft_recording, view.host, messages, self.settings), done, failed
        )

    @property
    def is_in_demo(self) -> bool:
        return not all(host.is_real for host in self.links)

    @property
    def real_links(self) -> dict[Host, Link]:
        """Return the links of the machines on which gpumon may run a test."""
        return {host: link for host, link in self.links.items() if host.can_run_programs}

    def start_demo(self) -> None:
        from gpumon.hosts.kinds.demo import DemoConnection

        if not self.is_in_demo:
            self.add_host(DemoConnection())

    def end_demo(self) -> None:
        for host in [host for host in self.links if not host.is_real]:
            self.remove_host(host)
        self.watch_everything()

    def close(self) -> None:
        self._inbox.close()
        self.machines.close()
        self.tell_what_is_held_back()
        self._take_what_is_on_its_way()
        self.tell_what_is_held_back()
        while self._sinks:
            self._sinks.pop().close()
        self.outbox.close()
        if self._recording:
            self._recording.close()
        self._links.close()

    def tell_what_is_held_back(self) -> list[Event]:
        """Raise the finishes that wait for a sweep's next run, as no more samples will come."""
        events: list[Event] = list(self._policy.held_back(self.settings))
        for sink in self._sinks if events else ():
            sink.send(events)
        return events

    def _take_what_is_on_its_way(self) -> None:
        """Let the history and the messages have the last samples and endings, before quitting."""
        if not self._lasting_sinks:
            return
        for sink in [sink for sink in self._sinks if sink not in self._lasting_sinks]:
            self._sinks.remove(sink)
            sink.close()
        self._links.may_slow_down = False
        for link in self.links.values():
            link.take_last_sample()
        deadline = time.monotonic() + _QUITTING_WAITS_S
        self.poll()
        while time.monotonic() < deadline and not all(k.is_settled for k in self.links.values()):
            self.poll(wait_s=0.1)

    def poll(self, wait_s: float = 0, may_pause: bool = False) -> list[Event]:
        """Act on all that is waiting, and return the events, which the sinks get too.

        With `may_pause`, a sample of very many jobs is taken in parts, so that a window can answer
        in between. `wake` is then called for the rest.
        """
        if self._settings.take_edits() == self.problem:
            self.problem = None
        events: list[Event] = []
        for event in self._inbox.run_tasks(wait_s, may_pause):
            events += [*self._policy.alerts_for(event, self.settings), event]
        self.clusters.note(events)
        for sink in self._sinks:
            sink.send(events)
        return events

    def change_settings(self, settings: Settings) -> None:
        self._settings.change(settings)

    def allow_slow_pace(self) -> None:
        """Let the agents sample slowly whenever nobody is looking and every job is well."""
        self._links.may_slow_down = True

    def set_viewing(self, viewing: bool) -> None:
        self._links.set_viewing(viewing)

    def ask_why(
        self, host: str, pid: int, started: float | None, changed: Callable[["Why"], None]
    ) -> "Why":
        return self._reads_on(self.link(host)).ask_why(pid, started, changed)

    def list_processes(
        self, host: str, done: Callable[[tuple[PythonProcess, ...] | str], None]
    ) -> None:
        """Pass the host's Python processes to `done`, or the reason why they cannot be listed."""

        def answered(answer: Answer) -> None:
            if isinstance(answer, ProcessList):
                done(answer.processes)
            elif isinstance(answer, Failure):
                done(answer.reason)

        self.link(host).ask(ListProcesses(), answered)

    def watch_process(self, host: str, process: PythonProcess) -> str:
        """Treat a process as a job, and return the key that the job will have."""
        link = self.link(host)
        if not process.is_job:
            watched = (*link.configuration.watched, process.id)
            link.configure(replace(link.configuration, watched=watched))
        return f"{host}:{process.id}"

    def read_job_log(self, view: JobView, done: Callable[[Answer], None]) -> None:
        self.link(view.host).ask(ReadJobLog(view.job.pid, view.job.started), done)

    def read_output_end(self, view: JobView, done: Callable[[Answer], None]) -> None:
        output = self.clusters.last_output(view)
        if output:
            done(output)
        else:
            self.link(view.host).ask(ReadOutputEnd(view.job.pid, view.job.started), done)

    def with_history(
        self, work: Callable[[], _T], done: Callable[[_T], None], failed: Callable[[str], None]
    ) -> None:
        """Run `work` in the background. Any damage that it meets is repaired and reported."""
        from gpumon.monitor.history.actions import after_any_repair

        self.in_background(partial(after_any_repair, work, self._complain_later), done, failed)

    def end_job(self, view: JobView, gently: bool, done: Callable[[Answer], None]) -> None:
        """Send a job Ctrl+C, or force it to end."""
        self.link(view.host).ask(EndProcess(view.job.pid, view.job.started, gently), done)

    def _is_all_saved(self) -> bool:
        """Return whether the messages are sent and the history is written, and hurry them on."""
        held_back = self._policy.held_back(self.settings)
        for sink in [each for each in self._sinks if each is not self.night]:
            sink.send(held_back)
        is_written = self._history is None or self._history.writer.has_written_every_ending
        return is_written and self.outbox.is_empty

    def _complain(self, message: str) -> None:
        self.problem = message

    def _complain_later(self, message: str) -> None:
        """Report a problem from any thread. While gpumon quits, it can only go to the log."""
        if self._inbox.is_closed:
            logging.getLogger(__name__).warning(message)
        self._inbox.post(partial(self._complain, message))

    def _reads_on(self, link: Link) -> JobReads:
        return JobReads(link, self.settings.thresholds, self._inbox.tell)

    def _end(self, link: Link, view: JobView, ending: Ending, values: tuple[Fit, ...]) -> None:
        events = link.state.take_ending(view.job.id, ending, values)
        if events:  # Otherwise the job has come back meanwhile.
            self._inbox.post(lambda: events)
            link.note_ended(view)

    def _record(self, host: Host, message: Message) -> None:
        if self._recording:
            self._recording.add(host, message)

    def _handle(self, link: Link, message: FromAgent) -> Iterator[Event | None]:
        if self.links.get(link.host) is not link:
            return
        if isinstance(message, Reply | Progress):
            link.take_response(message)
            return
        taken = self.clusters.take(link, message)
        if taken:
            yield from self._take(link, taken)

    def _pass_on(self, link: Link, message: FromAgent) -> None:
        self._inbox.post(partial(self._take, link, message))

    def _take(self, link: Link, message: FromAgent) -> Iterator[Event | None]:
        assert not isinstance(message, Reply | Progress)
        link.record(message)
        if isinstance(message, Outage):
            events = link.state.take_outage(message)
            link.fail_all(message.reason)
            yield from events
            self._links.configure(link)
            return
        if isinstance(message, AgentLeft):
            if self.links.get(link.host) is link:
                self.remove_host(link.host)
            self.machines.note_left(link.host)
            yield from link.state.take_agent_left(message.exits)
            if link.host.machine in self.links:
                self.links[link.host.machine].state.keep_ended(link.state.ended)
            return
        result = yield from link.state.take_sample(message, self.settings)
        if self.links.get(link.host) is link:  # It may have been removed during a pause.
            self._act_on(link, message, result)
            yield from result.events

    def _act_on(self, link: Link, sample: Sample, result: SampleResult) -> None:
        for view, seen in result.gone:
            find_ending(link, self.links.get(LOCAL), view, seen, partial(self._end, link, view))
        has_runs = link.host.is_real and not link.host.is_a_login_node
        if self._lasting_sinks and self.settings.keep_history and has_runs:
            from gpumon.monitor.history.past_runs import consult_history

            consult_history(link, self._inbox, sample, result)
        for view, read in result.reads:
            self._reads_on(link).start(view, read)
        self._links.configure(link)
        if link.host.is_local and self._is_stored:
            self.environments.note_jobs(link.state.jobs.values())
