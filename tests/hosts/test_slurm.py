"""A real Slurm with two nodes, as an ordinary user, through a real sshd."""

import contextlib
import json
import re
import subprocess
import sys
import time
from dataclasses import replace
from itertools import pairwise

import pytest

from gpumon.cli.events import as_json
from gpumon.hosts.kinds import host_named
from gpumon.monitor.history import actions
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.replay import replay
from gpumon.monitor.settings.store import SettingsFile
from gpumon.monitor.state.views import AlertRaised, JobEnded
from tests.rig.driver import CARD
from tests.rig.miniature import write
from tests.rig.processes import GPUMON, JOBS, Watch
from tests.rig.profiles import blamed_line
from tests.rig.slurm import TRAIN
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.slurm
HOST = "slurm:cluster"


class Laptop(Watch):
    """A gpumon that has the cluster as a machine, and keeps its history."""

    def __init__(self):
        self.events, self.alerts = [], []
        self.monitor = Monitor(SettingsFile())
        settings = replace(self.monitor.settings, machines=(HOST,), long_job_minutes=0)
        self.monitor.change_settings(settings)
        self.monitor.watch_everything()
        self.monitor.remove_host(host_named("local"))  # It would see the cluster's processes too.

    def until(self, condition):
        def poll(_):
            events = self.monitor.poll(wait_s=0.1)
            self.events += [json.loads(line) for line in map(as_json, events) if line]
            self.alerts += [each.statement for each in events if isinstance(each, AlertRaised)]

        def story():
            return [each for each in self.events if each["event"] != "sample"]

        return wait_for(condition, story, poll)

    def wait(self, event, after=0, **fields):
        return self.until(lambda: self.find(event, after, **fields))[0]

    def ending(self, job):
        return self.wait("ended", scheduler={"job_id": job})

    def view(self, pid):
        return self.until(lambda: [v for v in self.monitor.jobs if v.job.pid == pid])[0]

    def sample_with(self, pid):
        samples = reversed(self.find("sample"))
        return next(each for each in samples if any(job["pid"] == pid for job in each["jobs"]))


@pytest.fixture
def open_laptop(slurm):
    with contextlib.ExitStack() as stack:

        def opened():
            laptop = Laptop()
            stack.callback(laptop.monitor.close)
            laptop.wait("driver", host=HOST)
            return laptop

        yield opened


