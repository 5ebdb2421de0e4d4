"""This module redacts a recording, and lists its text for the user to read before it is saved.

Redaction keeps what the rules need to judge the job. Any text that is not named here counts as free
text, so a new field is redacted from the start.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass, replace
from typing import Any

from gpumon.model.hosts import Host
from gpumon.model.readings.exits import ExitReport
from gpumon.model.readings.jobs import Framework, Job, JobReading
from gpumon.model.readings.profiles import ArrayLayout, Frame, Source
from gpumon.model.readings.progress import Position
from gpumon.model.readings.samples import Machine, Sample
from gpumon.model.readings.slurm import Scheduled
from gpumon.model.results.recordings import Message, Recorded
from gpumon.model.safe.arguments import arguments_to_share
from gpumon.model.safe.code import bare_line
from gpumon.model.safe.words import free_text
from gpumon.model.selftest.changes import Output, Variable
from gpumon.model.selftest.facts import Build, Computer, Facts, Package
from gpumon.model.source_lines import Line, Location, LogSummary
from gpumon.model.wire.protocol import GpuResets, Outage, ReadPosition, ReadStacks, Reply
from gpumon.reports.redaction import redacted, redacted_code, without_names

_CARD_ID = re.compile(r"\bGPU-[0-9a-f]+(?:-[0-9a-f]+)*\b")
# The second group is a library's own layout. It must survive even if the user is called "data".
_INSIDE_A_LIBRARY = re.compile(r"(.*-packages|.*/lib(?:64)?/python[\d.]+t?|.*/Lib)(/.*)")
# Python or a library generates these file names, and the rules recognise them.
_GENERATED = re.compile(
    r"(.*?)(/ipykernel_\d+/-?\d+\.py|<ipython-input-[\w-]+>|/__autograph_generated_file\w+\.py)"
)
_JOB_ID = re.compile(r"\d+-[\d.]+")
_VERSION = re.compile(r"[\w.+!-]{1,60}")
_NUMERIC = re.compile(r"[\d:.TZ+ -]{1,40}")
_MOST_CACHED_TEXTS = 20_000
_Rule = Callable[[Any], Any]
_HEADINGS: dict[str, tuple[type, ...]] = {
    "The job": (Job,),
    "What gpumon made of its output": (LogSummary, Output),
    "Your code": (Line,),
    "Your files and functions": (Source,),
    "Its environment": (Facts,),
}
_OTHER, _LIBRARIES = "The machine, and other readings", "Libraries' files and functions"


class RecordingRedactor:
    """Use one redactor for each recording, so that hosts and cards keep their stand-in names."""

    def __init__(self, private_words: Iterable[str]) -> None:
        self._words = set(private_words)
        self._hosts: dict[str, str] = {}
        self._cards: dict[str, str] = {}
        self._numbers: dict[str, int] = {}
        self._texts: dict[str, str] = {}
        self._rules: dict[type, dict[str, _Rule]] = {
            Machine: {"user": lambda _: None, "gpu_holders": lambda _: ()},
            Outage: {"detail": lambda _: None},  # It holds ssh's whole output, with any banner.
            Computer: {"private_words": lambda _: (), "gpu_resets": self._times},
            Job: {
                "id": self._kept_if(_JOB_ID),
                "started_as": lambda text: text and "a run",
                "arguments": self._arguments,
            },
            # A part of a history would replay to another best epoch, so none of it is recorded.
            JobReading: {"results": lambda _: ()},
            ExitReport: {"results": lambda _: ()},
            Scheduled: {"job_id": lambda text: text, "nodes": lambda _: ""},
            ReadStacks: {"job_id": self._kept_if(_JOB_ID)},
            ReadPosition: {"job_id": self._kept_if(_JOB_ID)},
            Framework: {"version": self._kept_if(_VERSION)},
            Package: dict.fromkeys(("version", "conda_build"), self._kept_if(_VERSION)),
            Variable: {"value": self._kept_if(_NUMERIC)},
            GpuResets: {"times": self._times},
            Build: {"requires": lambda texts: tuple(map(self._own_text, texts))},
            Position: {"loop": lambda name: f"loop {self._number_of(name)}" if name else name},
            Source: {"file": self._file},
            Location: {"file": self._file, "source": self._code},
            ArrayLayout: {"name": self._code},
            LogSummary: dict.fromkeys(("title", "fix", "error"), self._own_text),
            Output: {"text": self._own_text},
        }

    def redact(self, host: Host, message: Message) -> Recorded:
        """Redact a message. The caller must already have removed whatever the job printed."""
        if host not in self._hosts:
            is_generic = host.is_on_this_computer or not host.is_real
            self._hosts[host] = host if is_generic else f"machine-{len(self._hosts) + 1}"
            self._learn(host.private_words)
        if isinstance(message, Sample):
            self._learn([message.machine.user or ""])
        elif isinstance(message, Reply) and isinstance(message.answer, Facts):
            self._learn(message.answer.computer.private_words)
        return Recorded(self._hosts[host], self._value(message))

    def _learn(self, words: Iterable[str]) -> None:
        new = set(words) - self._words
        if new:
            self._words |= new
            self._texts.clear()

    def _value(self, value: Any) -> Any:
        if type(value) is str:  # This excludes members of enums.
            return self._text(value)
        if isinstance(value, tuple):
            return tuple(map(self._value, value))
        if isinstance(value, Frame):
            return self._frame(value)
        if isinstance(value, Line):
            return Line(value.number, self._code(bare_line(value).text))
        if is_dataclass(value) and not isinstance(value, type):
            rules, names = self._rules.get(type(value), {}), (each.name for each in fields(value))
            parts = {name: rules.get(name, self._value)(getattr(value, name)) for name in names}
            return replace(value, **parts)
        return value

    def _kept_if(self, pattern: re.Pattern[str]) -> _Rule:
        return lambda text: text if text and pattern.fullmatch(text) else self._value(text)

    def _times(self, times: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(self._kept_if(_NUMERIC), times))

    def _frame(self, frame: Frame) -> Frame:
        is_a_library = not frame.is_users and _INSIDE_A_LIBRARY.fullmatch(frame.file)
        function = frame.function if is_a_library else self._text(frame.function)
        return Frame(function, self._file(frame.file), frame.line)

    def _file(self, file: str) -> str:
        library = None if Frame("", file).is_users else _INSIDE_A_LIBRARY.fullmatch(file)
        parts = library or _GENERATED.fullmatch(file)
        return self._text(parts[1]) + parts[2] if parts else self._text(file)

    def _code(self, code: str) -> str:
        return redacted_code(code, self._words)

    def _arguments(self, words: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(without_names(word, self._words) for word in arguments_to_share(words))

    def _own_text(self, text: str) -> str:
        return redacted(text, self._words)

    def _text(self, text: str) -> str:
        if text not in self._texts:
            if len(self._texts) >= _MOST_CACHED_TEXTS:
                self._texts.clear()
            plain = free_text(_CARD_ID.sub(self._card_name, text), self._stand_in)
            self._texts[text] = without_names(plain, self._words)
        return self._texts[text]

    def _stand_in(self, word: str) -> str:
        """Give each hidden word a number, so that two files with hidden names stay distinct."""
        return f"hidden-{self._number_of(word)}"

    def _number_of(self, text: str) -> int:
        return self._numbers.setdefault(text, len(self._numbers) + 1)

    def _card_name(self, found: re.Match[str]) -> str:
        """Return a card's stand-in name. CUDA_VISIBLE_DEVICES may hold only the start of its id."""
        known = (name for uuid, name in self._cards.items() if uuid.startswith(found[0]))
        name = next(known, None)
        return name or self._cards.setdefault(found[0], f"GPU-n{len(self._cards):02}")


def texts_in(records: Iterable[object]) -> str:
    """Return each text of a recording once, under headings. All else in it is numbers."""
    found: dict[str, dict[str, None]] = {title: {} for title in (*_HEADINGS, _OTHER, _LIBRARIES)}

    def visit(value: object, heading: str, label: str = "") -> None:
        if isinstance(value, Frame):
            heading = "Your files and functions" if value.is_users else _LIBRARIES
            value, label = f"{value.file}: {value.function}", ""
        elif isinstance(value, Job) and value.arguments:
            value = replace(value, arguments=(" ".join(value.arguments),))
        if type(value) is str and value.strip():
            found[heading][label + value.strip()] = None
        elif isinstance(value, tuple):
            for item in value:
                visit(item, heading, label)
        elif is_dataclass(value):
            own = next((t for t, kinds in _HEADINGS.items() if isinstance(value, kinds)), heading)
            for name, item in vars(value).items():
                visit(item, own, "" if name in ("text", "file") else f"{name.replace('_', ' ')}: ")

    visit(tuple(records), _OTHER)
    parts = ([title, *(f"  {text}" for text in texts)] for title, texts in found.items() if texts)
    return "\n\n".join(map("\n".join, parts))
