"""This view shows the figures, graphs and events of a past run, or of two runs together."""

import re
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Qt, QUrl, Signal
from PySide6.QtGui import QDesktopServices, QKeySequence, QShortcut
from PySide6.QtWidgets import QGridLayout, QWidget

from gpumon.hosts.kinds import host_named
from gpumon.model import units
from gpumon.model.results.endings import Outcome
from gpumon.model.results.metrics import result_in_words
from gpumon.model.results.runs import Run, WholeRun
from gpumon.model.results.verdicts import Verdict
from gpumon.model.selftest.environments import Target
from gpumon.model.units import shortened
from gpumon.monitor.history import actions, exports
from gpumon.monitor.selftest.self_test import Fixes
from gpumon.monitor.sharing.drafts import Draft
from gpumon.ui import words
from gpumon.ui.glyphs import OUTCOME_GLYPHS
from gpumon.ui.pictures import svg_as_png
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.dialogs.companion_dialog import NEXT_TIME, CompanionDialog
from gpumon.ui.window.dialogs.dialog import code_box
from gpumon.ui.window.dialogs.file_dialogs import PreviewDialog, choose_file_to_save
from gpumon.ui.window.dialogs.name_dialog import ask_to_rename
from gpumon.ui.window.graphs.panel import Scene
from gpumon.ui.window.graphs.results import Drawn, ResultCharts
from gpumon.ui.window.history.changes import changes_card
from gpumon.ui.window.history.zoom import Part, ZoomableGraphs
from gpumon.ui.window.widgets.basic import Strip, button, column_in, label, menu_button, row_of
from gpumon.ui.window.widgets.blocks import Fold, Stack, TextBlock, titled_card
from gpumon.ui.window.widgets.callout import Callout
from gpumon.ui.window.widgets.figures import Figures, Shown

_MAX_EVENTS, _MOST_CODE_LINES = 30, 24
_JUST_BEFORE_S = 10
"""A read that is this close to the end of a run needs no word on its age."""
_NOISE_SHARE = 0.05
"""Figures of two runs that are this close get no arrow (heuristic)."""


class Opened(NamedTuple):
    later: WholeRun
    """This run's readings are left out, as `scene` holds them in a twentieth of the memory."""
    earlier: Run | None
    scene: Scene
    results: tuple[Drawn, ...] = ()
    """These are the curves of the later run, and then those of the earlier one."""
    changes: exports.Changes | None = None
    sweep: list[int] | None = None
    """These are the ids of all runs in the sweep that a lone run belongs to."""


def load(ids: list[int], part: Part | None = None) -> Opened:
    """Read the runs from the history. This is slow and uses no Qt, so call it in the background."""
    runs = (actions.open_run(run, part) for run in ids)
    *others, later = sorted(runs, key=lambda whole: (whole.run.first_seen, whole.run.id))
    span_s = max(max(whole.run.span_s for whole in (later, *others)) - 1, 1)
    earlier = others[0] if others else None
    means, peaks = actions.timelines_of(later)
    fits = [(each.run.result.fit, each.curves) for each in (later, *others) if each.run.result]
    results = tuple(Drawn(*each) for each in fits) if later.run.result else ()
    scene = Scene(
        means,
        later.run.first_seen + span_s,
        span_s,
        [],
        is_live=False,
        peaks=None if earlier else peaks,
        other=actions.timelines_of(earlier)[0] if earlier else None,
        other_end=earlier.run.first_seen + span_s if earlier else 0,
        hidden=("Loss",) if results and results[0].has_a_loss else (),
    )
    opened = Opened(replace(later, readings=[]), earlier.run if earlier else None, scene, results)
    if earlier:
        return opened._replace(changes=exports.changes_between(earlier, later))
    return opened if part else opened._replace(sweep=actions.sweeps().get(later.run.id))


