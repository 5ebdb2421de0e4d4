"""These tables sort by their cells' values, and not by their text."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

Key = float | str | tuple[str, float]
Cell = tuple[str, Key]
"""A cell is its text and the key that it sorts by."""


class SortedRow(QTreeWidgetItem):
    def __init__(self) -> None:
        super().__init__()
        self._keys: Sequence[Key] = ()

    def fill(self, cells: Sequence[Cell]) -> None:
        self._keys = [key for _, key in cells]
        for column, (text, _) in enumerate(cells):
            self.setText(column, text)

    def __lt__(self, other: QTreeWidgetItem) -> bool:
        column = self.treeWidget().sortColumn()
        return isinstance(other, SortedRow) and self._keys[column] < other._keys[column]  # type: ignore[operator]


def sorted_table(name: str, columns: dict[str, str], sorted_by: int) -> QTreeWidget:
    """Return a table whose `columns` map each heading to a sample text that sets its width.

    The first column takes whatever width is left.
    """
    table = QTreeWidget()
    table.setAccessibleName(name)
    table.setRootIsDecorated(False)
    table.setUniformRowHeights(True)
    table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    table.setHeaderLabels(list(columns))
    header, metrics = table.header(), table.fontMetrics()
    header.setStretchLastSection(False)
    header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    for section, (heading, sample) in list(enumerate(columns.items()))[1:]:
        width = max(metrics.horizontalAdvance(heading) + 12, metrics.horizontalAdvance(sample))
        header.resizeSection(section, width + 22)
    table.setSortingEnabled(True)
    table.sortByColumn(sorted_by, Qt.SortOrder.DescendingOrder)
    return table
