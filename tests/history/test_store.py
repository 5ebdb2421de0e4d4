import contextlib
import itertools
import sqlite3
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.history import retention
from gpumon.history.writer import HistoryWriter
from gpumon.model.errors import UserError
from gpumon.model.results.endings import Outcome
from gpumon.model.results.runs import Entry, Reading, StoredEnding
from gpumon.model.results.series import GPU_PERCENT, PEAKS, RAM_MIB
from gpumon.model.settings import Settings
from gpumon.monitor.history import actions, exports
from gpumon.monitor.history.sink import history_path
from gpumon.monitor.history.sweeps import listed_rows
from tests.rig.runs import START, let_time_pass, run_update, store, thin

DAY = 86400


@pytest.fixture
def writer():
    made = []

    def make(now):
        complaints = []
        made.append(
            HistoryWriter(history_path(), lambda: (99, 99), complaints.append, lambda: now[0])
        )
        return made[-1], complaints

    yield make
    for each in made:
        each.close()


def test_a_run_s_summary():
    store(run_update(seconds=3600, gpu=25, rate=3.5))
    (run,) = actions.find_runs()
    assert (run.duration_s, run.alert, run.environment["Card"]) == (3600, "underfed", "RTX 3070")
    assert (run.worked_share, run.idle_gpu_hours, run.energy_wh) == pytest.approx((0.25, 0.75, 90))
    assert (run.peak_gpu_memory_mib, run.peak_ram_mib, run.steps_per_second) == (7000, 2000, 3.5)
    (band,) = actions.open_run(run.id).bands
    assert (band.start, band.end) == (START + 10, START + 3599)


def test_missing_readings_stay_missing():
    store(replace(run_update(), readings=[Reading(START + n, 1, None, 1.0) for n in range(9)]))
    figures = exports.figures(actions.find_runs()[0])
    assert [name for name, figure in figures.items() if figure.text] == ["Duration"]


def test_a_restart_continues_the_run_with_a_gap_and_a_reused_pid_does_not():
    store(run_update(0, 100))
    later = run_update(200, 100)
    store(replace(later, job=later.job._replace(started=START + 1)))
    store(replace(later, job=later.job._replace(started=START + 150)))
    stretches = [actions.open_run(run).stretches() for run in (1, 2)]
    assert [list(map(len, each)) for each in stretches] == [[100, 100], [100]]


def test_of_two_writers_one_records_and_the_other_takes_over_with_nothing_lost(writer):
    now = [START]
    writers = [writer(now)[0], writer(now)[0]]
    for first in range(0, 90, 3):
        now[0] = START + first + 3
        for writer in writers[first >= 45 :]:  # The first is killed half-way.
            writer.add(
                replace(
                    run_update(first, 3), entries=run_update(-120).entries if first == 0 else []
                )
            )
            writer.write()
    (run,) = actions.find_runs()
    whole = actions.open_run(run.id)
    assert [each.time - START for each in whole.readings] == list(range(90))
    assert (run.gpu_seconds, [entry.kind for entry in whole.entries]) == (90, ["verdict", "alert"])


def test_a_writer_that_is_killed_just_after_another_has_still_written_its_samples(writer):
    now = [START]
    for first in (0, 3, 6):  # Neither lives until the lease of the one before has run out.
        now[0] = START + first + 3
        killed, _ = writer(now)
        killed.add(run_update(first, 3))
        killed.write()
    assert [each.time - START for each in actions.open_run(1).readings] == list(range(9))
    assert actions.find_runs()[0].gpu_seconds == 9


def test_an_ending_waits_for_no_lease_and_is_stored_once(writer):
    both = [writer([START + 9])[0] for _ in range(2)]
    both[0].add(replace(run_update(0, 3), entries=[]))
    both[0].write()
    for each in reversed(both):
        ending = Entry(START + 5, "ending", "finished", "It finished")
        each.add(replace(run_update(3, 3), entries=[ending], ended=True))
        each.write()
        whole = actions.open_run(1)
        assert (whole.run.ended, whole.entries) == (True, [ending])