class RunView(QWidget):
    back_wanted = Signal()
    renamed = Signal(list)
    """This carries the ids of the runs that are shown."""
    table_wanted = Signal(list)
    """This carries the ids of a sweep's runs, or that of one run with many trials or fits."""

    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session, self._theme = session, theme
        self._whole: WholeRun | None = None
        self._earlier: Run | None = None
        self._saved: Path | None = None
        self._title, self._about = label(scale=1.4, bold=True, elide=True), label(wrap=True)
        self._notice = Strip("Dismiss", lambda: self._notice.show_text(None))
        self._notice.extra.setText("Open")
        self._notice.extra.clicked.connect(self._open_saved)
        self._export = menu_button("Export")
        for keys in ("Esc", "Alt+Left"):
            QShortcut(QKeySequence(keys), self, self.back_wanted.emit)
        self._formats = {
            suffix: self._export.menu().addAction(text, partial(self._choose_file, suffix))
            for suffix, text in exports.FORMATS.items()
        }
        self._with_code = self._export.menu().addAction(
            "Report with the changes to the code (HTML)…", partial(self._choose_file, ".html", True)
        )
        self.companion_dialog: CompanionDialog | None = None
        self._cards = Stack()
        back = button("Back", self.back_wanted.emit)
        back.setToolTip("Esc, or Alt+Left")
        rename = button("Rename…", self._rename)
        top = row_of(back, self._title, rename, self._export, grows=self._title)
        top.insertSpacing(1, 8)
        column_in(self, top, self._about, self._notice, self._cards, grows=self._cards)

    @cached_property
    def zoomable(self) -> ZoomableGraphs:
        """Create the graphs on first use, as they take time and memory."""
        graphs = ZoomableGraphs(self._theme)
        graphs.setMinimumHeight(360)
        graphs.detail_wanted.connect(self._load_detail)
        return graphs

    @cached_property
    def results(self) -> ResultCharts:
        return ResultCharts(self._theme)

    @property
    def _ids(self) -> list[int]:
        assert self._whole
        return [each.id for each in (self._whole.run, self._earlier) if each]

    def _load_detail(self, part: Part) -> None:
        ids = self._ids

        def loaded(opened: Opened) -> None:
            if ids == self._ids:
                self.zoomable.show_detail(part, opened.scene)

        self._session.monitor.with_history(partial(load, ids, part), loaded, self._notice.show_text)

    def show_run(self, opened: Opened) -> None:
        whole = self._whole = opened.later
        run, earlier = whole.run, opened.earlier
        runs = [run, earlier] if earlier else [run]
        title, *other = (shortened(each, 60) for each in actions.titles_of(runs))
        self._title.setText(words.labelled(title, run.job.host, self._session.settings))
        about = f"Began {start_time(run)}.{_how_far(run)}"
        if not (run.ending and run.ended):  # Otherwise its ending has said so.
            about = f"{result_in_words(run.result, not actions.is_running(run))} {about}".strip()
        comparisons = [entry for entry in whole.entries if entry.kind == "comparison"]
        if comparisons and run.seen:  # An earlier release's is only listed, with a caution.
            about = f"{comparisons[-1].headline}. {comparisons[-1].text} {about}"
        if earlier:
            dashed = f"Dashed lines are {other[0]} from {start_time(earlier)}."
            about = f"{exports.difference(earlier, run)} {dashed}"
        self._about.setText(f"{about}\n{run.note}".strip())
        self._earlier = earlier
        for suffix, choice in self._formats.items():
            name = exports.FORMATS[suffix]
            if earlier:
                name = "Report of both runs" if suffix == ".html" else f"{name} of the later run"
            choice.setText(f"{name} ({suffix[1:].upper()})…")
        self._with_code.setVisible(bool(opened.changes and opened.changes.diff))
        self._notice.show_text(None)
        self.zoomable.show_whole(opened.scene)
        self._cards.show_cards(self._cards_for(opened))

    def _cards_for(self, opened: Opened) -> list[QWidget]:
        whole, earlier = opened.later, opened.earlier
        run, cards = whole.run, list[QWidget]()
        if not earlier:
            cards += self._callouts(run, opened.sweep)
        cards.append(_figures(run, earlier))
        if opened.changes:
            cards.append(changes_card(opened.changes, self._theme))
        self.results.setParent(None)  # The last run's cards are about to be deleted.
        if opened.results and self.results.show_results(*opened.results):
            cards.append(self.results)
        cards += [self.zoomable, _events(whole, bool(earlier))]
        command = shortened(" ".join((run.job.script, *run.arguments)), 600)
        environment = {"Script": command, "Git commit": whole.origin.commit, **run.environment}
        lines = (f"{name}: {value}" for name, value in environment.items() if value)
        parts: list[QWidget] = [TextBlock("\n".join(lines))]
        if whole.origin.code:
            kind = "cell" if run.job.part else "script"
            parts.append(Fold(f"The {kind} as it was at the start", _code_box(whole.origin.code)))
        return [*cards, titled_card("Environment", *parts)]

    def _callouts(self, run: Run, sweep: list[int] | None) -> list[QWidget]:
        """Return the ending with the next steps. A run that is still going may have only steps."""
        callout, ending, result = Callout(self._theme), actions.ending_of(run), run.result
        steps: dict[str, Callable[[], object]] = {}
        if ending and ending.calls_for_the_companion and run.environment.get("Environment"):
            steps[NEXT_TIME] = partial(self._offer_companion, run)
        if result and result.fits > 1:
            count = units.counted(result.trials or result.fits, "trial" if result.trials else "fit")
            steps[f"Show its {count}"] = partial(self.table_wanted.emit, [run.id])
        if sweep:
            steps[f"Show its sweep of {len(sweep):,} runs"] = partial(self.table_wanted.emit, sweep)
        offered = [callout.add_button(button(*step)) for step in steps.items()]
        if ending is None:
            callout.say(Verdict.STARTING, f"{shortened(run.job.name, 60)} is running", "", offered)
            return [callout] if offered else []
        if ending.location and ending.location.source:
            callout.add_line(TextBlock(ending.location.source, "code"))
        if ending.advice:
            callout.add_line(label(ending.advice, wrap=True, muted=True))
        headline = shortened(words.with_the_time(ending), 160)
        callout.say(OUTCOME_GLYPHS[ending.outcome], headline, ending.reason, offered)
        return [callout]

    def _offer_companion(self, run: Run) -> None:
        link = self._session.monitor.links.get(host_named(run.job.host))
        if link is None:
            self._notice.extra.hide()
            self._notice.show_text("gpumon is not connected to that run's machine just now.")
            return
        fixes = Fixes(link, Target(run.environment["Environment"]))
        self.companion_dialog = CompanionDialog(fixes, self)
        self.companion_dialog.open()

    def _save(self, write: Callable[[Path], None], path: Path) -> None:
        say = self._notice.show_text

        def saved(_nothing: None) -> None:
            self._saved = path
            say(f"Saved as {path}.")
            self._notice.extra.show()

        self._notice.extra.hide()
        self._session.monitor.with_history(partial(write, path), saved, say)

    def _open_saved(self) -> None:
        if self._saved:
            QDesktopServices.openUrl(QUrl.fromLocalFile(self._saved))

    def _rename(self) -> None:
        assert self._whole
        self._notice.extra.hide()
        done = partial(self.renamed.emit, self._ids)
        ask_to_rename(self, self._session, self._whole.run.job, done, self._notice.show_text)

    def _choose_file(self, suffix: str, with_code: bool = False) -> None:
        assert self._whole
        stem = re.sub(r"[^\w-]+", "-", self._whole.run.job.name)[:40].strip("-") or "run"
        name = f"{stem}-{self._whole.run.id}{suffix}"
        run, earlier = self._whole.run.id, self._earlier

        def choose(write: Callable[[Path], None]) -> None:
            save = partial(self._save, write)
            choose_file_to_save(self, "Export", name, exports.FORMATS[suffix], save)

        def make_draft() -> Draft:
            other = actions.open_run(earlier.id) if earlier else None
            return exports.draft_report(actions.open_run(run), other, with_code)

        def preview(draft: Draft) -> None:
            PreviewDialog(self, "report", draft.text, partial(choose, draft.save)).open()

        if suffix == ".html":
            self._session.monitor.with_history(make_draft, preview, self._notice.show_text)
        else:
            choose(lambda path: exports.export(actions.open_run(run), path, svg_as_png))


