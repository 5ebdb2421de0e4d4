"""Messages go through the real Apprise, to a server of our own."""

import getpass
import json
import subprocess
import sys
from dataclasses import replace

import apprise
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.model.errors import UserError
from gpumon.model.readings.exits import ExitReport, ProcessExit, Status
from gpumon.model.services import SERVICES, Message, NextStep, service_name
from gpumon.model.settings import Settings
from gpumon.monitor.alerts.messages import MessageSink, message_for
from gpumon.monitor.alerts.outbox import Outbox, send
from gpumon.monitor.alerts.queue import MessageQueue, queue_path
from gpumon.monitor.settings.store import SettingsFile
from gpumon.monitor.state.views import AlertRaised
from tests.rig.doctor import run_gpumon
from tests.rig.driver import CARD
from tests.rig.inbox_server import TOKEN, MailServer
from tests.rig.miniature import write
from tests.rig.processes import tell
from tests.rig.simulation import JOB, PID, Simulation
from tests.rig.waiting import wait_for


def test_watch_sends_a_crash_and_shows_no_token(processes, driver, inbox, tmp_path):
    urls = [inbox.url, f"nonsense://{TOKEN}"]
    settings = write(
        tmp_path / "xdg_config_home/gpumon/settings.json", json.dumps({"notify_urls": urls})
    )
    job = processes.job("ends.py")
    driver.set(f"{CARD} util=90", f"proc pid={job.pid} mem=500 sm=90")
    with (tmp_path / "errors").open("wb") as errors:
        watch = processes.watch(None, "--record", tmp_path / "run.jsonl", stderr=errors)
    watch.wait("verdict", pid=job.pid)
    watch.let_pass(2)
    tell(job, "segfault", wait=False)
    (message,) = wait_for(lambda: inbox.messages)
    wait_for(lambda: "the service nonsense was not sent" in (tmp_path / "errors").read_text())
    processes.end(watch.process)
    assert (message["title"], message["type"]) == ("ends.py crashed", "failure")
    assert message["message"].startswith("Compiled code inside Python crashed.")
    files = (path for path in tmp_path.rglob("*") if path.is_file() and path != settings)
    assert [path for path in files if TOKEN.encode() in path.read_bytes()] == []
    assert TOKEN not in json.dumps(watch.events)
    assert settings.stat().st_mode & 0o777 == 0o600


def test_after_an_outage_each_message_arrives_once_and_in_order(inbox):
    now, complaints = [0.0], []
    outbox = Outbox(lambda: [inbox.url], complaints.append, lambda: now[0])
    inbox.status = 503
    outbox.add(Message("first", "."))
    outbox.add(Message("second", "."))
    outbox.finish()
    assert (inbox.tries, list(outbox.failures)) == (1, [inbox.url])
    inbox.status, now[0] = 200, 5
    wait_for(lambda: outbox.finish() or len(inbox.messages) == 2)
    assert (titles_in(inbox), outbox.failures) == (["first", "second"], {})
    assert complaints == [
        "A message to your webhook was not sent: it is busy or out of order. gpumon keeps trying."
    ]


def titles_in(inbox):
    return [each["title"] for each in inbox.messages]


def send_and_quit(url, now, *messages):
    outbox = Outbox(lambda: [url], lambda _: None, lambda: now)
    for message in messages:
        outbox.add(message)
    outbox.start_sending()
    outbox.close()


@pytest.mark.parametrize(("later_s", "arrives"), [(60, ["crashed"]), (2 * 86_400, [])])
def test_a_message_that_waits_at_quit_is_sent_by_the_next_gpumon(inbox, later_s, arrives):
    inbox.status = 503
    send_and_quit(inbox.url, 0, Message("crashed", "."))
    inbox.status = 200
    for _start in range(2):
        send_and_quit(inbox.url, later_s)
    assert titles_in(inbox) == arrives


def test_two_gpumons_send_one_message(processes, driver, inbox):
    SettingsFile().save(Settings(notify_urls=(inbox.url,)))
    job = processes.job("ends.py")
    driver.set(f"{CARD} util=90", f"proc pid={job.pid} mem=500 sm=90")
    watches = [processes.watch() for _ in range(2)]
    for watch in watches:
        watch.wait("verdict", pid=job.pid)
        watch.let_pass(2)
    tell(job, "exit", wait=False)
    for watch in watches:
        watch.wait("notice", id="job-failed")
        watch.process.terminate()
        watch.process.wait()
    assert titles_in(inbox) == ["ends.py crashed"]


def test_a_fault_that_comes_back_is_sent_again_but_only_once(inbox):
    now, fault = [0.0], Message("underfed", ".", "warning", "local 7 underfed", 100.0, 600)
    both = [Outbox(lambda: [inbox.url], pytest.fail, lambda: now[0]) for _ in range(2)]
    for now[0] in (0, 5000):
        for outbox in both:
            outbox.finish()
        for outbox in both[:: -1 if now[0] else 1]:
            outbox.add(fault)
            outbox.finish()
    both[0].close()
    send_and_quit(inbox.url, 5100, fault, fault._replace(title="another run", job_started=5050))
    send_and_quit(inbox.url, 9000, fault._replace(title="much later"))
    assert titles_in(inbox) == ["underfed", "underfed", "another run", "much later"]