def test_a_job_is_followed_from_the_queue_to_its_end(slurm, open_laptop, tmp_path):
    blocker = slurm.submit("sleep 999", "-N2 --gres=gpu:2 --time=5")
    job = slurm.submit(f"{TRAIN} --lr 0.1", "--gres=gpu:1 --time=10 --mem=1500 -c2", "my run.sh")
    laptop = open_laptop()
    laptop.until(
        lambda: [
            each
            for each in laptop.find("verdict", job="my run.sh", pid=None)
            if "(Resources). Slurm expects it to start at" in each["reason"]
        ]
    )

    slurm.run(f"scancel {blocker}")
    laptop.wait("notice", id="job-started", headline="my run.sh has started")

    pid = slurm.pid_in(job)
    slurm.driver.set(f"{CARD} util=20 mem_used=900", f"proc pid={pid} mem=900 sm=20", CARD)
    warning = laptop.wait("condition", id="time-limit-ahead", pid=pid)
    assert "more, and its time limit comes in" in warning["reason"]
    laptop.until(lambda: laptop.view(pid).results.result)
    sample = laptop.sample_with(pid)
    (seen,) = sample["jobs"]
    assert (sample["host"], seen["scheduler"]["job_id"], seen["gpu_percent"]) == (HOST, job, 20)
    assert 400 < seen["scheduler"]["seconds_to_limit"] < 600
    assert (seen["progress"]["epochs"], [gpu["index"] for gpu in sample["gpus"]]) == (100_000, [0])
    assert (sample["machine"]["cpu_count"], sample["machine"]["ram_total_mib"]) == (2, 1500)
    assert laptop.view(pid).job.ram_limit_mib == 1500
    assert [view.job.name for view in laptop.monitor.jobs] == ["in_slurm.py"]

    why = laptop.monitor.ask_why(laptop.view(pid).host, pid, None, lambda _: None)
    laptop.until(lambda: not why.running)
    lines = [each.location.line for each in why.report.hot_lines]
    assert blamed_line(JOBS / "in_slurm.py") in lines

    slurm.tell(job, "crash")
    slurm.wait_until(job, "FAILED")  # The agent has not held it open.
    ended = laptop.ending(job)
    assert (ended["pid"], ended["outcome"], ended["exit_code"]) == (pid, "crashed", 1)
    assert ended["location"]["source"] == 'print({}["accuracy"])'
    assert ended["metrics"]["val_loss"]["best"] == 1 / ended["metrics"]["val_loss"]["best_epoch"]
    assert not laptop.find("driver", state="failing")
    laptop.until(lambda: list(laptop.monitor.links) == [HOST])
    assert len(laptop.find("ended", scheduler={"job_id": job})) == 1

    drafts, view = [], laptop.monitor.ended_jobs[0]
    laptop.monitor.draft_recording(view, drafts.append, pytest.fail)
    laptop.until(lambda: drafts)[0].save(tmp_path / "kept.jsonl")
    replayed = replay(tmp_path / "kept.jsonl", laptop.monitor.settings.thresholds)
    assert [e.ending.outcome for e in replayed if isinstance(e, JobEnded)] == ["crashed"]
    assert not {"node1", "student"} & set(drafts[0].text.split())
    laptop.monitor.close()
    (run,) = (run for run in actions.find_runs() if run.job.pid == pid)
    assert (run.job.host, run.environment["Slurm job"], run.ending.exit_code) == (HOST, job, 1)


def test_each_agent_sees_only_its_own_job_and_an_array_is_one_sweep(slurm, open_laptop):
    slurm.driver.set(CARD, CARD)
    array = slurm.submit(TRAIN, "--array=1-3%2 --gres=gpu:1 --nodelist=node1")
    tasks = [f"{array}_{number}" for number in (1, 2, 3)]
    laptop = open_laptop()
    pids = [slurm.pid_in(task) for task in tasks[:2]]
    laptop.until(lambda: all(laptop.view(pid).progress for pid in pids))
    samples = [laptop.sample_with(pid) for pid in pids]
    assert [[job["pid"] for job in each["jobs"]] for each in samples] == [[pid] for pid in pids]
    assert sorted([gpu["index"] for gpu in each["gpus"]] for each in samples) == [[0], [1]]

    for task, how in zip(tasks, ("finish", "crash", "finish"), strict=True):
        slurm.tell(task, how)
    assert [laptop.ending(task)["outcome"] for task in tasks] == ["finished", "crashed", "finished"]
    laptop.alerts += [each.statement for each in laptop.monitor.tell_what_is_held_back()]
    crash, summary = (each for each in laptop.alerts if each.id in ("job-failed", "sweep-ended"))
    assert crash.reason.startswith("It had task=2.")
    assert summary.headline.endswith("has ended: 2 finished, 1 crashed")
    laptop.monitor.close()
    assert sorted(map(len, actions.sweeps().values())) == [3, 3, 3]


