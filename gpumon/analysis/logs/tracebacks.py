"""This module finds Python's, IPython's and Rich's tracebacks, and errors that have none."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gpumon.model.readings.profiles import Frame, is_notebook_cell
from gpumon.model.source_lines import Location

_LONGEST_LINE_CHARS = 2000
"""A longer line is cut before it is matched, which bounds the time that it takes."""
_LONGEST_ERROR_CHARS = 300
"""An error or a source line is shown up to this length, which is about three lines."""
_HEADER = re.compile(r"Traceback ?\(most ?recent ?call ?last\)|\(most recent call first\)")
_FRAME_PATTERNS = (
    r'File ?"(?P<file>[^"]{1,400})", ?line ?(?P<line>\d{1,9})(?:,? ?in (?P<function>\S+))?',
    r"(?P<cell>Cell|Input) In ?\[\d*\](?:, line (?P<line>\d{1,9}))?"
    r"(?:, in (?P<function>\w+))?",
    r"(?:File )?(?P<file>[^:\"]{1,400}|\w:[^:\"]{1,400}):(?P<line>\d{1,9}),? in "
    r"(?P<function>[\w<>.]+)(?:\(.*)?$",
    r"File (?P<file>.{1,400}\.py):(?P<line>\d{1,9})$",
    r"(?P<file><ipython-input-\S+>|[^\"]{1,400}\.py) in (?P<function>[\w<>.]+)",
)
_FRAMES = tuple(map(re.compile, _FRAME_PATTERNS))
_EXECUTION_COUNT = re.compile(r"(?:In ?\[|<ipython-input-)(\d{1,9})")
_CODE_FILE = re.compile(r"(\.(py\w?|pxi|ipynb|c|cc|cpp)|>) *$")
_ARROW = re.compile(r"(?:-+>|\u2771) ?(?P<line>\d{1,9})(?P<source>.*)")
_ERROR = re.compile(
    r"(?:[A-Za-z_][\w.]{0,120})?(?:Error|Exception|KeyboardInterrupt)(?::(?!:)|$)(?<!^Error:)"
)
_ANY_EXCEPTION = re.compile(r"(?:\w+\.)*[A-Z][a-zA-Z]+(?:: |$)")
_RANK = re.compile(r"\[(?:rank|default) ?\d+\]")
_IGNORED = re.compile(
    r"Exception ignored|--- Logging error ---|Error in atexit|Warning: .*Traceback|Future exception"
)
# In a log that has lost its line breaks, a space before any of these was a line break.
_LOST_LINE_BREAK = re.compile(
    r' (?=File "|Traceback \(most|During handling of|[\w.]{1,80}(?:Error|Exception): )'
)
_DECORATION = " \t`*|\u2502"
"""Markdown, and the boxes that Rich draws, put these on either side of a line."""


@dataclass
class Raised:
    """A log shows this error. The offsets are in the text that was searched."""

    start: int
    error: str = ""
    """The error's line is empty if the log breaks off before it."""
    error_start: int = 0
    end: int = 0
    frames: list[Location] = field(default_factory=list)
    """The outermost frame comes first."""
    has_header: bool = False
    is_ignored: bool = False
    """Python printed the error and went on, as it does for one in a destructor."""
    is_native: bool = False

    @property
    def user_frame(self) -> Location | None:
        """Return the innermost frame that is in the user's own code."""
        return next((frame for frame in reversed(self.frames) if _is_user_code(frame)), None)


def find_errors(text: str, bare: str) -> list[Raised]:
    """Return the errors in order. `bare` is the same text, with its lines' prefixes blanked."""
    readers: defaultdict[str, _Reader] = defaultdict(_Reader)
    for start, end, line in _lines(bare):
        rank = _RANK.match(text, start)  # The tracebacks of several ranks can be interleaved.
        readers[rank[0] if rank else ""].take(start, end, line)
    return sorted((each for r in readers.values() for each in r.found), key=lambda each: each.start)


