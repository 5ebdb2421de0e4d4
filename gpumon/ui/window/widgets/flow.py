"""This layout starts a new row where an item would not fit, so that a small window reflows."""

import math

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtWidgets import QLayout, QLayoutItem, QWidget


class FlowLayout(QLayout):
    def __init__(self, parent: QWidget, least_column_px: int = 0, gap: int = 8) -> None:
        """If `least_column_px` is given, make even columns that fill the width and the height."""
        super().__init__(parent)
        self._items: list[QLayoutItem] = []
        self._least_column_px, self._gap = least_column_px, gap
        self.setContentsMargins(0, 0, 0, 0)

    def addItem(self, item: QLayoutItem) -> None:
        self._items.append(item)

    def count(self) -> int:
        return len(self._items)

    def itemAt(self, index: int) -> QLayoutItem | None:
        return self._items[index] if 0 <= index < len(self._items) else None

    def takeAt(self, index: int) -> QLayoutItem | None:
        return self._items.pop(index) if 0 <= index < len(self._items) else None

    def expandingDirections(self) -> Qt.Orientation:
        return Qt.Orientation(0)

    def hasHeightForWidth(self) -> bool:
        return True

    def heightForWidth(self, width: int) -> int:
        rows, margins = self._rows(width), self.contentsMargins()
        gaps = self._gap * max(len(rows) - 1, 0)
        return sum(map(_height_of, rows)) + gaps + margins.top() + margins.bottom()

    def minimumSize(self) -> QSize:
        widths = (item.minimumSize().width() for item in self._items if not item.isEmpty())
        return QSize(max(widths, default=0), 0)

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def setGeometry(self, box: QRect) -> None:
        super().setGeometry(box)
        rows, top = self._rows(box.width()), box.top() + self.contentsMargins().top()
        spare = box.height() - self.heightForWidth(box.width()) if self._least_column_px else 0
        for row in rows:
            left, height = box.left(), _height_of(row) + max(spare, 0) // len(rows)
            for item, width in row:
                item.setGeometry(QRect(left, top, width, height))
                left += width + self._gap
            top += height + self._gap

    def _rows(self, width: int) -> "list[list[tuple[QLayoutItem, int]]]":
        """Split the items into rows, and pair each item with its width."""
        items = [item for item in self._items if not item.isEmpty()]
        if self._least_column_px and items:
            most = max(1, (width + self._gap) // (self._least_column_px + self._gap))
            row_count = math.ceil(len(items) / most)
            count = math.ceil(len(items) / row_count)  # This makes the rows as even as they can be.
            groups = [items[first : first + count] for first in range(0, len(items), count)]
            return [[(i, (width + self._gap) // len(g) - self._gap) for i in g] for g in groups]
        rows: list[list[tuple[QLayoutItem, int]]] = []
        room = 0
        for item in items:
            wanted = min(item.sizeHint().width(), width)
            if wanted > room or not rows:
                rows.append([])
                room = width
            rows[-1].append((item, wanted))
            room -= wanted + self._gap
        return rows


def _height_of(row: list[tuple[QLayoutItem, int]]) -> int:
    return max(
        item.heightForWidth(width) if item.hasHeightForWidth() else item.sizeHint().height()
        for item, width in row
    )
