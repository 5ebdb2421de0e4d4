"""This module gets the exit status of a process that is not our child, as the kernel allows."""

import contextlib
import ctypes
import os
import re
import select
import socket
import struct
import sys
import threading
from pathlib import Path
from typing import NamedTuple, Optional

from gpumon.agent.system.linux_usage import read_small_file
from gpumon.model.readings.exits import Status

assert sys.platform == "linux"

import fcntl  # noqa: E402

_PIDFD_OPEN = 434
_PIDFD_GET_INFO, _INFO_EXIT, _INFO_SIZE, _INFO_EXIT_CODE = 0xC040FF0B, 0x8, 64, 60
_PIDFD_KEEPS_THE_STATUS_FROM, _CONNECTOR_IS_OPEN_TO_USERS_FROM = (6, 15), (6, 6)
_MOST_WATCHED = 400
"""Each watched process takes a file descriptor, of which the agent usually may have 1024."""
# These indexes count the fields of /proc/PID/stat that follow the name.
_STATE, _START, _EXIT_CODE = 0, 19, 49
_CONNECTOR, _LISTEN, _EXITS, _NLMSG_DONE = 11, 1, 0x80000000, 3
_EXIT_EVENT = struct.Struct("=36xI12xIII")
_FIRST_PID_NAMESPACE = "pid:[4026531836]"


class _Watched(NamedTuple):
    pidfd: Optional[int]
    start: Optional[bytes]
    """The start time is None if /proc would hide the exit code from us, and show 0 for it."""


class LinuxExitStatuses:
    """From Linux 6.15 a pidfd keeps the status. Before that, a thread has to catch it."""

    def __init__(self, release: Optional[str] = None) -> None:
        numbers = re.findall(r"\d+", release or Path("/proc/sys/kernel/osrelease").read_text())
        self._release = tuple(map(int, numbers[:2]))
        self._watched: dict[int, _Watched] = {}
        self._caught: dict[int, int] = {}
        self._catcher: Optional[_Catcher] = None

    def watch(self, pid: int) -> None:
        if pid in self._watched or len(self._watched) >= _MOST_WATCHED:
            return
        # conda's Python lacks os.pidfd_open.
        pidfd = ctypes.CDLL(None).syscall(_PIDFD_OPEN, pid, 0)
        start = None
        with contextlib.suppress(OSError, IndexError):
            os.readlink(f"/proc/{pid}/cwd")  # This needs the same right as reading the exit code.
            start = _stat(pid)[_START]
        self._watched[pid] = _Watched(pidfd if pidfd >= 0 else None, start)
        if self._release < _PIDFD_KEEPS_THE_STATUS_FROM:
            has_connector = self._release >= _CONNECTOR_IS_OPEN_TO_USERS_FROM
            self._catcher = self._catcher or _Catcher(self, has_connector)
            if pidfd >= 0:
                self._catcher.add(pidfd, pid)

    def status(self, pid: int) -> Optional[Status]:
        self.read_zombie(pid)
        found = self._caught.get(pid)
        if found is None and self._release >= _PIDFD_KEEPS_THE_STATUS_FROM:
            found = self._kept_by_pidfd(pid)
        if found is None:
            return None
        signal, code = found & 0x7F, found >> 8 & 0xFF
        return Status.of(-signal if signal else code)

    def forget(self, pid: int) -> None:
        watched = self._watched.pop(pid, None)
        self._caught.pop(pid, None)
        if watched and watched.pidfd is not None:
            os.close(watched.pidfd)
        if self._catcher and not self._watched:
            self._catcher.close()
            self._catcher = None

    def close(self) -> None:
        for pid in list(self._watched):
            self.forget(pid)

    def catch(self, pid: int, wait_status: int) -> None:
        if pid in self._watched:
            self._caught.setdefault(pid, wait_status)

    def read_zombie(self, pid: int) -> None:
        """Read an ended process's status, which works only until its parent has collected it."""
        with contextlib.suppress(OSError, LookupError, ValueError):
            fields = _stat(pid)
            if fields[_STATE] in b"ZX" and fields[_START] == self._watched[pid].start:
                self.catch(pid, int(fields[_EXIT_CODE]))

    def _kept_by_pidfd(self, pid: int) -> Optional[int]:
        watched = self._watched.get(pid)
        if watched is None or watched.pidfd is None:
            return None
        with contextlib.suppress(OSError):
            asked = struct.pack("=Q", _INFO_EXIT).ljust(_INFO_SIZE, b"\0")
            info = fcntl.ioctl(watched.pidfd, _PIDFD_GET_INFO, asked)
            if struct.unpack_from("=Q", info)[0] & _INFO_EXIT:
                return int(struct.unpack_from("=i", info, _INFO_EXIT_CODE)[0])
        return None


class _Catcher:
    """This thread listens to the kernel's process connector, and races parents to their zombies."""

    def __init__(self, owner: LinuxExitStatuses, has_connector: bool) -> None:
        self._owner, self._pids = owner, dict[int, int]()
        self._poll = select.epoll()
        self._stop, self._stopper = socket.socketpair()
        self._connector = _open_connector() if has_connector else None
        for source in filter(None, (self._stop, self._connector)):
            self._poll.register(source, select.EPOLLIN)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def add(self, pidfd: int, pid: int) -> None:
        self._pids[pidfd] = pid
        self._poll.register(pidfd, select.EPOLLIN | select.EPOLLONESHOT)

    def close(self) -> None:
        self._stopper.close()
        self._thread.join()
        self._poll.close()
        for source in filter(None, (self._stop, self._connector)):
            source.close()

    def _run(self) -> None:
        while True:
            for descriptor, _ in self._poll.poll():
                if descriptor == self._stop.fileno():
                    return
                if self._connector and descriptor == self._connector.fileno():
                    self._read_event(self._connector)
                else:
                    self._owner.read_zombie(self._pids[descriptor])

    def _read_event(self, connector: socket.socket) -> None:
        with contextlib.suppress(OSError, struct.error):
            message, (sender, _) = connector.recvfrom(256)
            kind, thread, pid, wait_status = _EXIT_EVENT.unpack_from(message)
            if sender == 0 and kind == _EXITS and thread == pid:
                self._owner.catch(pid, wait_status)


def _open_connector() -> Optional[socket.socket]:
    """Return the connector, or None in WSL or a container, whose pids it does not use."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        if os.readlink("/proc/self/ns/pid") == _FIRST_PID_NAMESPACE:
            connector = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _CONNECTOR)
            stack.enter_context(connector).setblocking(False)
            connector.bind((0, 1))
            request = struct.pack("=4I2H2I", 1, 1, 0, 0, 8, 0, _LISTEN, _EXITS)
            connector.send(struct.pack("=I2H2I", 16 + len(request), _NLMSG_DONE, 0, 0, 0) + request)
            stack.pop_all()
            return connector
    return None


def _stat(pid: int) -> list[bytes]:
    return read_small_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()
