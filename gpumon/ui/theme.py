"""The light and dark themes take their hues from Okabe and Ito's colour-blind-safe palette."""

from dataclasses import dataclass

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

from gpumon.resource_files import resource


@dataclass(frozen=True)
class Colours:
    window: str
    sidebar: str
    card: str
    border: str
    text: str
    muted: str
    selected: str
    accent: str
    on_accent: str
    gpu: str
    cpu: str
    good: str
    warning: str
    bad: str
    special: str


LIGHT = Colours(
    window="#f4f5f7",
    sidebar="#e9ebef",
    card="#ffffff",
    border="#d5d9e0",
    text="#1b1f27",
    muted="#555e6b",
    selected="#d3dceb",
    accent="#0b66b5",
    on_accent="#ffffff",
    gpu="#0072b2",
    cpu="#b85200",
    good="#007d5b",
    warning="#a86a00",
    bad="#c43c1a",
    special="#a2477f",
)
DARK = Colours(
    window="#17191e",
    sidebar="#1d2026",
    card="#23262d",
    border="#383d47",
    text="#eceef2",
    muted="#a0a8b5",
    selected="#303a4a",
    accent="#5cb0f0",
    on_accent="#0d1a26",
    gpu="#56b4e9",
    cpu="#f0a640",
    good="#35c79c",
    warning="#f0c04a",
    bad="#ff8361",
    special="#dd93bd",
)

_STYLE = """
#sidebar {{ background: {c.sidebar}; border-right: 1px solid {c.border}; }}
#sidebar QListWidget {{
    background: transparent; outline: none;
    border: none; border-bottom: 1px solid {c.border}; border-radius: 0; padding: 0;
}}
#card {{ background: {c.card}; border: 1px solid {c.border}; border-radius: 8px; }}
#strip {{ background: {c.selected}; border-radius: 8px; }}
QLabel[muted="true"] {{ color: {c.muted}; }}
QLabel[tone="good"] {{ color: {c.good}; }}
QLabel[tone="bad"] {{ color: {c.bad}; }}
QLabel[tone="warning"] {{ color: {c.warning}; }}
#row {{ border: none; border-top: 1px solid {c.border}; }}
#row[first="true"] {{ border: none; }}
QScrollArea {{ border: none; }}
QPushButton {{
    background: {c.card}; border: 1px solid {c.border}; border-radius: 6px; padding: 5px 14px;
    outline: none;
}}
QPushButton:hover, QPushButton:pressed, QPushButton:checked {{ background: {c.selected}; }}
QPushButton:disabled {{ color: {c.muted}; background: {c.window}; }}
QPushButton[kind="primary"]:enabled {{
    background: {c.accent}; border-color: {c.accent}; color: {c.on_accent}; font-weight: 600;
}}
QPushButton[kind="quiet"], QPushButton[kind="nav"] {{ border-color: transparent; }}
QPushButton[kind="quiet"] {{ padding: 4px 9px; }}
QPushButton[kind="nav"] {{ text-align: left; padding: 7px 10px; }}
QPushButton[kind="quiet"]:!hover:!checked, QPushButton[kind="nav"]:!hover:!checked {{
    background: transparent;
}}
QPushButton[muted="true"] {{ color: {c.muted}; }}
#sidebar QPushButton[menu="true"] {{ padding-right: 8px; }}
#sidebar QPushButton::menu-indicator {{ image: none; }}
QPushButton:focus {{ border-color: {c.accent}; }}
QPushButton[kind="primary"]:enabled:focus {{ border-color: {c.text}; }}
QPushButton::menu-indicator {{
    subcontrol-position: right center; right: 7px; image: url("{chevron}"); width: 11px;
}}
QMenu {{ background: {c.card}; border: 1px solid {c.border}; padding: 4px; }}
QMenu::item {{ padding: 6px 18px; border-radius: 4px; }}
QMenu::item:selected {{ background: {c.selected}; color: {c.text}; }}
QMenu::separator {{ height: 1px; background: {c.border}; margin: 4px 0; }}
QPushButton[menu="true"] {{ padding-right: 24px; }}
QCheckBox::indicator, QRadioButton::indicator {{
    width: 14px; height: 14px; border: 1px solid {c.muted}; border-radius: 3px;
}}
QRadioButton::indicator {{ border-radius: 8px; }}
QCheckBox::indicator:checked, QRadioButton::indicator:checked {{
    background: {ticked}; border-color: {c.accent}; image: url("{tick}");
}}
#dropZone {{ border: 2px dashed {c.border}; border-radius: 8px; }}
QTextEdit[kind="evidence"] {{ background: transparent; color: {c.muted}; }}
QTextEdit[kind="code"] {{
    background: {c.window}; border: 1px solid {c.border}; border-radius: 6px;
}}
QToolButton {{ border: 1px solid transparent; border-radius: 4px; color: {c.muted}; }}
QToolButton:hover, QToolButton:focus {{ border-color: {c.accent}; }}
QComboBox {{
    background: {c.card}; border: 1px solid {c.border}; border-radius: 6px; padding: 5px 8px;
    combobox-popup: 0;
}}
QComboBox:focus {{ border-color: {c.accent}; }}
QComboBox:disabled {{ color: {c.muted}; background: {c.window}; }}
QComboBox::drop-down {{ border: none; width: 24px; }}
QComboBox::down-arrow {{ image: url("{chevron}"); width: 12px; height: 12px; }}
QProgressBar {{ background: {c.border}; border: none; border-radius: 3px; }}
QProgressBar::chunk {{ background: {c.accent}; border-radius: 3px; }}
QProgressBar[tone="gpu"]::chunk {{ background: {c.gpu}; }}
QProgressBar[tone="cpu"]::chunk {{ background: {c.cpu}; }}
QSplitter::handle {{ background: transparent; }}
QScrollBar:vertical {{ background: transparent; width: 14px; padding-left: 4px; }}
QScrollBar::handle:vertical {{
    background: {c.border}; border-radius: 3px; margin: 2px; min-height: 24px;
}}
QScrollBar:horizontal {{ background: transparent; height: 12px; }}
QScrollBar::handle:horizontal {{
    background: {c.muted}; border-radius: 3px; margin: 3px; min-width: 24px;
}}
QLineEdit, QTreeWidget, QListWidget, QPlainTextEdit, QAbstractSpinBox {{
    background: {c.card}; border: 1px solid {c.border}; border-radius: 6px; padding: 4px;
}}
QLineEdit:focus, QAbstractSpinBox:focus, QPlainTextEdit:focus {{ border-color: {c.accent}; }}
QAbstractSpinBox {{ padding-left: 8px; }}
QAbstractSpinBox::up-button, QAbstractSpinBox::down-button {{ border: none; width: 22px; }}
QAbstractSpinBox::up-arrow, QHeaderView::up-arrow {{
    image: url("{chevron_up}"); width: 10px; height: 10px;
}}
QAbstractSpinBox::down-arrow, QHeaderView::down-arrow {{
    image: url("{chevron}"); width: 10px; height: 10px;
}}
QHeaderView::up-arrow, QHeaderView::down-arrow {{ subcontrol-position: center right; right: 6px; }}
QTreeWidget {{ outline: none; }}
QTreeWidget:focus {{ border-color: {c.accent}; }}
QTreeWidget[flat="true"] {{ border: none; padding: 0; }}
QListWidget::item:selected {{ background: {c.selected}; color: {c.text}; }}
QTreeWidget::item {{ padding: 3px; }}
QTreeWidget::item:selected {{ background: {c.selected}; color: {c.text}; }}
QHeaderView::section {{
    background: {c.card}; color: {c.muted}; border: none; border-bottom: 1px solid {c.border};
    padding: 4px 6px;
}}
QScrollBar::add-line, QScrollBar::sub-line {{ height: 0; width: 0; }}
QScrollBar::add-page, QScrollBar::sub-page {{ background: transparent; }}
"""