def test_a_message_gets_out_though_nothing_can_be_stored(inbox, tmp_path):
    write(tmp_path / "xdg_state_home", "in the way")
    send_and_quit(inbox.url, 0, Message("The disk is full", "."))
    assert titles_in(inbox) == ["The disk is full"]


def test_a_try_that_fails_after_gpumon_has_gone_is_made_again(inbox):
    inbox.status, inbox.delay_s = 503, 1
    code = f"""
from gpumon.monitor.alerts.outbox import Message, Outbox
outbox = Outbox(lambda: ["{inbox.url}"], print)
outbox.add(Message("crashed", "."))
outbox.start_sending()
input()"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as gpumon:
        wait_for(lambda: inbox.tries)
        gpumon.kill()
    due_at = wait_for(lambda: MessageQueue(queue_path()).due_at(inbox.url))
    inbox.status, inbox.delay_s = 200, 0
    send_and_quit(inbox.url, due_at)
    assert titles_in(inbox) == ["crashed"]


def test_one_recipient_that_fails_brings_the_others_no_copy(inbox):
    url = f"ntfy://{inbox.address}/fine/out-of-order?mode=private"
    send_and_quit(url, 0, Message("a", "b"))
    send_and_quit(url, 1000)
    assert [each["topic"] for each in inbox.messages] == ["fine"]


def test_a_slow_service_gets_one_copy(inbox):
    inbox.delay_s = 4.5  # Apprise's own limit is 4 s.
    assert (send(inbox.url, Message("a", "b")), inbox.tries) == (None, 1)


@pytest.mark.parametrize("status", [None, 504], ids=["hangs up", "gateway timeout"])
def test_a_message_that_may_have_arrived_is_not_sent_again(inbox, status):
    inbox.status = status
    send_and_quit(inbox.url, 0, Message("a", "b"))
    send_and_quit(inbox.url, 1000)
    assert inbox.tries == 1


@pytest.mark.parametrize(
    ("fault", "failure"),
    [
        (None, None),
        ("password", ("it refused the password", NextStep.PAUSE)),
        ("busy", ("it is busy or out of order", NextStep.RETRY)),
        ("hangs up", ("it gave no answer, so the message may have arrived", NextStep.UNSURE)),
    ],
)
def test_what_a_mail_server_says(fault, failure):
    with MailServer(fault) as server:
        assert send(server.url, Message("a", "b")) == failure


def test_a_wrong_password_is_tried_once_and_the_rest_wait_for_a_test_that_succeeds():
    with MailServer("password") as server:
        now, complaints = [0.0], []
        outbox = Outbox(lambda: [server.url], complaints.append, lambda: now[0])
        for now[0] in (0, 400, 800):
            outbox.add(Message("a", "b"))
            outbox.finish()
        assert (server.sign_ins, len(complaints)) == (1, 1)
        server.fault = None
        assert outbox.test(server.url) is None
        wait_for(lambda: outbox.finish() or server.delivered >= 3)
        assert server.delivered == 3


@pytest.mark.parametrize(
    ("status", "failure"),
    [
        (401, ("it refused the token or password", NextStep.GIVE_UP)),
        (404, ("it refused the token or password", NextStep.GIVE_UP)),
        (502, ("it is busy or out of order", NextStep.RETRY)),
        (None, ("it could not be reached", NextStep.RETRY)),
        (200, ("the bot has had no message from you yet", NextStep.GIVE_UP)),
    ],
)
def test_what_telegram_says(inbox, status, failure):
    inbox.status = status
    inbox.answer = {"ok": True, "result": []} if status == 200 else {"description": "No"}
    code = f"""