def _code_box(code: str) -> QWidget:
    box = code_box("The code", code)
    box.setFixedHeight(
        box.fontMetrics().lineSpacing() * min(code.count("\n") + 3, _MOST_CODE_LINES)
    )
    return box


def start_time(run: Run) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(run.first_seen))


def _how_far(run: Run) -> str:
    progress, ending = run.last_progress, run.ending
    if ending and run.seen and run.seen.time > ending.time + _JUST_BEFORE_S:
        ending = None  # Release 0.2 has stored that of a notebook's earlier cell.
    # A run that finished went on past its last read, so that says nothing of where it ended.
    has_finished = ending is not None and ending.outcome is Outcome.FINISHED
    if progress is None or has_finished:
        return ""
    share, place = progress.share_done, progress.place_in_words
    done = None if share is None else f"{units.percent(int(share * 100))} done"
    where = ", with ".join(filter(None, (place, done)))
    if run.seen is None:
        return f" By an estimate, it got to about {where}." if where else ""
    earlier_s = (ending.time if ending else 0) - run.seen.time
    when = f", {units.duration(earlier_s)} before it ended" if earlier_s >= _JUST_BEFORE_S else ""
    return f" It was last seen at {where}{when}." if where else ""


def _figures(run: Run, earlier: Run | None) -> QWidget:
    before = exports.figures(earlier, run) if earlier else {}
    known = {name: each for name, each in exports.figures(run, earlier).items() if each.text}
    row = Figures(scale=1.3)
    row.show_figures([_compared(name, now, before.get(name)) for name, now in known.items()])
    return row