def faded(colour: str, opacity: float) -> QColor:
    # An amber that is dark enough for a glyph on white looks brown as a tint.
    result = QColor("#f5a800" if colour == LIGHT.warning else colour)
    result.setAlphaF(opacity)
    return result


class Theme(QObject):
    changed = Signal()

    def __init__(self, choice: str) -> None:
        super().__init__()
        self.colours = LIGHT
        self._choice = ""
        self._system_palette_is_dark = QApplication.palette().window().color().lightness() < 128
        QApplication.setStyle("Fusion")
        QApplication.styleHints().colorSchemeChanged.connect(self._apply)
        self.choose(choice)

    @property
    def style_sheet(self) -> str:
        files = {"tick": "check.svg", "chevron": "chevron.svg", "chevron_up": "chevron-up.svg"}
        pictures = {name: resource(file).as_posix() for name, file in files.items()}
        return _STYLE.format(c=self.colours, ticked=LIGHT.accent, **pictures)

    def choose(self, choice: str) -> None:
        if choice != self._choice:
            self._choice = choice
            schemes = {"light": Qt.ColorScheme.Light, "dark": Qt.ColorScheme.Dark}
            # Where the system allows, this changes the title bar too.
            QApplication.styleHints().setColorScheme(schemes.get(choice, Qt.ColorScheme.Unknown))
            self._apply()

    def _apply(self) -> None:
        self.colours = DARK if self._is_dark() else LIGHT
        QApplication.setPalette(_palette(self.colours))
        self.changed.emit()

    def _is_dark(self) -> bool:
        if self._choice != "system":
            return self._choice == "dark"
        scheme = QApplication.styleHints().colorScheme()
        if scheme is Qt.ColorScheme.Unknown:
            return self._system_palette_is_dark
        return scheme is Qt.ColorScheme.Dark


def _palette(colours: Colours) -> QPalette:
    palette = QPalette(QColor(colours.card), QColor(colours.window))
    role = QPalette.ColorRole
    for roles, colour in (
        ((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), colours.text),
        ((role.Base, role.ToolTipBase), colours.card),
        ((role.AlternateBase,), colours.window),
        ((role.PlaceholderText,), colours.muted),
        ((role.Highlight, role.Accent, role.Link), colours.accent),
        ((role.HighlightedText,), colours.on_accent),
    ):
        for one in roles:
            palette.setColor(one, QColor(colour))
    for one in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, one, QColor(colours.muted))
    return palette
