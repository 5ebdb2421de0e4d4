"""Windows' event log tells of GPU resets, crashes and low memory. Its XML is never translated."""

import re
import subprocess
from dataclasses import replace
from typing import Optional

from gpumon.children import detached
from gpumon.model.readings.exits import ExitReport

_RESETS = (
    "(Provider[@Name='Display'] and EventID=4101) or (Provider[@Name='nvlddmkm'] and EventID=153)"
)
_LOW_MEMORY = "Provider[@Name='Microsoft-Windows-Resource-Exhaustion-Detector'] and EventID=2004"
_CRASHES = "Provider[@Name='Application Error'] and EventID=1000"
_LOW_MEMORY_IS_LOGGED_EVERY_S = 330
"""gpumon assumes that Windows repeats this event only about every five minutes."""
_CRASHED_WITHIN_S = 120
"""A crash this recent is the job's if it has the job's pid (heuristic)."""
_MODULE, _PID = 3, 8
"""A crash event has its fields at these indexes. They have no names before Windows 11."""


def gpu_resets(within_s: float) -> tuple[str, ...]:
    return times_in(_events("System", _RESETS, within_s))


def with_events(report: ExitReport) -> ExitReport:
    """Add what the event log says about a job that has just failed."""
    pids = [each.pid for each in (report.main, *report.workers)]
    low_memory = _events("System", _LOW_MEMORY, _LOW_MEMORY_IS_LOGGED_EVERY_S)
    crashes = _events("Application", _CRASHES, _CRASHED_WITHIN_S)
    return replace(
        report,
        ran_out_of_ram=names_any_of(low_memory, pids) or None,
        faulting_module=faulting_module(crashes, pids),
    )


def times_in(xml: bytes) -> tuple[str, ...]:
    """Return the times of GPU resets, which are event 4101, or an event 153 that mentions TDR."""
    of_nvidia = [event for event in xml.split(b"</Event>") if b"nvlddmkm" in event]
    resets = [event for event in of_nvidia if b">4101<" in event or b"TDR" in event]
    times = (re.search(rb"SystemTime=.([\d-]+)T(\d+:\d+)", event) for event in resets)
    minutes = (f"{found[1].decode()} {found[2].decode()} UTC" for found in times if found)
    return tuple(dict.fromkeys(minutes))[:5]


def names_any_of(xml: bytes, pids: list[int]) -> bool:
    """Return whether an event 2004 lists one of these processes among the largest in memory."""
    return any(int(pid) in pids for pid in re.findall(rb"<ID>(\d{1,10})</ID>", xml))


def faulting_module(xml: bytes, pids: list[int]) -> Optional[str]:
    for event in xml.split(b"</Event>"):
        data = re.findall(rb"<Data(?: [^>]*?)?(?:/>|>([^<]*)</Data>)", event)
        has_a_pid = len(data) > _PID and re.fullmatch(rb"(0x)?[0-9a-fA-F]{1,8}", data[_PID])
        if has_a_pid and int(data[_PID], 16) in pids and data[_MODULE] != b"unknown":
            return str(data[_MODULE].decode(errors="replace"))
    return None


def _events(log: str, which: str, within_s: float) -> bytes:
    recent = f"TimeCreated[timediff(@SystemTime) <= {within_s * 1000:.0f}]"
    query = f"/q:*[System[({which}) and {recent}]]"
    command = ["wevtutil", "qe", log, query, "/c:40", "/rd:true", "/f:xml"]
    try:
        events = subprocess.run(command, input=b"", capture_output=True, timeout=3, **detached())
    except (OSError, subprocess.TimeoutExpired):
        return b""
    return bytes(events.stdout)