@pytest.mark.parametrize("gpus", ["--gpus=4", "--gpus-per-task=1"])
def test_the_tasks_of_srun_are_one_job_on_each_node_and_one_run(slurm, open_laptop, gpus):
    slurm.driver.set(CARD, CARD)
    job = slurm.submit(f"srun {TRAIN}", f"-N2 --ntasks-per-node=2 {gpus}")
    pids = [slurm.pid_in(job, rank) for rank in range(4)]
    laptop = open_laptop()
    # Both nodes are really this machine, so each agent sees the other's tasks too.
    for node in (f"{HOST}/{job}", f"{HOST}/{job}/2"):
        state = laptop.until(lambda node=node: laptop.monitor.hosts.get(node))
        laptop.until(lambda state=state: state.jobs and len(state.cards) == 2)
        assert sorted(view.reading.pids for view in state.jobs.values()) == sorted(
            [tuple(pids[:2]), tuple(pids[2:])]
        )
    assert [laptop.view(pid).job.is_on_a_further_node for pid in pids[::2]] == [False, True]
    assert slurm.run(f"srun --jobid={job} --overlap -N2 -n2 --gpus=0 echo free") == "free\nfree"
    laptop.monitor.close()
    assert [run.job.pid for run in actions.find_runs()] == pids[:1]


def test_slurm_s_own_endings_are_named(slurm, open_laptop):
    timed, cancelled, requeued = (slurm.submit(TRAIN, "--nodelist=node1") for _ in range(3))
    failed = slurm.submit(TRAIN, "--nodelist=node2 --no-requeue")
    preempted = slurm.submit("sleep 999", "--nodelist=node1")
    laptop = open_laptop()
    for job in (timed, cancelled, requeued, failed):
        laptop.view(slurm.pid_in(job))
    slurm.run(f"scancel {cancelled}; scontrol requeue {requeued}")
    slurm.as_root("scontrol", "update", "nodename=node2", "state=down", "reason=test")
    slurm.run(f"scontrol update job={timed} timelimit=0:01 || true")
    slurm.as_root("scontrol", "update", f"job={timed}", "endtime=now+1")
    ended = laptop.ending(timed)
    slurm.submit("true", "--partition=urgent --nodelist=node1 --exclusive")
    endings = [ended, *map(laptop.ending, (cancelled, requeued, failed, preempted))]
    assert [(each["outcome"], each["cause"]) for each in endings] == [
        ("killed", "time-limit"),
        ("stopped", None),
        ("stopped", None),
        ("killed", "node-failure"),
        ("killed", "preempted"),
    ]
    assert "--time" in ended["advice"]
    assert "back in the queue" in endings[2]["reason"]
    told = [each.cause for each in laptop.alerts if each.id == "job-failed"]
    assert sorted(told) == ["node-failure", "preempted", "time-limit"]


def test_a_script_s_own_failure_is_not_its_python_s(slurm, open_laptop):
    evaluate = write(slurm.home / "eval.py", "1 / 0")
    caught = "import traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc()\nprint('next')"
    write(slurm.home / "caught.py", caught)
    watched = slurm.submit(f"{TRAIN}; cp nothing.pt /nowhere", "", "copy.sh")
    unwatched = slurm.submit(f"{TRAIN}; python3 {evaluate}", "", "both.sh")
    array = slurm.submit("true", "--hold --array=1-3")
    laptop = open_laptop()
    laptop.until(lambda: laptop.view(slurm.pid_in(watched)).results.result)
    write(slurm.folder / "squeue-warns", "squeue: error: Invalid user: 4242")
    laptop.wait("driver", state="failing")
    (slurm.folder / "squeue-warns").unlink()
    laptop.wait("driver", len(laptop.events), state="ok")
    slurm.tell(watched, "finish")
    slurm.run(f"scancel {array}_2")
    assert laptop.ending(f"{array}_2")["outcome"] == "stopped"
    laptop.wait("ended", job="copy.sh", outcome="crashed", exit_code=1)
    assert laptop.ending(watched)["outcome"] == "finished"
    laptop.view(slurm.pid_in(unwatched))
    laptop.monitor.close()

    slurm.tell(unwatched, "finish")
    survivor = slurm.submit("python3 caught.py", "")
    first = slurm.submit("exit 3", "--output=shared.log")
    second = slurm.submit("sleep 2; python3 eval.py", f"--output=shared.log -d afterany:{first}")
    slurm.wait_until(second, "FAILED")
    laptop = open_laptop()
    assert laptop.wait("ended", job="both.sh")["location"]["file"] == str(evaluate)
    assert laptop.ending(unwatched)["outcome"] == "unknown"
    assert "cannot tell if that error was fatal" in laptop.ending(survivor)["reason"]
    assert [bool(laptop.ending(job)["error"]) for job in (first, second)] == [False, True]