def _compared(name: str, now: exports.Figure, before: exports.Figure | None) -> Shown:
    if before is None or before.value is None or now.value is None:
        return Shown(name, now.text)
    noise = 0 if now.is_a_result else _NOISE_SHARE * max(now.value, before.value)
    is_near = abs(now.value - before.value) <= noise
    if is_near or now.text == before.text:
        return Shown(name, now.text, f"was {before.text}")
    has_risen = now.value > before.value
    tone = ""
    if now.more_is_better is not None:
        tone = "good" if has_risen == now.more_is_better else "bad"
    return Shown(name, now.text, f"{'▲' if has_risen else '▼'} was {before.text}", tone)


def _events(whole: WholeRun, is_compared: bool) -> QWidget:
    rows = QWidget()
    grid = QGridLayout(rows)
    grid.setContentsMargins(0, 0, 0, 0)
    grid.setHorizontalSpacing(14)
    grid.setColumnStretch(1, 1)
    entries = whole.events[-_MAX_EVENTS:]
    for row, entry in enumerate(entries):
        at = label(units.elapsed(max(0, entry.time - whole.run.first_seen)), muted=True)
        text = " ".join(filter(None, (f"{shortened(entry.headline, 200)}.", entry.text)))
        grid.addWidget(at, row, 0, Qt.AlignmentFlag.AlignTop)
        grid.addWidget(label(f"{text}\n{entry.advice}".strip(), wrap=True), row, 1)
    title = "Alerts and findings of the later run" if is_compared else "Alerts and findings"
    return titled_card(title, rows if entries else label("There were none.", muted=True))