class _Reader:
    """A reader collects the errors of one process, line by line."""

    def __init__(self) -> None:
        self.found: list[Raised] = []
        self._open: Raised | None = None
        self._awaits_source = self._awaits_message = False
        self._line_before = ""

    def take(self, start: int, end: int, line: str) -> None:
        words = _undecorated(line)
        if not words:
            return
        frame = _frame_in(words)
        if _HEADER.search(words):
            self._take_header(start, end, words)
        elif frame:
            self._take_frame(start, end, frame)
            self._awaits_source = words.startswith('File "') and not self.found[-1].is_native
        elif _ERROR.match(words) or self._is_an_oddly_named_error(line, words):
            self._take_error(start, end, words)
        elif self._open and self._open.frames:
            self._take_source(end, words, self._open)
        elif self._awaits_message:
            last, self._awaits_message = self.found[-1], False
            last.error, last.end = f"{last.error} {words}"[:_LONGEST_ERROR_CHARS], end
        self._line_before = words

    def _begin(self, start: int, end: int) -> Raised:
        self._open, self._awaits_message = Raised(start, error_start=start, end=end), False
        self.found.append(self._open)
        return self._open

    def _take_header(self, start: int, end: int, words: str) -> None:
        is_native = "call first" in words
        raised = self._begin(start, end)
        raised.has_header, raised.is_native = True, is_native
        # After a native crash, every thread is listed, and only the current one was at fault.
        is_another_thread = is_native and words.startswith("Thread")
        notice = _IGNORED.search(f"{self._line_before} {words}")
        raised.is_ignored = is_another_thread or notice is not None

    def _take_frame(self, start: int, end: int, frame: Location) -> None:
        raised = self._open or self._begin(start, end)
        raised.frames.insert(0 if raised.is_native else len(raised.frames), frame)
        raised.end = end

    def _take_source(self, end: int, words: str, raised: Raised) -> None:
        frame, arrow = raised.frames[-1], _ARROW.match(words)
        if arrow:
            line, source = int(arrow["line"]), _undecorated(arrow["source"])
        elif self._awaits_source:
            line, source = frame.line, words
        else:
            return
        raised.frames[-1] = replace(frame, line=line, source=source[:_LONGEST_ERROR_CHARS])
        raised.end, self._awaits_source = end, False

    def _take_error(self, start: int, end: int, words: str) -> None:
        raised = self._open if self._open and not self._open.is_native else self._begin(start, end)
        raised.error, raised.error_start, raised.end = words[:_LONGEST_ERROR_CHARS], start, end
        self._open, self._awaits_message = None, words.endswith(":") and "Interrupt" not in words

    def _is_an_oddly_named_error(self, line: str, words: str) -> bool:
        """Return whether this line ends a traceback with a type such as `StopIteration`."""
        if self._open is None or not self._open.frames or self._open.is_native:
            return False
        is_a_warning = "Warning" in words.partition(":")[0]
        return bool(_ANY_EXCEPTION.match(words)) and not (is_a_warning or line.startswith("    "))


def _lines(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and text of each line, undoing any wrapping or flattening."""
    lines = text.split("\n")
    lengths = Counter(map(len, lines))
    # A log may have been wrapped if several lines are exactly as long as its longest.
    width = max(lengths) if lengths[max(lengths)] >= 2 and "\u2502" not in text else None
    start, parts = 0, list[str]()
    for number, line in enumerate(lines, 1):
        parts.append(line)
        following = lines[number] if number < len(lines) else ""
        if len(line) == width and following.strip() and not _starts_a_line(following):
            continue
        whole = "".join(parts)
        is_flattened = 'File "' in whole and _undecorated(whole).rfind('File "') > 0
        if is_flattened or _HEADER.search(whole):
            whole = _LOST_LINE_BREAK.sub("\n", whole)
        at = start
        for piece in whole.split("\n"):
            yield at, at + len(piece), piece[:_LONGEST_LINE_CHARS]
            at += len(piece) + 1
        start, parts = start + len(whole) + len(parts), []


def _undecorated(line: str) -> str:
    """Strip a line's decoration. A ">" on the right stays, as it may end `<module>`."""
    return line.lstrip(_DECORATION + ">").rstrip(_DECORATION)


def _starts_a_line(line: str) -> bool:
    return line.startswith("  ") or bool(_HEADER.match(line) or _ERROR.match(line))


def _frame_in(words: str) -> Location | None:
    if " in " not in words and not words.startswith(("File", "Cell", "Input")):
        return None
    found = next(filter(None, (pattern.match(words) for pattern in _FRAMES)), None)
    if found is None:
        return None
    parts = found.groupdict()
    file = "the notebook" if "cell" in parts else parts["file"]
    if "cell" not in parts and not words.startswith("File") and not _CODE_FILE.search(file):
        return None  # It is ordinary text, such as "admitted 10:30 in oncology".
    in_notebook = "cell" in parts or is_notebook_cell(file.replace("\\", "/"))
    line, function = int(parts.get("line") or 0), parts.get("function") or ""
    count = _EXECUTION_COUNT.search(words) if in_notebook else None
    number = int(count[1]) if count else None
    return Location(file, line, function, in_notebook=in_notebook, execution_count=number)


def _is_user_code(frame: Location) -> bool:
    file = frame.file.replace("\\", "/")
    is_compiled = file.endswith((".pyx", ".pxi", ".c", ".cc", ".cpp"))
    return bool(frame.line) and not is_compiled and (frame.in_notebook or Frame("", file).is_users)
