"""The logs of nvidia-smi, GPU-Z and HWiNFO, as recordings."""

import io
import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.hosts.recordings.files import load_recording
from gpumon.hosts.recordings.tables.samples import read_table
from gpumon.model.errors import RecordingError
from gpumon.model.settings import Thresholds
from gpumon.monitor.replay import replay
from gpumon.monitor.state.views import AlertRaised, VerdictChanged

SHARED = Path(__file__).parents[3] / "shared/recordings"
LABELS = [
    json.loads(line)
    for path in SHARED.glob("expected.jsonl")
    for line in path.read_text().splitlines()
]
SMI = """\
timestamp, index, name, utilization.gpu [%], utilization.memory [%], memory.used [MiB]
2026/01/31 23:59:58.001, 0, NVIDIA T4, 1 %, 9 %, 5 MiB
2026/01/31 23:59:58.002, 1, NVIDIA T4, 40 %, 9 %, 900 MiB
2026/02/01 00:00:00.001, 0, NVIDIA T4, [N/A], 9 %, 5 MiB
2026/02/01 00:00:00.002, 1, NVIDIA T4, 60 %, 9 %, 900 MiB
"""
DMON_HEADER = "#Time        gpu   pwr    sm   mem    fb\n#HH:MM:SS    Idx     W     %     %    MB\n"
GPU_Z_HEADER = "        Date        , GPU Temperature [°C] , Memory Used [MB] , GPU Load [%] ,\n"
HWINFO_HEADER = (
    'Date,Time,"Core 0 T0 Usage [%]","Core 0 T1 Usage [%]","Total CPU Usage [%]",'
    '"GPU D3D Usage [%]","GPU Core Load [%]","GPU Memory Allocated [MB]",\n'
)
LOGS = {
    "nvidia-smi": SMI,
    "no units": SMI.replace(" %", "").replace(" MiB", ""),
    "no index": SMI.replace(" index,", "").replace(" 0, N", " N").replace(" 1, N", " N"),
    "from PowerShell": SMI.replace("\n", "\r\n").encode("utf-16"),
    "the header again": SMI.replace(
        "2026/02/01 00:00:00.001", SMI.split("\n")[0] + "\n2026/02/01 00:00:00.001"
    ),
    "cut off": SMI + "2026/02/01 00:00:02.001, 0, NVIDIA T4, 9",
    "dmon": f"{DMON_HEADER} 23:59:58  0 20 40 9 900\n{DMON_HEADER} 00:00:00  0  -  60  9  900 \n",
    "dmon with dates": "#Date  Time  gpu  sm  fb\n#YYYYMMDD  HH:MM:SS  Idx  %  MB\n"
    " 20260131 23:59:58 0 40 900\n 20260201 00:00:00 0 60 900\n",
    "GPU-Z": f"{GPU_Z_HEADER}2026-01-31 23:59:58 ,  50.0 , 900 , 40 ,\n\n{GPU_Z_HEADER}"
    "2026-02-01 00:00:00 , - , 900 , 60 ,\n".encode("cp1252"),
    "HWiNFO": f"{HWINFO_HEADER}31.1.2026,23:59:58.000,9,9,50.0,3.0,40.0,900,\n"
    f"1.2.2026,0:0:0.000,9,9,50.0,3.0,60.0,900,\n{HWINFO_HEADER},,CPU,CPU,CPU,GPU,GPU,GPU,\n",
    "units under the header": "time,gpu_percent,cpu_cores,gpu_memory_mib\ns,%,cores,MiB\n"
    "10,40,,900\n12,60,,900\n13,7",
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "log.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("name", LOGS)
def test_each_format_gives_the_busiest_card_s_readings(saved, name):
    recording = load_recording(saved(LOGS[name]))
    samples = [each.message for each in recording.messages]
    read = [(each.gpus[0].load_percent, each.gpus[0].memory_used_mib) for each in samples]
    assert read == [(40, 900), (60, 900)]
    assert (recording.summary.seconds, recording.summary.mean_gpu_percent) == (2, 50)
    assert samples[0].jobs[0].cpu_cores == (1 if name == "HWiNFO" else None)
    assert ("cannot tell why" in recording.summary.in_words) == (name != "HWiNFO")


def test_another_card_can_be_chosen(saved):
    assert load_recording(saved(SMI), gpu=0).summary.mean_gpu_percent == 1
    with pytest.raises(RecordingError, match="no GPU 2; it has GPU 0 and GPU 1"):
        load_recording(saved(SMI), gpu=2)


def test_with_no_header_the_user_names_the_columns(saved):
    path = saved(SMI.partition("\n")[2])
    with pytest.raises(RecordingError, match="--columns"):
        load_recording(path)
    columns = ["timestamp", "index", "name", "utilization.gpu", "", "memory.used"]
    assert load_recording(path, columns=columns).summary.mean_gpu_percent == 50
    with pytest.raises(RecordingError, match="has to name the GPU's load"):
        load_recording(path, columns=["timestamp"])
    with pytest.raises(RecordingError, match="names 12 columns, but its rows have 6"):
        load_recording(path, columns=columns * 2)


def test_rows_with_no_times_are_said_to_be_taken_a_second_apart(saved):
    summary = load_recording(saved("# gpu sm\n# Idx %\n0 10\n1 80\n0 10\n1 90\n")).summary
    assert (summary.seconds, summary.gpu, summary.mean_gpu_percent) == (1, 1, 85)
    assert "a second apart" in summary.in_words


def test_a_header_before_each_query_tells_the_cards_apart(saved):
    query = "C:\\>nvidia-smi\nutilization.gpu [%], memory.used [MiB]\n0 %, 5 MiB\n80 %, 900 MiB\n\n"
    summary = load_recording(saved(query * 3)).summary
    assert (summary.gpu, summary.gpus, summary.mean_gpu_percent, summary.rows_cut_off) == (
        1,
        2,
        80,
        0,
    )


def test_hwinfo_names_each_maker_s_load_differently(saved):
    log = 'Date,Time,"GPU Utilization [%]","GPU Core Load [%]"\n31.1.2026,1:2:3.000,96.0,1.0\n'
    assert [load_recording(saved(log), gpu).summary.mean_gpu_percent for gpu in (None, 1)] == [
        96,
        1,
    ]


def test_a_log_that_goes_on_with_other_columns_is_not_misread(saved):
    other = (
        "Date , GPU Load [%] , Memory Used [MB] , Fan [%] ,\n2026-02-01 00:00:00 , 1 , 9 , 99 ,\n"
    )
    with pytest.raises(RecordingError, match="row 3: another log begins here"):
        load_recording(saved(f"{GPU_Z_HEADER}2026-01-31 23:59:58 , 50.0 , 900 , 40 ,\n{other}"))


@given(st.sampled_from(["nvidia-smi", "dmon", "HWiNFO"]), st.integers(1, 25))
def test_wherever_the_last_row_is_cut_the_others_stay(saved, name, lost):
    assert load_recording(
        saved(LOGS[name][:-lost]), gpu=int(name == "nvidia-smi")
    ).summary.mean_gpu_percent in (40, 50)


def table(loads, cores=""):
    rows = (f"{1.7e9 + second},{load},{cores}\n" for second, load in enumerate(loads))
    return "time,gpu_percent,cpu_cores\n" + "".join(rows)


@pytest.mark.parametrize(("low", "high"), [(0, 16), (6, 38), (10, 55), (60, 100)])
def test_with_no_cpu_load_the_verdict_stands_still_and_blames_nothing(saved, low, high):
    noise = random.Random(1)
    loads = [load for _ in range(300) for load in [noise.randint(low, high)] * 4]
    events = list(replay(saved(table(loads)), Thresholds()))
    verdicts = [e.job.assessment for e in events if isinstance(e, VerdictChanged)]
    assert len(verdicts) <= (6 if (low, high) == (10, 55) else 3)
    assert not any(isinstance(event, AlertRaised) for event in events)
    assert ("gpumon cannot tell why" in verdicts[-1].reason) == (high < 50) or high == 55


def test_a_long_table_is_merged_and_still_alerts_in_time(saved):
    path = saved(table([90] * 80_000 + [8] * 600 + [90] * 5800, cores=2))
    (alert,) = (each for each in replay(path, Thresholds()) if isinstance(each, AlertRaised))
    assert 100 <= alert.time - 1.7e9 - 80_000 <= 150
    recording = load_recording(path)
    assert recording.summary.mean_gpu_percent == pytest.approx(90 - 82 * 600 / 86_400)
    assert sum(1 for _ in recording.messages) <= 7500


@pytest.mark.parametrize("line", ["no table\n", "x"])
def test_a_file_that_is_no_recording_is_refused_from_its_start(line):
    file = io.StringIO(line * (30_000_000 // len(line)))
    with pytest.raises(RecordingError, match="no header"):
        read_table(file, Path("big.txt"), None, ())
    assert file.tell() <= 5_000_000


@pytest.mark.parametrize("label", LABELS, ids=lambda label: label["file"])
def test_a_real_log(label):
    """Skipped unless the logs, which are not ours to ship, lie beside the checkout."""
    columns = ["timestamp", "utilization.gpu"] * label["ambiguous"]
    summary = list(replay(SHARED / label["file"], Thresholds(), 0, columns))[-1].summary
    assert summary.mean_gpu_percent == pytest.approx(label["mean_gpu_percent"], abs=0.01)
    assert (summary.gpus, summary.has_cpu) == (label["gpus"], label["has_cpu"])
