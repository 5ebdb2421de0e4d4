"""This table lists every process that holds a card, and lets the user end one."""

from functools import partial

from PySide6.QtWidgets import QFrame

from gpumon.model import units
from gpumon.model.selftest.environments import Target
from gpumon.monitor.selftest.self_test import Fixes
from gpumon.ui import words
from gpumon.ui.session import Session
from gpumon.ui.window.requests import Requests
from gpumon.ui.window.subjects.hardware import CardHolder
from gpumon.ui.window.widgets.basic import NO_READING, button, column_in, label, row_of
from gpumon.ui.window.widgets.blocks import confirm
from gpumon.ui.window.widgets.tables import SortedRow, sorted_table

_COLUMNS = {"Name": "", "Process": "0000000", "User": "somebody", "Memory": "00.0 GB", "Load": ""}
_MOST_VISIBLE_ROWS = 5


class HolderTable(QFrame):
    def __init__(self, session: Session, requests: Requests) -> None:
        super().__init__()
        self.setObjectName("card")
        self._session, self._requests = session, requests
        self._rows: dict[tuple[str, int], SortedRow] = {}
        self._holders: dict[tuple[str, int], CardHolder] = {}
        self.table = sorted_table("Processes that hold the card", _COLUMNS, sorted_by=3)
        self.table.setProperty("flat", True)
        self.table.itemSelectionChanged.connect(self._enable_end)
        self._none = label("The driver lists no process on this card.", muted=True, wrap=True)
        self._end = button("End…", self._confirm_end)
        self._end.setAccessibleName("End the selected process")
        title = label("Processes", bold=True)
        top = row_of(title, self._end, grows=title)
        column_in(self, top, self.table, self._none, gap=0, margins=(14, 6, 8, 6))

    def show_holders(self, holders: list[CardHolder]) -> None:
        """Update the rows in place, so that the selection stays on its process."""
        before, self._holders = self._holders, {(each.host, each.pid): each for each in holders}
        table = self.table
        table.setSortingEnabled(False)
        for key in self._rows.keys() - self._holders.keys():
            row = self._rows.pop(key)
            if row is table.currentItem():
                # Otherwise Qt would select a neighbour, and "End…" would act on the wrong process.
                table.selectionModel().clear()
            table.takeTopLevelItem(table.indexOfTopLevelItem(row))
        for key, holder in self._holders.items():
            if key not in self._rows:
                self._rows[key] = SortedRow()
                table.addTopLevelItem(self._rows[key])
            if holder != before.get(key):
                self._rows[key].fill(_cells(holder))
        table.setSortingEnabled(True)
        rows = min(len(holders), _MOST_VISIBLE_ROWS)
        table.setFixedHeight(
            table.header().sizeHint().height() + rows * table.sizeHintForRow(0) + 4
        )
        table.setVisible(bool(holders))
        self._none.setVisible(not holders)
        self._enable_end()

    @property
    def _selected(self) -> CardHolder | None:
        return next(
            (self._holders.get(k) for k, row in self._rows.items() if row.isSelected()), None
        )

    def _enable_end(self) -> None:
        holder = self._selected
        self._end.setEnabled(bool(holder and holder.known and holder.host.is_real))

    def _confirm_end(self) -> None:
        holder = self._selected
        link = self._session.monitor.links.get(holder.host) if holder else None
        if not (holder and holder.known and link):
            return

        def ended(_worked: bool, message: str) -> None:
            self._requests.say.emit(message)

        end = partial(Fixes(link, Target()).end, holder.pid, holder.known.started, ended)
        question = f"End {units.shortened(holder.name)} (process {holder.pid})?"
        confirm(self, question, "Whatever it has not saved will be lost.", "End it", end)


def _cells(holder: CardHolder) -> list[tuple[str, float | str]]:
    user = holder.known.user if holder.known and holder.known.user else NO_READING
    memory, load = holder.memory_mib, holder.load_percent
    return [
        (words.labelled(holder.name, holder.host), holder.name.casefold()),
        (str(holder.pid), holder.pid),
        (user, user.casefold()),
        (NO_READING if memory is None else units.memory(memory), -1 if memory is None else memory),
        (NO_READING if load is None else units.percent(round(load)), -1 if load is None else load),
    ]