def test_on_a_one_machine_cluster_a_job_shows_once_and_keeps_its_age(slurm, processes):
    job = slurm.submit(TRAIN)
    pid, began = slurm.pid_in(job), time.monotonic()
    time.sleep(5)
    pace = "from gpumon.monitor.clusters import queue_reader as q; q.ASK_EVERY_S = 1"
    code = f"{pace}; from gpumon.__main__ import main; main()"
    line = f"exec {sys.executable} -c '{code}' watch --json --host slurm:local"
    watch = Watch(processes.start(slurm.command(line), stdout=subprocess.PIPE))
    watch.wait("verdict", pid=pid)
    lived_s = time.monotonic() - began
    slurm.run(f"scancel {job}")
    reason = watch.wait("ended", pid=pid)["reason"]
    assert int(re.search(r"It ran for (\d+) s", reason)[1]) >= lived_s - 2
    assert {each["host"] for each in watch.events if each.get("pid") == pid} == {"slurm:local"}


@pytest.mark.alone  # Every gpumon on the machine sees the kernel's count of such kills.
@pytest.mark.parametrize("slurm", ["cgroups"], indirect=True)
def test_a_job_over_its_memory_is_out_of_ram(slurm, open_laptop):
    job = slurm.submit(TRAIN, "--mem=700")
    laptop = open_laptop()
    laptop.view(slurm.pid_in(job))
    slurm.tell(job, "leak")
    ended = laptop.ending(job)
    assert (ended["cause"], "--mem" in ended["advice"]) == ("out-of-ram", True)
    assert "limited to 700 MB" in ended["reason"]


def test_jobs_that_ended_behind_a_closed_lid_get_their_endings_once(slurm, open_laptop):
    slurm.as_root("sh", "-c", "echo MinJobAge=2 >>/etc/slurm/slurm.conf; scontrol reconfigure")
    seen = slurm.submit(f"{TRAIN}; echo done", "--nodelist=node1")
    victim = slurm.submit(TRAIN, "--nodelist=node2 --output=%x-%5j.txt")
    unseen = slurm.submit(TRAIN, "--hold --array=7")
    quiet = slurm.submit("true", "--hold")
    first, second = open_laptop(), open_laptop()
    pids = [slurm.pid_in(job) for job in (seen, victim)]
    for laptop in (first, second):
        laptop.until(lambda laptop=laptop: all(laptop.view(pid).progress for pid in pids))
    first.monitor.close()
    slurm.go_offline()
    second.until(lambda: {view.assessment.id for view in second.monitor.jobs} == {"outage"})
    for job in (seen, f"{unseen}_7"):
        slurm.tell(job, "crash")
    slurm.run(f"scontrol release {unseen},{quiet}")
    slurm.submit("true", "--partition=urgent --nodelist=node2 --exclusive")
    wait_for(lambda: not slurm.run("squeue -h -t all"), "Slurm to forget them")
    memory = next(first.monitor.night.plans._file.parent.glob("clusters/*-jobs.json"))
    remembered = memory.read_bytes()
    (slurm.folder / "offline").unlink()

    def check(laptop):
        endings = [laptop.ending(job) for job in (seen, victim, f"{unseen}_7", quiet)]
        assert [(each["pid"], each["outcome"], each["cause"]) for each in endings] == [
            (pids[0], "crashed", "script-error"),
            (pids[1], "killed", "preempted"),
            (None, "crashed", "script-error"),
            (None, "unknown", None),
        ]
        assert "KeyError" in endings[2]["error"]
        laptop.monitor.close()

    check(second)  # This one slept, and the next one was not running at all.
    memory.write_bytes(remembered)
    check(open_laptop())
    assert len(actions.find_runs()) == 3
    last = open_laptop()
    last.until(lambda: len(last.find("sample")) > 2)
    assert not last.find("ended")


