"""No secret in an error, an argument or a line of code reaches a message, report or recording."""

import json
import lzma
import os
import string
import sys
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.agent.stacks.sources import SourceFile
from gpumon.analysis.endings.last_seen import LastSeen
from gpumon.analysis.endings.outcomes import ending_of, ending_of_cell
from gpumon.analysis.selftest.report import quick_report
from gpumon.cli.events import as_json
from gpumon.hosts.kinds import LOCAL
from gpumon.model.readings.exits import CellEnd, ExitReport, Note, ProcessExit, Status
from gpumon.model.results.recordings import Recorded
from gpumon.model.safe.arguments import arguments_to_keep, arguments_to_share
from gpumon.model.safe.code import bare_code, bare_line
from gpumon.model.safe.words import free_text, plain_words
from gpumon.model.selftest.changes import Output
from gpumon.model.selftest.environments import Target
from gpumon.model.settings import Settings, Thresholds
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import Inspect, Reply
from gpumon.monitor.alerts.messages import message_for
from gpumon.monitor.diagnose.cpu_only import cause_in_log
from gpumon.monitor.history import actions, exports
from gpumon.monitor.history.sink import HistorySink
from gpumon.monitor.knowledge import knowledge
from gpumon.monitor.log_reader import LOG_READER
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.replay import replay
from gpumon.monitor.sharing.recording import draft_recording
from gpumon.monitor.state.views import AlertRaised, Sampled
from tests.rig.doctor import run_gpumon
from tests.rig.driver import CARD
from tests.rig.miniature import write
from tests.rig.processes import tell
from tests.rig.simulation import JOB, PID, Simulation, make_sample
from tests.rig.suite_recordings import KEPT
from tests.rig.waiting import wait_for

SHARED = Path(__file__).parents[3] / "shared"
SECRET = "swordfish"  # Nothing in its shape gives it away.
ERRORS = [
    "subprocess.CalledProcessError: Command '['tool', '--password', '§']' returned non-zero exit "
    "status 1.",
    "requests.exceptions.HTTPError: 403 Client Error: Forbidden for url: https://a.org/x?sig=§",
    "OSError: cannot post to hooks.slack.com/services/T01/B01/§",
    "psycopg2.OperationalError: postgres://me:p@§/x@db.a.org/y refused",
    "RuntimeError: sent Authorization: Basic §",
    "ValueError: could not convert string to float: §",
    "AssertionError: row 17, Jane §, born 1961, positive",
    "KeyError: '§'",
    "LoginFailed: §",
    "Exception:\n§",
    "RuntimeError: § CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; § total capacity)",
    "OSError: [Errno 28] No space left on device: '/data/§'",
    "train.py: error: unrecognized arguments: §",
]
ARGUMENTS = [
    "-p §",
    "-p§",
    "§",
    "--lr 1 §",
    "--model resnet50 §",
    "--mystery §",
    "--mystery=§",
    "--model-key §",
    "db.pass=§",
    '--config {"a":"§"}',
    "--data https://a.org/x?k=§",
    "--data s3://§/x",
    "--data ftp://me:§/@a.org",
    "--data me:§@a.org",
    "--pin 48213",
    "--password --§",
    "--use-auth-token --odd §",
    "--mystery 48213",
]
CODE = [
    'connect("db", "me", "§")',
    "connect()  # §",
    "x = rb'''§''' + 'a\\'§'",
    'get(f"https://a.org/{path}?k=§")',
    'get(f"{sign("§")} {{§}}")',
    'query = """select §',
    "unlock(48213)",
    "!login §",
    "%env KEY=§",
    "my password is §",
    "Server={cfg[0]};Code=§;",
    "PWD=§;host='{cfg[0]}'",
    "pw = 'abc'§'",
]


def traceback_of(error, source):
    frame = f'  File "/project/train.py", line 9, in main\n    {source}\n'
    log = f"patient 17,§,48213\nTraceback (most recent call last):\n{frame}{error}\n"
    return log.replace("§", SECRET)


def all_that_is_shared(log, arguments=()):
    """The message, the report and the recording of a job that ends with this in its log."""
    run = Simulation(replace(JOB, arguments=arguments))
    run.monitor.add_sink(HistorySink(Settings, pytest.fail))
    main = ProcessExit(PID, Status(1), Note(log.partition("\n")[2], reached_exit=True))
    run.exit_report = ExitReport(main, log_end=log)
    run.run(30, gpu=90).run(3, job=None)
    recording = draft_recording(LOCAL, run.recording(), Settings())
    run.monitor.close()
    (alert,) = (event for event in run.events if isinstance(event, AlertRaised))
    report = exports.draft_report(actions.open_run(1))
    return " ".join(message_for(alert, "")[:2]), report.content.decode(), recording.content.decode()


