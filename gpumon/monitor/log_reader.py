"""Endings reach the log reader through this module, which loads it only once a job has failed."""

from gpumon.analysis.endings.outcomes import LogReader
from gpumon.model.results.findings import Catalogue
from gpumon.model.results.logs import LogReport


def _read(text: str) -> LogReport:
    from gpumon.analysis.logs.reader import read_log
    from gpumon.monitor.knowledge import knowledge

    return read_log([text], knowledge())


def _catalogue() -> Catalogue:
    from gpumon.monitor.knowledge import knowledge

    return knowledge().catalogue


LOG_READER = LogReader(_read, _catalogue)