from apprise.plugins.telegram import NotifyTelegram
from gpumon.monitor.alerts import sender
NotifyTelegram.notify_url = "http://{inbox.address}/bot"
sender.main()"""
    request = {"url": "tgram://123456789:ABCdef_ghi/", "title": "a", "body": "b", "kind": "info"}
    said = subprocess.check_output([sys.executable, "-c", code], input=json.dumps(request).encode())
    assert tuple(json.loads(said)) == failure


EMAIL = next(service for service in SERVICES if service.name == "E-mail")


@pytest.mark.parametrize(
    ("domain", "server"),
    [
        ("gmail.com", "smtp.gmail.com"),
        ("iCloud.com", "smtp.mail.me.com"),
        ("yahoo.co.uk", "smtp.mail.yahoo.com"),
        ("gmx.de", "mail.gmx.com"),
    ],
)
def test_a_known_provider_needs_no_server(domain, server):
    service = apprise.Apprise.instantiate(EMAIL.url_from([f"me@{domain}", "pw", ""]))
    assert (service.smtp_host, service.secure_mode in ("ssl", "starttls")) == (server, True)


@pytest.mark.parametrize(
    ("domain", "said"),
    [("uni.example", "Mail server"), ("hotmail.co.uk", "Outlook"), ("outlook.com", "Outlook")],
)
def test_an_address_that_cannot_work_is_refused_before_the_password_goes_anywhere(domain, said):
    with pytest.raises(UserError, match=said):
        EMAIL.url_from([f"me@{domain}", "pw", ""])


def test_send_test_says_what_came_of_it(inbox):
    assert run_gpumon("send-test").returncode == 2
    SettingsFile().save(Settings(notify_urls=(inbox.url,)))
    assert run_gpumon("send-test").stdout == "Sent to your webhook.\n"
    inbox.status = 403
    ran = run_gpumon("send-test")
    assert (ran.returncode, ran.stdout + ran.stderr) == (
        1,
        "Not sent to your webhook: it refused the token or password.\n",
    )


def test_a_server_that_is_down_is_worth_another_try(inbox):
    inbox.close()
    assert send(inbox.url, Message("a", "b")) == ("it could not be reached", NextStep.RETRY)


class Collected(list):
    add = list.append

    def start_sending(self):
        pass


def run_to_its_end(code, job=JOB, log="", **settings):
    run, outbox = (
        Simulation(job, notify_urls=("x://",), long_job_minutes=1, **settings),
        Collected(),
    )
    run.monitor.add_sink(MessageSink(lambda: run.monitor.settings, outbox))
    run.exit_report = ExitReport(ProcessExit(PID, Status(code)), log_end=log)
    run.run(140, gpu=8).run(35, job=None)
    return run, outbox


@pytest.mark.parametrize(
    ("code", "settings", "kinds"),
    [
        (0, {}, ["warning", "success"]),
        (1, {}, ["warning", "failure"]),
        (130, {}, ["warning"]),
        (1, {"send_alerts": False}, ["failure"]),
        (1, {"send_failures": False}, ["warning"]),
        (0, {"send_finishes": False}, ["warning"]),
    ],
)
def test_the_user_chooses_what_is_sent(code, settings, kinds):
    assert [message.kind for message in run_to_its_end(code, **settings)[1]] == kinds


def test_a_message_is_redacted_and_mentions_no_one(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "marta")
    log = "ValueError: marta's token=abc123 in /home/marta/x <@U1> [a](http://b) `c`\n"
    run, _ = run_to_its_end(1, replace(JOB, name="@everyone <!channel>.py"), log)
    alert = [event for event in run.events if isinstance(event, AlertRaised)][-1]
    text = " ".join(message_for(alert, "")[:2])
    assert [part for part in ("marta", "abc123", "@", "<", "](", "`") if part in text] == []
    assert "ValueError" in text


TYPED = {
    "A phone (ntfy)": (["gpumon-abcdef"], "ntfy"),
    "Slack": (
        [" https://hooks.slack.com/services/T0000000/B0000000/abcdefghijklmnopqrstuvwx\n"],
        "Slack",
    ),
    "Discord": (["https://discord.com/api/webhooks/123456789012345678/abcDEF_ghi-jkl"], "Discord"),
    "Telegram": (["123456789:ABCdef_ghi"], "Telegram"),
    "E-mail": (["me@example.org", "p@ss w/rd&#", "smtp.example.org:465"], "E-Mail"),
    "A webhook": (["https://example.org/hook?key=1"], "JSON"),
    "Another service": (["pover://" + "u" * 30 + "@" + "t" * 30], "Pushover"),
}


@pytest.mark.parametrize("service", SERVICES, ids=lambda service: service.name)
def test_what_the_user_types_becomes_a_url_that_apprise_takes(service):
    typed, name = TYPED[service.name]
    url = service.url_from(typed)
    plugin = apprise.Apprise.instantiate(url)
    assert str(plugin.service_name) == name
    if name == "E-Mail":
        assert (plugin.password, plugin.smtp_host, plugin.port) == (
            typed[1],
            "smtp.example.org",
            465,
        )
    assert typed[0].strip()[-6:] not in service_name(url)


@given(st.sampled_from(SERVICES), st.lists(st.text(max_size=30), min_size=3, max_size=3))
def test_anything_else_gets_a_clear_refusal(service, typed):
    try:
        url = service.url_from(typed[: len(service.fields)])
    except UserError as error:
        url = f"refused://{error}"
    assert "://" in url


@pytest.mark.skipif(sys.platform == "win32", reason="a profile's folders are private there")
def test_the_settings_file_is_the_user_s_alone():
    file = SettingsFile()
    file.save(Settings(notify_urls=(f"json://{TOKEN}",)))
    assert file.path.stat().st_mode & 0o777 == 0o600
    assert TOKEN not in repr(file.load())
