import csv
import io
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.model.results.runs import Entry
from gpumon.monitor.history import actions, exports
from gpumon.reports import pages, spreadsheet
from tests.rig.runs import START, run_update, store


@pytest.fixture
def whole():
    store(run_update())
    return actions.open_run(1)


def named(whole, name):
    return replace(
        whole, run=replace(whole.run, job=whole.run.job._replace(name=name, script=name))
    )


@given(
    st.text()
    | st.sampled_from(["=1+1", "@SUM(A1)", " -2", "1-2", "a;=1", "TRUE", "</svg><script>"])
)
def test_a_name_stays_text_in_the_spreadsheet_and_the_page(whole, name):
    run = named(replace(whole, readings=whole.readings[:3]), name)
    rows = list(
        csv.DictReader(
            io.StringIO(
                b"".join(spreadsheet.as_csv(run.run.job.name, run.readings)).decode("utf-8-sig"),
                newline="",
            )
        )
    )
    assert len(rows) == 3
    assert not rows[0]["job"].lstrip().startswith((*"=+-@1", "TRUE"))
    assert ";" not in rows[0]["job"]
    ElementTree.fromstring(pages.graphs_as_svg(run, ()))
    assert "<script" not in pages.report_as_html([(run, True)], ())


def test_the_page_is_self_contained_and_redacted(tmp_path):
    finding = Entry(START, "finding", "python-input", "Slow", "at a.py line 3: load('hunter2')")
    store(replace(run_update(name="on-bigbox.py", host="ottoline@bigbox:22"), entries=[finding]))
    exports.export(actions.open_run(1), tmp_path / "run.html", None)
    page = (tmp_path / "run.html").read_text(encoding="utf-8")
    for private in ("quillfeather", "ottoline", "bigbox", "hunter2", "src=", "href=", "url("):
        assert private not in page
    for shown in ("<polyline", "python-input", "2.22.0", "GPU worked"):
        assert shown in page


def test_the_difference_in_a_sentence():
    store(run_update(rate=3.0), run_update(900, 150, pid=7, gpu=90, rate=13.5))
    after, before = (replace(run, batch_size=32) for run in actions.find_runs())
    assert exports.difference(before, after) == (
        "The later run was 4.5 times faster; it kept the GPU working 90 % of the time, against "
        "8 %; it had run for 2 min when last seen, against 5 min."
    )
    larger = exports.difference(before, replace(after, batch_size=64))
    assert "9.0 times faster, in samples a second" in larger
