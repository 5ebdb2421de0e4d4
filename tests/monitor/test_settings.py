import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.model.settings import Settings, Thresholds
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.settings.store import SettingsFile

# As format version 1 writes it. Every later release must read this whole.
VERSION_1 = """{"version": 1, "theme": "dark", "read_stacks": false, "snoozed_until": 5.5,
"thresholds": {"underfed_below_percent": 40, "underfed_after_s": 60, "cpu_only_after_s": 30,
"busy_cores": 1.5}, "silenced_verdicts": ["underfed"], "muted_scripts": ["/\\u00e9/a.py"]}"""
CHANGED = Settings(
    "dark", Thresholds(30, 40, 60, busy_cores=1.5), False, ("underfed",), ("/é/a.py",), 5.5
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "settings.json"


def test_no_file_gives_the_defaults_and_writes_nothing(path):
    assert SettingsFile(path).load() == (Settings(), None)
    assert not path.exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_is_read_whole(path, encoding):
    path.write_text(VERSION_1, encoding=encoding)
    assert SettingsFile(path).load() == (CHANGED, None)


def test_a_save_persists_and_keeps_what_a_newer_release_wrote(path):
    path.write_text('{"version": 7, "hosts": ["lab"], "thresholds": {"new": 1}}')
    Monitor(SettingsFile(path)).change_settings(CHANGED)
    assert SettingsFile(path).load() == (CHANGED, None)
    stored = json.loads(path.read_text())
    assert (stored["version"], stored["hosts"], stored["thresholds"]["new"]) == (7, ["lab"], 1)
    assert [file.name for file in path.parent.iterdir()] == ["settings.json"]


@pytest.mark.parametrize(
    "content",
    [b"", b'{"theme": "da', b"\xff\xfe\x00", b"[]", b"[" * 100_000, b"{'keep_history': False}"],
    ids=lambda content: repr(content[:45]),
)
def test_a_file_that_cannot_be_read_at_all_stays_and_undoes_no_opt_out(path, content):
    path.write_bytes(content)
    monitor = Monitor(SettingsFile(path))
    assert (monitor.settings.keep_history, "line 1" in monitor.problem) == (False, True)
    monitor.change_settings(replace(monitor.settings, welcomed=True))
    assert [file.read_bytes() for file in path.parent.iterdir()] == [content]


BY_HAND = """{
  "keep_history": false,
  "notify_urls": ["ntfy://a#b", "json://c/*d*/"],
  "thresholds": {"busy_cores": 2},
  "theme": "dark"
}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"dark"', '"dark",', "line 5: JSON allows no comma"),
        ('*/"]', '*/",]', "line 3: JSON allows no comma"),
        ("false,", 'false, // or "keep_history": true', "line 2: JSON allows no comments"),
        ('  "theme"', '  /* "read_stacks": false, */ "theme"', "line 5: JSON allows no comments"),
        ("false,", "false", "line 3, column 3"),
        ("false", "False", "line 2, column 19"),
    ],
)
def test_a_slip_of_the_hand_is_named_and_costs_no_choice(path, encoding, old, new, said):
    path.write_text(BY_HAND.replace(old, new), encoding)
    settings, message = SettingsFile(path).load()
    urls, thresholds = ("ntfy://a#b", "json://c/*d*/"), Thresholds(busy_cores=2)
    chosen = Settings("dark", thresholds, notify_urls=urls, keep_history=False)
    assert settings == replace(chosen, history_mb=100_000)
    assert (said in message, "ntfy" in message) == (True, False)


@given(st.integers(0, len(BY_HAND) - 1), st.integers(0, 200), st.text('{}[]",:\\ ', max_size=2))
def test_no_damage_that_breaks_the_json_turns_the_history_back_on(path, at, length, noise):
    damaged = BY_HAND[:at] + noise + BY_HAND[at + length :]
    path.write_text(damaged)
    file = SettingsFile(path)
    settings, _ = file.load()
    assert file.is_valid or "keep_history" not in damaged or not settings.keep_history
    assert path.read_text() == damaged


def follow(monitor):
    for _ in range(2):
        monitor.poll()
    return monitor.settings


def test_a_save_keeps_edits_by_hand_and_the_running_app_follows_them(path):
    monitor = Monitor(SettingsFile(path))
    monitor.change_settings(Settings(muted_scripts=("a", "b")))
    by_hand = {"keep_history": False, "muted_scripts": ["a", "b", "c"], "mine": 1}
    path.write_text(json.dumps(by_hand))
    monitor.change_settings(replace(monitor.settings, theme="dark", muted_scripts=("b", "d")))
    expected = Settings("dark", muted_scripts=("b", "c", "d"), keep_history=False)
    assert (follow(monitor), SettingsFile(path).load()[0]) == (expected, expected)
    assert json.loads(path.read_text())["mine"] == 1


def test_a_file_that_breaks_while_the_app_runs_is_left_alone_until_it_is_corrected(path):
    path.write_text(BY_HAND)
    monitor = Monitor(SettingsFile(path))
    path.write_text(broken := BY_HAND.replace('["ntfy', "[ntfy"))
    assert (len(follow(monitor).notify_urls), "line 3" in monitor.problem) == (2, True)
    monitor.change_settings(replace(monitor.settings, welcomed=True))
    assert path.read_text() == broken
    path.write_text(BY_HAND.replace("false", "true"))
    assert (follow(monitor).keep_history, monitor.settings.welcomed) == (True, True)
    assert monitor.problem is None


@pytest.mark.parametrize("days", ["1,000", "6 months", "30,"])
def test_no_run_is_deleted_by_a_file_with_a_mistake(path, days):
    path.write_text(f'{{"history_days": {days}}}')
    assert SettingsFile(path).load()[0].history_days == 0


def test_an_address_that_is_removed_with_a_slip_is_removed(path):
    path.write_text(BY_HAND)
    monitor = Monitor(SettingsFile(path))
    path.write_text(BY_HAND.replace('"json://c/*d*/"', ""))
    assert follow(monitor).notify_urls == ("ntfy://a#b",)


def test_a_file_that_is_a_link_stays_one(path):
    (own := path.with_name("dotfile")).write_text("{}")
    path.symlink_to(own)
    if not path.is_symlink():
        pytest.skip("this system made no link, as Wine makes none")
    SettingsFile(path).save(Settings("dark"))
    assert json.loads(own.read_text())["theme"] == "dark"


@pytest.mark.parametrize(
    ("stored", "days"),
    [('"version": 1, "history_days": 180', 0), ('"version": 1, "history_days": 90', 90)],
)
def test_version_1_s_180_days_were_no_choice_but_can_be_chosen_now(path, stored, days):
    path.write_text(f"{{{stored}}}")
    monitor = Monitor(SettingsFile(path))
    monitor.change_settings(replace(monitor.settings, theme="dark"))
    assert SettingsFile(path).load() == (Settings("dark", history_days=days), None)
    monitor.change_settings(replace(monitor.settings, history_days=180))
    assert SettingsFile(path).load()[0].history_days == 180


@pytest.mark.parametrize("content", ['"keep_history": "false"', '"keep_histroy": false'])
def test_a_badly_written_opt_out_holds(path, content):
    path.write_text(f"{{{content}}}")
    assert not SettingsFile(path).load()[0].keep_history


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ('"theme": "pink"', 'theme has to be one of system, light, dark, so gpumon is using "sys'),
        ('"theme": []', "theme has to be one of"),
        ('"welcomed": 1', "welcomed has to be true or false"),
        ('"snoozed_until": NaN', "snoozed_until has to be a number,"),
        ('"notify_urls": "ntfy://secret"', "notify_urls has to be a list of texts"),
        ('"thresholds": {"underfed_after_s": -1}', "underfed_after_s has to be a number from 30"),
        ('"thresholds": {"underfed_after_s": true}', "so gpumon is using 120."),
        ('"thresholds": 5', "thresholds has to be an object"),
        ('"read_stack": true', "Did you mean read_stacks?"),
        ('"busy_cores": 2', "Did you mean thresholds.busy_cores?"),
        ('"thresholds": {"zzz": 2}', "“thresholds.zzz” is not a setting"),
    ],
)
def test_a_bad_key_is_refused_alone(path, bad, said):
    path.write_text(f'{{"read_stacks": false, {bad}, "keep_history": false}}')
    settings, message = SettingsFile(path).load()
    assert settings == Settings(read_stacks=False, keep_history=False)
    assert (said in message, "secret" in message, path.exists()) == (True, False, True)


@pytest.mark.parametrize("bad", ['"read_stack": false', '"thresholds": {"read_stacks": false}'])
def test_an_opt_out_that_is_misspelt_or_misplaced_still_holds_and_says_so(path, bad):
    path.write_text(f"{{{bad}}}")
    settings, message = SettingsFile(path).load()
    assert settings == Settings(read_stacks=False)
    assert "Did you mean read_stacks? To be safe, gpumon is using false for it." in message


@pytest.mark.parametrize("content", ['{"history_days": 99999}', '{"history_day": 900}'])
def test_a_bad_history_limit_deletes_no_run(path, content):
    path.write_text(content)
    assert SettingsFile(path).load()[0] == Settings(history_days=0)


def test_a_refused_value_stays_in_the_file_until_that_setting_is_changed(path):
    path.write_text('{"notify_urls": "ntfy://topic", "theme": "pink"}')
    monitor = Monitor(SettingsFile(path))
    monitor.change_settings(Settings("dark"))
    monitor.change_settings(Settings("system"))
    stored = json.loads(path.read_text())
    assert (stored["notify_urls"], stored["theme"]) == ("ntfy://topic", "system")


def test_a_file_that_could_not_be_read_undoes_no_opt_out_and_loses_nothing(path):
    path.mkdir()
    monitor = Monitor(SettingsFile(path))
    assert (monitor.settings.keep_history, "cannot be read" in monitor.problem) == (False, True)
    path.rmdir()
    path.write_text(VERSION_1)
    monitor.change_settings(replace(monitor.settings, welcomed=True))
    assert SettingsFile(path).load()[0] == replace(CHANGED, welcomed=True)


def test_a_failed_save_is_said_and_the_change_still_holds(path):
    path.write_text("in the way")
    monitor = Monitor(SettingsFile(path / "settings.json"))
    monitor.change_settings(CHANGED)
    assert monitor.settings == CHANGED
    assert "could not be saved" in monitor.problem


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from([*vars(Thresholds())]), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from([*vars(Settings())]), ANY_JSON))
def test_whatever_loads_can_be_saved_and_loaded_again(path, stored):
    path.write_text(json.dumps(stored))
    file = SettingsFile(path)
    settings, _ = file.load()
    file.save(settings)
    assert SettingsFile(path).load()[0] == settings
