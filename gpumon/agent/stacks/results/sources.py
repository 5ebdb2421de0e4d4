"""A source is a place in a job from which metrics can be read again and again."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Callable, Optional

from gpumon.agent.stacks.progress.values import Value
from gpumon.agent.stacks.results.metric_files import MetricFile
from gpumon.agent.stacks.results.study_database import URL_PREFIX, trials_in
from gpumon.model.training.libraries.optuna import STUDY_CLASS, Trials
from gpumon.model.training.library import LiveValue, ResultsReader
from gpumon.model.training.logbook import Logbook
from gpumon.model.training.metric_names import leading_name

Locate = Optional[Callable[[str], Path]]
"""This turns the job's name for a file into a path, unless no file may be opened."""


class Source:
    is_alive = True
    """This is False once nothing more can be read from the job's memory."""
    is_over = False
    """The last dump did not show the source's loop. A later one may, as a stack can be cut off."""
    is_sampled = False
    """A value is lost unless it is read before the next one replaces it."""
    logbooks: Iterable[Logbook] = ()
    place: float = 0
    length: Optional[int] = None
    """The source has got to this epoch, of this many. They set the pace of the reads."""

    @property
    def may_end_the_job(self) -> bool:
        return all(each.about.may_be_last and not each.about.trial for each in self.logbooks)

    @property
    def paths_to_note(self) -> Sequence[str]:
        """Return what the companion should note at the exit, beyond the trainers that it knows."""
        return ()

    def poll(self) -> None:
        raise NotImplementedError

    def finish(self, has_succeeded: bool = False) -> None:
        """Read the last values, as the loop is over. The caller may know that no error ended it."""
        raise NotImplementedError

    def take_exit(self, noted: Sequence[LiveValue], has_succeeded: bool) -> None:
        """Read the last values from the companion's note or from a file, as the job has ended."""
        raise NotImplementedError


class TrainerSource(Source):
    """This follows the object in which a known trainer keeps one fit's metrics."""

    def __init__(self, reader: ResultsReader, owner: LiveValue, locate: Locate) -> None:
        self._reader, self._owner, self._locate = reader, owner, locate
        self._identity: Optional[str] = None
        self._file: Optional[MetricFile] = None
        self.logbooks = (reader.logbook,)

    def follows(self, owner: LiveValue) -> bool:
        is_the_same = owner.address == self._owner.address and owner.is_a(self._reader.OWNER)
        is_the_same = is_the_same and owner.is_referenced
        return is_the_same and self._identity in (None, self._reader.identity(owner))

    def poll(self) -> None:
        if isinstance(self._owner, Value) and self.is_alive:
            # The address may by now be free, or be that of a later fit's object.
            owner = self._owner.again()
            self.is_alive = self.follows(owner)
            if self.is_alive and self._file:
                self._read(owner)
            elif self.is_alive:
                with self._reader.logbook.kept_only_if(lambda: self.follows(owner.again())):
                    self._read(owner)

    def finish(self, has_succeeded: bool = False) -> None:
        self.is_over = True
        self.poll()
        if not self.is_alive:
            self._read_file(has_succeeded)

    def take_exit(self, noted: Sequence[LiveValue], has_succeeded: bool) -> None:
        self.is_over = True
        for owner in filter(self.follows, noted):
            self._read(owner)
        self._read_file(has_succeeded)

    def _read(self, owner: LiveValue) -> None:
        reader, logbook = self._reader, self._reader.logbook
        self._identity = self._identity or reader.identity(owner)
        if self._identity is None:
            return
        is_complete = reader.read(owner)
        if not logbook.about.key:
            logbook.about = replace(logbook.about, key=self._identity)
        if reader.file and self._file is None:
            self._file = MetricFile(_paths_to(reader.file, self._locate))
        if self._file:
            self._read_file(is_complete)
        else:
            logbook.mark_final(is_complete or (self.is_over and not reader.is_sampled))
        has_ended = is_complete or self.is_over
        logbook.about = replace(logbook.about, ended_at=reader.reached if has_ended else None)
        leading = logbook.columns.get(leading_name(logbook.columns) or "")
        self.is_sampled = reader.is_sampled and not is_complete
        self.place = (leading.last_place or 0) if leading else 0
        self.length = None if has_ended else logbook.about.length

    def _read_file(self, is_complete: bool) -> None:
        file, reader = self._file, self._reader
        if file is None or reader.file is None:
            return
        for row in file.new_rows():
            reader.take_row(row)
        # A table gets each row at once, while events wait in a buffer until the fit has ended.
        has_all = is_complete or (self.is_over and reader.file.endswith(".csv"))
        if has_all and file.is_up_to_date:
            reader.logbook.mark_final()


class StudySource(Source):
    def __init__(self, study: LiveValue, locate: Locate) -> None:
        self._study = study
        url = study.at("_storage._backend.url").text or ""
        file = url.removeprefix(URL_PREFIX).partition("?")[0]
        self._database = _paths_to(file, locate) if url.startswith(URL_PREFIX) else []
        self._name = study.at("study_name").text
        self.trials = Trials(self._name or "")
        self.logbooks = self.trials.logbooks.values()

    @property
    def may_end_the_job(self) -> bool:
        return True

    def follows(self, study: LiveValue) -> bool:
        is_a_study = study.is_a(STUDY_CLASS) and study.is_referenced
        return is_a_study and study.at("study_name").text == self._name

    def poll(self) -> None:
        if isinstance(self._study, Value) and self.is_alive:
            study = self._study.again()
            self.is_alive = self.follows(study)
            if self.is_alive:
                self.trials.read(study)
                self.place = self.trials.ended

    def take_exit(self, noted: Sequence[LiveValue], has_succeeded: bool) -> None:
        for study in filter(self.follows, noted):
            self.trials.read(study)
        self._read_the_database()

    def finish(self, has_succeeded: bool = False) -> None:
        self.poll()
        if not self.is_over:
            self._read_the_database()
        self.is_over = True

    def _read_the_database(self) -> None:
        """Read the file only once the study is over, so that no trial has to wait for its lock."""
        file = next(filter(os.path.isfile, self._database), None)
        first = self.trials.first_open
        for trial in trials_in(file, self._name or "", first) if file else ():
            self.trials.take(trial)


def _paths_to(file: str, locate: Locate) -> list[Path]:
    """Return the path through the job's process, and one that outlasts it if there is such."""
    if locate is None:
        return []
    through_the_job = locate(file)
    lasting = Path(os.path.realpath(through_the_job))
    with contextlib.suppress(OSError):
        if lasting.parent.samefile(through_the_job.parent):  # A container's paths are not ours.
            return [through_the_job, lasting]
    return [through_the_job]