def leaks(texts):
    return [text for text in texts if SECRET in text or "48213" in text]


@pytest.mark.parametrize("error", ERRORS)
def test_from_an_error(error):
    shared = all_that_is_shared(traceback_of(error, "main()"))
    assert leaks(shared) == []
    assert all("line 9" in text or '"line":9' in text for text in shared)


@pytest.mark.parametrize("source", CODE)
def test_from_the_blamed_line(source):
    assert leaks(all_that_is_shared(traceback_of("KeyError: 1", source))) == []


@pytest.mark.parametrize("line", ARGUMENTS)
def test_from_arguments(line):
    arguments = arguments_to_keep(line.replace("§", SECRET).split())
    assert leaks(all_that_is_shared(traceback_of("KeyError: 1", "main()"), arguments)) == []


def test_from_a_line_that_cannot_be_parsed_or_only_looks_like_a_frame():
    assert leaks(all_that_is_shared(traceback_of("SyntaxError: invalid syntax", "A=§!"))) == []
    report = ExitReport(ProcessExit(PID, Status(1)), log_end=f"{SECRET} at 10:30 in x\nKeyError: 1")
    assert leaks([repr(as_recorded(report))]) == []


def test_from_the_middle_of_a_string_of_many_lines():
    code = f'for x in y:\n    run("""\n{SECRET}\n    """, f"{{x}}", \'a\\\n{SECRET}\')\n    step()'
    file = SourceFile(code.split("\n"))
    lines = [bare_line(line).text for line in (*file.loop_around(2), *file.neighbours(3))]
    assert (leaks(lines), lines[5]) == ([], "step()")


def test_what_a_helper_needs_stays():
    error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
    arguments = ("--lr", "3e-4", "-b", "1024", "--model=resnet50", "--data-dir", "../cifar10")
    shared = all_that_is_shared(traceback_of(error, 'y = net(x.to("cuda:0")) * 0.5'), arguments)
    assert all(error in text for text in shared)
    assert "y = net(x.to(&#34;cuda:0&#34;)) * 0.5" in shared[1]
    assert json.dumps(arguments, separators=(",", ":")) in shared[2]


@pytest.mark.parametrize(
    ("line", "bare"),
    [
        ("logits = h@emb.T", None),
        ("x = x.view(2, 3, 16, 224, 224)", None),
        ("k = bytes([112, 97, 115, 0x73, 201, 77])", "k = bytes([...])"),
        ("for i in range(50_000): lr = 1e-3 if i is not None else x[:, 1:]", None),
        ("x = tokenizer(text).to('cuda')  # slow", "x = tokenizer(text).to('cuda')"),
        ('print(f"Now at {loss.item():.4f}", "!")', 'print(f"…{loss.item():.4f}", "…")'),
    ],
)
def test_code_stays_readable(line, bare):
    assert bare_code(line) == (bare or line)


@given(st.text("abf19\"'\\{}#(), =.", max_size=30))
def test_the_rules_see_the_same_code_live_and_in_a_recording(line):
    assert bare_code(bare_code(line)) == bare_code(line)


def test_gpumon_s_own_advice_is_not_garbled():
    entries = knowledge().catalogue.entries.values()
    texts = [text for f in entries for text in (f.title, f.fix.text if f.fix else "")]
    texts.append("pip install torch --index-url https://download.pytorch.org/whl/cu128")
    assert [text for text in texts if plain_words(text) != text] == []


@pytest.mark.parametrize(
    "alphabet", [string.ascii_letters + string.digits + "-_", "0123456789abcdef"]
)
def test_a_new_vendor_s_token_goes_even_from_a_path(alphabet):
    random = Random(1)
    tokens = [f"xyz_{''.join(random.choices(alphabet, k=40))}" for _ in range(300)]
    assert [token for token in tokens if token in free_text(f"/data/{token}/a.py")] == []
    assert [t for t in tokens if arguments_to_share(["--model", t])[1] != "<hidden>"] == []


def as_recorded(answer):
    lines = draft_recording(LOCAL, [make_sample(), Reply(1, answer)], Settings()).content
    return codec.decode(lines.splitlines()[-1].decode(), Recorded).message.answer