def test_a_long_run_opens_merged_with_its_peaks_and_gaps_and_any_part_of_it_whole(tmp_path):
    early, late = run_update(0, 15_000), run_update(20_000, 15_000)
    late.readings[777] = Reading(START + 20_777, 1, 100)
    store(early, late)
    whole = actions.open_run(1)
    assert len(whole.readings) <= actions.MOST_READINGS
    assert [sum(each.seconds for each in part) for part in whole.stretches()] == [15_000] * 2
    assert max(each.of(PEAKS[GPU_PERCENT]) for each in whole.readings) == 100
    part = actions.open_run(1, (20_776, 20_778)).readings
    assert [each.of(GPU_PERCENT) for each in part] == [8, 100, 7]
    exports.export(whole, tmp_path / "run.csv", None)
    assert len((tmp_path / "run.csv").read_bytes().splitlines()) == 30_001


@given(st.lists(st.tuples(st.integers(0, 100), st.integers(0, 9000)), min_size=1, max_size=200))
def test_thinning_keeps_peaks_length_and_totals(values):
    readings = [
        Reading(START + n, 1, gpu, gpu / 8, mib, mib) for n, (gpu, mib) in enumerate(values)
    ]
    store(replace(run_update(), readings=readings))
    (before,) = actions.find_runs()
    for days in (8, 16):
        thin(START + days * DAY)
    after = actions.open_run(before.id)
    actions.delete_runs([before.id])
    assert after.run == before
    assert len(after.readings) <= len(values) / retention.THINNED_TO_S + 2
    assert sum(each.seconds for each in after.readings) == len(values)
    assert max(each.of(PEAKS[GPU_PERCENT]) for each in after.readings) == max(
        gpu for gpu, _ in values
    )
    assert max(each.of(RAM_MIB) for each in after.readings) == max(mib for _, mib in values)
    assert len(after.stretches()) == 1


def test_by_default_no_run_is_deleted_or_thinned():
    store(run_update())
    let_time_pass(START + 5000 * DAY, (Settings().history_days, Settings().history_mb))
    assert len(actions.open_run(1).readings) == 300


def test_an_age_limit_removes_the_oldest_but_none_with_a_name_or_a_note():
    runs = [run_update(day * DAY, pid=day) for day in range(5)]
    store(*runs)
    actions.set_label(runs[0].job, "Paper baseline", "")
    actions.set_label(runs[1].job, "", "keep")
    store(now=START + 6 * DAY)
    store(now=START + 9 * DAY, limits=(3, 1000))
    assert [run.job.pid for run in actions.find_runs()] == [4, 3, 1, 0]


def test_the_size_limit_thins_the_oldest_first_and_deletes_none():
    def samples():
        with contextlib.closing(sqlite3.connect(history_path())) as connection:
            query = "SELECT count(*), sum(seconds) FROM samples GROUP BY run"
            counts, seconds = zip(*connection.execute(query), strict=True)
        assert set(seconds) == {20_000}
        return list(counts)

    runs = [run_update(day * DAY, 20_000, pid=day) for day in range(4)]
    store(*runs)
    actions.set_label(runs[1].job, "", "keep")
    megabytes = history_path().stat().st_size / 1e6
    store(now=START + 7 * DAY, limits=(0, megabytes * 0.9))
    assert [count == 20_000 for count in samples()] == [False, True, True, True]
    (complaint,) = thin(START + 7 * DAY)
    assert ("deletes no run" in complaint, samples()[1]) == (True, 20_000)
    assert sorted(samples())[-2] <= retention.FEWEST_SAMPLES + 1
    assert history_path().stat().st_size / 1e6 < megabytes / 3
    assert all(7 <= load <= 9 for row in listed_rows("py", 9) for load in row.loads)


