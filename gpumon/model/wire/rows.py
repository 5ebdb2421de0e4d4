"""An agent describes each job once, and then sends each sample as a row that refers to it by id."""

from dataclasses import fields
from typing import Any, Optional, Union

from gpumon.model.readings.jobs import Job
from gpumon.model.readings.samples import Sample
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import FromAgent

_JOBS_COLUMN = [field.name for field in fields(Sample)].index("jobs")


class RowWriter:
    def __init__(self) -> None:
        self._described: dict[str, Job] = {}

    def encode(self, sample: Sample) -> str:
        """Return a line for each job that is new or has changed, followed by the sample's row."""
        jobs = {reading.job.id: reading.job for reading in sample.jobs}
        changed = [job for job in jobs.values() if self._described.get(job.id) is not job]
        self._described = jobs
        # A description is sent only once, so it starts on a new line, after any noise of a shell.
        described = "".join(f"\n{codec.encode(job)}\n" for job in changed)
        return described + codec.encode_row(sample, _id_or_row)


class RowReader:
    """One reader follows one run of one agent, since a new agent describes its jobs again."""

    def __init__(self) -> None:
        self._described: dict[str, Job] = {}

    def decode(self, line: str) -> Optional[FromAgent]:
        """Return the message on a line, or None for a job's description, or raise WireError."""
        if line.startswith("["):
            sample: Sample = codec.decode(line, Sample, self._fill_in_jobs)
            self._described = {reading.job.id: reading.job for reading in sample.jobs}
            return sample
        message: Union[FromAgent, Job] = codec.decode(line, Union[FromAgent, Job])
        if isinstance(message, Job):
            self._described[message.id] = message
            return None
        return message

    def _fill_in_jobs(self, row: list[Any]) -> list[Any]:
        for reading in row[_JOBS_COLUMN]:
            reading[0] = self._described[reading[0]]
        return row


def _id_or_row(record: object) -> object:
    return record.id if type(record) is Job else codec.row_of(record)
