"""Each cause of "Why?" has one record and one text, and is found without being listed."""

import subprocess
import sys

import pytest

from gpumon.analysis.why import causes
from gpumon.analysis.why.cause import Cause
from gpumon.analysis.why.causes import all_causes, cause_named
from gpumon.monitor.knowledge import table

MADE_UP = """
from gpumon.analysis.why.cause import Cause

MADE_UP = Cause(id="made-up", headline="{job} daydreams", rule=None, is_lasting=True)
"""


def test_each_record_has_one_text_and_each_text_one_record():
    assert sorted(cause.id for cause in all_causes()) == sorted(table("findings/time"))


def test_a_record_needs_a_headline_that_can_be_filled_in():
    with pytest.raises(TypeError, match="headline"):
        Cause(id="made-up", rule=None)
    with pytest.raises(ValueError, match="made-up has no headline"):
        Cause(id="made-up", headline=" ", rule=None)
    with pytest.raises(KeyError, match="script"):
        Cause(id="made-up", headline="{script} daydreams", rule=None)


def test_a_cause_in_a_new_module_is_found_by_itself(tmp_path, monkeypatch, request):
    assert cause_named("made-up") is None
    (tmp_path / "made_up.py").write_text(MADE_UP)
    monkeypatch.setattr(causes, "__path__", [*causes.__path__, str(tmp_path)])
    all_causes.cache_clear()
    request.addfinalizer(all_causes.cache_clear)
    assert cause_named("made-up").is_lasting


@pytest.mark.parametrize("name", ["retracing", "worker-startup", "checkpointing", "warming-up"])
def test_what_may_be_a_warm_up_is_not_lasting(name):
    assert not cause_named(name).is_lasting


def test_the_tray_starts_without_the_causes():
    code = "import sys, gpumon.ui.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "gpumon.ui.app" in loaded
    assert [name for name in loaded if name.startswith(f"{causes.__name__}.")] == []