def test_what_waited_out_a_full_disk_is_written_at_quit(writer, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    quitting, complaints = writer([START])
    ending = StoredEnding(Outcome.CRASHED, START + 300, "It crashed", "The disk was full.")
    with monkeypatch.context() as full:
        full.setattr("gpumon.history.updates.write", refuse)
        quitting.add(run_update(ended=True, ending=ending))
        quitting.write()
    quitting.close()
    whole = actions.open_run(1)
    assert (len(whole.readings), whole.run.ending, len(complaints)) == (300, ending, 1)


def test_a_lowered_limit_waits_so_that_a_slip_can_be_put_right():
    store(run_update())
    store(now=START + 3 * DAY)
    now, days = [START + 5 * DAY], [30]
    with contextlib.closing(
        HistoryWriter(history_path(), lambda: (days[0], 99), pytest.fail, lambda: now[0])
    ) as writer:
        days[0], kept = 1, []
        for _minute in range(12):
            writer.write()
            kept.append(len(actions.find_runs()))
            now[0] += 60
    assert kept == [1] * 10 + [0] * 2


def test_a_thinned_run_has_a_reading_near_every_moment():
    store(run_update(-START % 30 + 27, 600))
    thin(START + 9 * DAY)
    means, _ = actions.timelines_of(actions.open_run(1))
    assert max(b - a for a, b in itertools.pairwise(means.times)) == 30 <= 2 * means.reach_s


def test_search_takes_words_as_they_are():
    store(
        run_update(name="100%_done.py", pid=1),
        run_update(name="resnet'.py", pid=2, gpu=90, host="lab"),
        replace(run_update(name="caf\ufffd.py", pid=3, gpu=90), environment={}),
    )
    for words, pids in (
        ("%", [1]),
        ("LAB net'", [2]),
        ("underfed", [1]),
        ("kept waiting", [1]),
        ("2.22", [2, 1]),
        ("r_s", []),
        ("caf\udce9", [3]),
    ):
        assert [run.job.pid for run in actions.find_runs(words)] == pids


@pytest.mark.parametrize("damage", ["garbage", "foreign"])
def test_a_file_that_is_no_history_is_set_aside_whole(writer, damage):
    store(run_update(seconds=9000))
    path = history_path()
    if damage == "foreign":
        path.unlink()
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.execute("CREATE TABLE recipes (name)")
    else:
        path.write_bytes(b"oops" * 999)
    damaged, (writer, complaints) = path.read_bytes(), writer([START])
    writer.add(run_update(pid=7))
    writer.write()
    writer.write()
    assert (len(complaints), "history.damaged-1.sqlite" in complaints[0]) == (1, True)
    assert path.with_name("history.damaged-1.sqlite").read_bytes() == damaged
    assert [run.job.pid for run in actions.find_runs()] == [7]


def test_a_newer_release_s_database_is_left_untouched(writer):
    store(run_update())
    with contextlib.closing(sqlite3.connect(history_path())) as connection:
        connection.execute("PRAGMA user_version = 99")
    before, (writer, complaints) = history_path().read_bytes(), writer([START])
    writer.add(run_update(pid=7))
    writer.write()
    with pytest.raises(UserError, match="newer gpumon"):
        actions.find_runs()
    assert "newer gpumon" in complaints[0]
    assert [file.read_bytes() for file in history_path().parent.glob("history*")] == [before]


def test_version_1_s_columns_still_come_first():
    store(run_update())
    with contextlib.closing(sqlite3.connect(history_path())) as connection:
        first = connection.execute("SELECT * FROM samples").fetchone()
    assert first[:11] == (1, START, 1, 700, 240, 7000, 2000, 0, 90, None, None)


def test_a_missing_history_reads_as_empty_and_stays_missing():
    job = run_update().job
    assert (actions.find_runs("py"), listed_rows("", 9)) == ([], [])
    assert actions.earlier_runs_and_titles([job]) == [(None, "")]
    with pytest.raises(UserError, match="not in the history"):
        actions.set_label(job, "Baseline", "")
    assert not history_path().exists()
