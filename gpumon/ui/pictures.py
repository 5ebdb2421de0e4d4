"""This module turns a report's graph from SVG into PNG."""

from PySide6.QtCore import QBuffer, QByteArray
from PySide6.QtGui import QImage, QImageWriter, QPainter
from PySide6.QtSvg import QSvgRenderer


def svg_as_png(svg: str, scale: int = 2) -> bytes:
    drawing = QSvgRenderer(QByteArray(svg.encode()))
    image = QImage(drawing.viewBox().size() * scale, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        drawing.render(painter)
    file = QBuffer()
    QImageWriter(file, b"png").write(image)
    return bytes(file.data().data())
