"""Finds the errors in a log: plain, IPython's and Rich's tracebacks, and errors without one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from gpumon.model.readings.stacks import Frame, is_notebook_cell
from gpumon.model.source_lines import Location

_LONGEST_LINE = 2000
_LONGEST_ERROR = 300
_HEADER = re.compile(r"Traceback ?\(most ?recent ?call ?last\)|\(most recent call first\)")
_FRAMES = tuple(
    map(
        re.compile,
        (
            r'File ?"(?P<file>[^"]{1,400})", ?line ?(?P<line>\d{1,9})(?:,? ?in (?P<function>\S+))?',
            r"(?P<cell>Cell|Input) In ?\[\d*\](?:, line (?P<line>\d{1,9}))?"
            r"(?:, in (?P<function>\w+))?",
            r"(?:File )?(?P<file>[^:\"]{1,400}|\w:[^:\"]{1,400}):(?P<line>\d{1,9}),? in "
            r"(?P<function>[\w<>.]+)(?:\(.*)?$",
            r"File (?P<file>.{1,400}\.py):(?P<line>\d{1,9})$",
            r"(?P<file><ipython-input-\S+>|[^\"]{1,400}\.py) in (?P<function>[\w<>.]+)",
        ),
    )
)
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
# In a log that has lost its line breaks, each of these began a line.
_BEGAN_A_LINE = re.compile(
    r' (?=File "|Traceback \(most|During handling of|[\w.]{1,80}(?:Error|Exception): )'
)
_DECORATION = " \t>`*|\u2502"


@dataclass
class Raised:
    """One error. Its places are offsets in the text."""

    start: int
    error: str = ""
    """Empty if the log breaks off before it."""
    error_start: int = 0
    end: int = 0
    frames: list[Location] = field(default_factory=list)
    """Outermost first."""
    has_header: bool = False
    is_ignored: bool = False
    """Python only printed it, as it does for one in a destructor."""
    is_native: bool = False

    @property
    def users_line(self) -> Location | None:
        return next((frame for frame in reversed(self.frames) if _is_users(frame)), None)


def find_errors(text: str, bare: str) -> list[Raised]:
    """`bare` is the same text, with spaces in place of each line's prefix."""
    readers: defaultdict[str, _Reader] = defaultdict(_Reader)
    for start, end, line in _lines(bare):
        rank = _RANK.match(text, start)  # The tracebacks of several ranks can be shuffled together.
        readers[rank[0] if rank else ""].take(start, end, line)
    return sorted((each for r in readers.values() for each in r.found), key=lambda each: each.start)


class _Reader:
    def __init__(self) -> None:
        self.found: list[Raised] = []
        self._open: Raised | None = None
        self._awaits_source = self._awaits_message = False
        self._line_before = ""

    def take(self, start: int, end: int, line: str) -> None:
        words = line.strip(_DECORATION)
        if not words:
            return
        if _HEADER.search(words):
            self._take_header(start, end, words)
        elif frame := _frame_in(words):
            self._take_frame(start, end, frame)
            self._awaits_source = words.startswith('File "') and not self.found[-1].is_native
        elif _ERROR.match(words) or self._is_an_oddly_named_error(line, words):
            self._take_error(start, end, words)
        elif self._open and self._open.frames:
            self._take_source(end, words, self._open)
        elif self._awaits_message:
            last, self._awaits_message = self.found[-1], False
            last.error, last.end = f"{last.error} {words}"[:_LONGEST_ERROR], end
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
        is_a_bystander = is_native and words.startswith("Thread")
        raised.is_ignored = is_a_bystander or bool(_IGNORED.search(f"{self._line_before} {words}"))

    def _take_frame(self, start: int, end: int, frame: Location) -> None:
        raised = self._open or self._begin(start, end)
        raised.frames.insert(0 if raised.is_native else len(raised.frames), frame)
        raised.end = end

    def _take_source(self, end: int, words: str, raised: Raised) -> None:
        frame, arrow = raised.frames[-1], _ARROW.match(words)
        if arrow:
            line, source = int(arrow["line"]), arrow["source"].strip(_DECORATION)
        elif self._awaits_source:
            line, source = frame.line, words
        else:
            return
        where = (frame.file, line, frame.function, source[:_LONGEST_ERROR], frame.in_notebook)
        raised.frames[-1], raised.end, self._awaits_source = Location(*where), end, False

    def _take_error(self, start: int, end: int, words: str) -> None:
        raised = self._open if self._open and not self._open.is_native else self._begin(start, end)
        raised.error, raised.error_start, raised.end = words[:_LONGEST_ERROR], start, end
        self._open, self._awaits_message = None, words.endswith(":") and "Interrupt" not in words

    def _is_an_oddly_named_error(self, line: str, words: str) -> bool:
        is_due = self._open is not None and bool(self._open.frames) and not self._open.is_native
        is_due = is_due and "Warning" not in words.partition(":")[0]
        return is_due and not line.startswith("    ") and bool(_ANY_EXCEPTION.match(words))


def _lines(text: str) -> Iterator[tuple[int, int, str]]:
    """Each with its start and end. Lines that a terminal wrapped are joined again."""
    lines = text.split("\n")
    lengths = Counter(map(len, lines))
    width = max(lengths) if lengths[max(lengths)] >= 2 and "\u2502" not in text else None
    start, parts = 0, list[str]()
    for number, line in enumerate(lines, 1):
        parts.append(line)
        following = lines[number] if number < len(lines) else ""
        if len(line) == width and following.strip() and not _begins_anew(following):
            continue
        whole = "".join(parts)
        is_flattened = 'File "' in whole and whole.lstrip(_DECORATION).rfind('File "') > 0
        if is_flattened or _HEADER.search(whole):
            whole = _BEGAN_A_LINE.sub("\n", whole)
        at = start
        for piece in whole.split("\n"):
            yield at, at + len(piece), piece[:_LONGEST_LINE]
            at += len(piece) + 1
        start, parts = start + len(whole) + len(parts), []


def _begins_anew(line: str) -> bool:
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
        return None  # Such as "admitted 10:30 in oncology".
    in_notebook = "cell" in parts or is_notebook_cell(file.replace("\\", "/"))
    line, function = int(parts.get("line") or 0), parts.get("function") or ""
    return Location(file, line, function, in_notebook=in_notebook)


def _is_users(frame: Location) -> bool:
    file = frame.file.replace("\\", "/")
    is_compiled = file.endswith((".pyx", ".pxi", ".c", ".cc", ".cpp"))
    return bool(frame.line) and not is_compiled and (frame.in_notebook or Frame("", file).is_users)