def test_where_steps_are_refused_slurm_s_own_knowledge_is_shown(slurm, open_laptop):
    write(
        slurm.folder / "srun-refuses",
        "srun: error: Unable to create step: Access/permission denied",
    )
    job = slurm.submit(TRAIN, "--time=30")
    slurm.wait_until(job, "RUNNING")
    laptop = open_laptop()
    laptop.until(lambda: [e for e in laptop.find("verdict") if "permission denied" in e["reason"]])
    before = len(laptop.events)
    (listed,) = laptop.wait("sample", before)["jobs"]
    assert (listed["pid"], listed["verdict"], listed["gpu_percent"]) == (None, "unknown", None)
    assert listed["scheduler"]["seconds_to_limit"] > 1600
    slurm.tell(job, "crash")
    assert laptop.ending(job)["error"] == "KeyError: 'accuracy'"
    assert [each.id for each in laptop.alerts] == ["job-failed"]


def test_a_second_factor_is_named_and_the_user_s_open_login_is_used(slurm, open_laptop):
    config, server = slurm.folder / "config", slurm.folder / "sshd_config"
    config.write_text(f"ControlPath {slurm.folder}/shared\n{config.read_text()}")
    key_only, job = server.read_text(), slurm.submit(TRAIN)
    both = "KbdInteractiveAuthentication yes\nUsePAM yes\n"
    both += "AuthenticationMethods publickey,keyboard-interactive\n"
    server.write_text(both + key_only)
    laptop = open_laptop()
    reason = laptop.wait("driver", state="failing")["reason"]
    assert "wants a second factor" in reason
    assert "ControlMaster auto" in reason
    asked = laptop.monitor.clusters.of(host_named(HOST)).asked
    laptop.until(lambda: laptop.monitor.clusters.of(host_named(HOST)).asked.time > asked.time + 3)
    assert (slurm.folder / "logins").read_text().count("\n") == 1

    server.write_text(key_only)  # This stands for the code that the user types.
    with subprocess.Popen(["ssh", "-M", "cluster", "echo; cat"], stdin=-1, stdout=-1) as login:
        login.stdout.readline()
        server.write_text(both + key_only)
        laptop.view(slurm.pid_in(job))
        laptop.monitor.close()
    assert (slurm.folder / "logins").read_text().count("\n") == 2


def test_the_commands_are_good_guests_at_their_real_pace(slurm, processes):
    job = slurm.submit(TRAIN)
    pid = slurm.pid_in(job)
    watch = processes.watch(None, "--host", HOST)
    watch.wait("verdict", host=HOST, pid=pid)
    waiting = [
        processes.start([*GPUMON, "wait", name, "--host", HOST, "--json"], stdout=subprocess.PIPE)
        for name in (job, pid)
    ]
    wait_for(lambda: slurm.run(f"squeue -hs -j {job} -o %j").split().count("gpumon") == 3)
    why = subprocess.run([*GPUMON, "why", job, "--host", HOST, "--json"], capture_output=True)
    assert json.loads(why.stdout)["job"] == "in_slurm.py"
    slurm.tell(job, "finish")
    for process in waiting:
        assert (json.loads(process.communicate()[0])["pid"], process.returncode) == (pid, 0)
    watch.wait("ended", host=HOST, pid=pid, outcome="finished")
    asked = [when for when, call in slurm.calls() if call.startswith("squeue --me")]
    assert all(later - earlier > 30 for earlier, later in pairwise(asked))
    others = {call.split()[0] for _, call in slurm.calls()}
    assert others == {"squeue", "srun"}
    wait_for(lambda: not slurm.users_processes(), slurm.users_processes)