def gist(ending):
    where = ending.location and (ending.location.line, ending.location.function)
    return ending.outcome, ending.cause, ending.headline, ending.advice, where


LOGS = [traceback_of(error, "main()") for error in (*ERRORS, "KeyboardInterrupt", "SystemExit: 0")]
REAL_LOGS = sorted(SHARED.glob("[elr]*/*.log"))


@pytest.mark.parametrize(
    "log", LOGS + REAL_LOGS, ids=lambda log: getattr(log, "stem", None) or "own"
)
def test_a_recording_ends_as_the_job_did(log):
    text = log if isinstance(log, str) else log.read_text(errors="replace")[-32_000:]
    seen = LastSeen("train.py", 0, 600, True, False, xids=(31,))
    report = ExitReport(ProcessExit(PID, Status(1)), log_end=text)
    live, replayed = (ending_of(each, seen, LOG_READER) for each in (report, as_recorded(report)))
    assert gist(replayed) == gist(live)

    cell = CellEnd(5, text)
    lines = draft_recording(LOCAL, [make_sample(cell_end=cell)], Settings()).content.decode()
    recorded = codec.decode(lines.splitlines()[-1], Recorded).message.jobs[0].cell_end
    live, replayed = (ending_of_cell(each, seen, LOG_READER) for each in (cell, recorded))
    assert (gist(replayed), leaks([lines])) == (gist(live), [])

    live, replayed = (cause_in_log(each) for each in (Output(text), as_recorded(Output(text))))
    assert (replayed and (replayed.id, replayed.fix)) == (live and (live.id, live.fix))


@pytest.mark.parametrize("packed", sorted(KEPT.glob("*/*.xz"))[::8], ids=lambda path: path.name)
def test_a_real_job_s_recording_gives_the_same_findings_without_its_strings(packed, tmp_path):
    def said(content):
        (path := tmp_path / "run.jsonl").write_bytes(content)
        events = (as_json(e) for e in replay(path, Thresholds()) if not isinstance(e, Sampled))
        keys = ("event", "time", "verdict", "id", "cause", "share", "gain")
        found = [json.loads(line) for line in events if line]
        return [(*map(e.get, keys), (e.get("location") or {}).get("line")) for e in found]

    content = lzma.decompress(packed.read_bytes())
    header, *lines = content.decode().splitlines()
    messages = [codec.decode(line, Recorded).message for line in lines]
    again = draft_recording(LOCAL, messages, Settings()).content.partition(b"\n")[2]
    assert said(f"{header}\n".encode() + again) == said(content)


def test_a_recorded_set_up_gives_the_same_findings(card, miniature):
    miniature.tensorflow(overlooks=["cusolver"]).cuda()
    monitor, answers = Monitor(None), []
    monitor.link("local").ask(Inspect(Target(str(miniature.python))), answers.append)
    (facts,) = wait_for(lambda: (monitor.poll(0.1), answers)[1])
    monitor.close()
    live, replayed = (quick_report(each, knowledge()) for each in (facts, as_recorded(facts)))
    assert [f.id for f in replayed.findings] == [f.id for f in live.findings] != []


@pytest.mark.skipif(sys.platform == "win32", reason="a profile's folders are private there")
def test_what_is_stored_is_private_and_so_becomes_what_was_stored_before(
    processes, driver, inbox, tmp_path
):
    def open_to_others():
        paths = [*tmp_path.glob("xdg_*/gpumon"), *tmp_path.glob("xdg_*/gpumon/**/*"), recording]
        assert {"history.sqlite", "outbox.sqlite"} <= {path.name for path in paths}
        return [path for path in paths if path.stat().st_mode & 0o077], paths

    recording, umask = tmp_path / "run.jsonl", os.umask(0)
    try:
        settings = json.dumps({"notify_urls": [inbox.url]})
        write(tmp_path / "xdg_config_home/gpumon/settings.json", settings)
        job = processes.job("ends.py")
        driver.set(f"{CARD} util=90", f"proc pid={job.pid} mem=500 sm=90")
        watch = processes.watch(None, "--record", recording)
    finally:
        os.umask(umask)
    watch.wait("verdict", pid=job.pid)
    watch.let_pass(6)
    tell(job, "exit", wait=False)
    wait_for(lambda: inbox.messages)
    watch.let_pass(2)
    assert open_to_others()[0] == []
    processes.end(watch.process)
    for path in open_to_others()[1][:-1]:
        path.chmod(0o755)
    run_gpumon("history")
    assert open_to_others()[0] == []
