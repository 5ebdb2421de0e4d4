"""A real Prometheus, with the shipped rules, scraping a real job."""

import contextlib
import json
import socket
import subprocess
import urllib.parse
import urllib.request

import psutil
import pytest

from gpumon.analysis.live import reads
from gpumon.cli.metrics import PrometheusSink
from gpumon.resource_files import resource
from tests.rig.doctor import run_gpumon
from tests.rig.miniature import write
from tests.rig.remote import free_port, server_program
from tests.rig.simulation import Simulation
from tests.rig.waiting import wait_for


def fetch(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/{path}") as answer:
        return answer.read()


def test_the_alert_fires_and_the_job_s_series_end_with_it(driver, processes, tmp_path):
    ours, theirs = free_port(), free_port()
    watch = processes.watch(None, "--prometheus", ours)
    job = processes.job("train_keras.py")
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(resource("prometheus-alerts.yml"))],
        "scrape_configs": [
            {"job_name": "g", "static_configs": [{"targets": [f"127.0.0.1:{ours}"]}]}
        ],
    }
    flags = [
        f"--config.file={write(tmp_path / 'prometheus.yml', json.dumps(config))}",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address=127.0.0.1:{theirs}",
    ]
    processes.start([server_program("prometheus"), *flags], stderr=subprocess.DEVNULL)

    def query(expression):
        with contextlib.suppress(OSError):  # It is still starting.
            answer = fetch(theirs, f"api/v1/query?query={urllib.parse.quote(expression)}")
            return json.loads(answer)["data"]["result"]

    of_the_job = f'pid="{job.pid}"'
    (alert,) = wait_for(lambda: query(f'ALERTS{{alertstate="firing",{of_the_job}}}'), "the alert")
    assert (alert["metric"]["alertname"], alert["metric"]["name"]) == (
        "TrainingOnTheCpu",
        "train_keras.py",
    )
    assert query("gpumon_gpu_memory_total_bytes")[0]["value"][1] == str(8 << 30)
    subprocess.run(
        [server_program("promtool"), "check", "metrics"], input=fetch(ours, "metrics"), check=True
    )
    listening = [
        c for c in psutil.Process(watch.process.pid).net_connections() if c.status == "LISTEN"
    ]
    assert [connection.laddr.ip for connection in listening] == ["127.0.0.1"]
    counted = 'gpumon_alerts_total{verdict="cpu-only"} >= 1'
    assert query(counted), "gpumon's own alert comes first"
    processes.end(job)
    wait_for(lambda: query(f"{{{of_the_job}}}") == [], "its series to end")
    assert query(counted)
    wait_for(lambda: query('gpumon_ending_time_seconds{outcome="killed"}'), "its ending")


def test_every_rule_fires_on_its_own_series(tmp_path):
    job = 'instance="i",name="a.py",pid="1"'
    verdicts = ("cpu-only", "underfed", "stalled", "compiling", "idle")
    series = {f'gpumon_job_verdict{{{job},verdict="{verdict}"}}': 1 for verdict in verdicts}
    series[f"gpumon_job_gpu_memory_bytes{{{job}}}"] = 7 * 10**9
    series['gpumon_driver_state{state="failing"}'] = series[
        'gpumon_gpu_throttled{reason="heat"}'
    ] = 1
    series['gpumon_ending_time_seconds{outcome="crashed",was_training="true"}'] = 3800
    series[f"gpumon_job_full_in_seconds{{{job}}}"] = 600
    firing = 'count(count by (alertname) (ALERTS{alertstate="firing"}))'
    rules = resource("prometheus-alerts.yml")
    expected = [{"labels": "{}", "value": rules.read_text().count("- alert:")}]
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{v}+0x70"} for name, v in series.items()],
        "promql_expr_test": [{"expr": firing, "eval_time": "65m", "exp_samples": expected}],
    }
    path = write(tmp_path / "test.yml", json.dumps({"rule_files": [str(rules)], "tests": [test]}))
    subprocess.run([server_program("promtool"), "test", "rules", path], check=True)


@pytest.mark.parametrize(("degrees", "fires"), [(56, False), (87, True)])
def test_the_rule_for_heat_needs_a_warm_card(tmp_path, degrees, fires):
    series = {
        'gpumon_gpu_throttled{gpu="0",reason="heat"}': 1,
        'gpumon_gpu_temperature_celsius{gpu="0"}': degrees,
    }
    firing, expected = 'count(ALERTS{alertstate="firing"})', [{"labels": "{}", "value": 1}] * fires
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{v}+0x20"} for name, v in series.items()],
        "promql_expr_test": [{"expr": firing, "eval_time": "15m", "exp_samples": expected}],
    }
    config = {"rule_files": [str(resource("prometheus-alerts.yml"))], "tests": [test]}
    path = write(tmp_path / "test.yml", json.dumps(config))
    subprocess.run([server_program("promtool"), "test", "rules", path], check=True)


def test_no_rule_fires_while_gpumon_s_own_alert_may_still_wait_for_its_cause(tmp_path):
    waits = {
        "cpu-only": reads.ALERT_WAITS_FOR_SET_UP_S,
        "underfed": reads.ALERT_WAITS_FOR_PROFILE_S,
    }
    firing = 'ALERTS{alertstate="firing"}'
    tests = [
        {
            "interval": "1s",
            "input_series": [{"series": f'gpumon_job_verdict{{verdict="{v}"}}', "values": "1x30"}],
            "promql_expr_test": [{"expr": firing, "eval_time": f"{s:.0f}s", "exp_samples": []}],
        }
        for v, s in waits.items()
    ]
    rules = [str(resource("prometheus-alerts.yml"))]
    config = {"rule_files": rules, "evaluation_interval": "1s", "tests": tests}
    path = write(tmp_path / "test.yml", json.dumps(config))
    subprocess.run([server_program("promtool"), "test", "rules", path], check=True)


def test_readings_that_have_gone_stale_are_not_served():
    run, port, now = Simulation(), free_port(), [0]
    with contextlib.closing(run.monitor):
        run.monitor.add_sink(PrometheusSink(run.monitor, str(port), lambda: now[0]))
        run.run(5, gpu=90)
        fresh, now[0] = fetch(port, "metrics"), 11
        stale = fetch(port, "metrics")
    names = (b"gpumon_job_verdict{", b"gpumon_gpu_memory_total_bytes{", b"gpumon_alerts_total{")
    assert [name in fresh for name in names] == [True, True, True]
    assert [name in stale for name in names] == [False, False, True]


@pytest.mark.parametrize("address", ["", "http", "99999", "a:b:1", "taken"])
def test_a_bad_address_gets_one_line(address):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        given = taken.getsockname()[1] if address == "taken" else address
        ran = run_gpumon("watch", "--duration", 0, "--prometheus", given)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
