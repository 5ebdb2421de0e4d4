"""Each user runs one gpumon. A second launch hands its flags to the first, and exits."""

import ctypes
import os
import socket as sockets
import struct
import sys
import time
import zlib
from pathlib import Path

from PySide6.QtCore import QLockFile, QObject, QSysInfo, Signal
from PySide6.QtNetwork import QAbstractSocket, QLocalServer, QLocalSocket

from gpumon.atomic_files import make_private, make_private_folder
from gpumon.model.errors import UserError

_TRIES = 50
_TRY_MS = 200
_ANY_PROCESS = -1
_TOKEN = "XDG_ACTIVATION_TOKEN"
_IS_LINUX = sys.platform == "linux"


class SingleInstance(QObject):
    asked = Signal(str)

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        # A home folder can be shared, and a lock from another machine never looks stale.
        machine = zlib.crc32(QSysInfo.machineHostName().encode())
        # A listening server is no lock: Windows lets a second one take the same name.
        self._lock = QLockFile(str(folder / f"instance-{machine:08x}.lock"))
        self._lock.setStaleLockTime(0)
        self._name = f"gpumon-{zlib.crc32(bytes(folder)):08x}"
        self._server = QLocalServer(self)
        options = QLocalServer.SocketOption
        # A socket in /tmp cannot be made on a full disk. One in Linux's abstract namespace can,
        # and its name is exclusive. Anyone may connect to it, so each end checks the other's user.
        self._server.setSocketOptions(
            options.AbstractNamespaceOption if _IS_LINUX else options.UserAccessOption
        )
        self._server.newConnection.connect(self._accept)

    def claim_or_hand_over(self, line: str) -> bool:
        """Return True if this is the only instance, or else send `line` to the other one.

        This retries for some seconds, as the other instance may be starting or quitting.
        """
        for _attempt in range(_TRIES):
            # This comes first, as the machine's name, and so the lock's, may have changed.
            if self._hand_over(line):
                return False
            if self._claim() and self._listen():
                return True
            time.sleep(_TRY_MS / 1000)
        raise UserError("another gpumon is running, but does not answer")

    def end_the_other(self) -> None:
        """Ask the running instance to quit, if there is one, and wait until it has gone."""
        for _attempt in range(_TRIES):
            if not self._hand_over("quit") and self._claim():
                self._lock.unlock()
                return
            time.sleep(_TRY_MS / 1000)
        raise UserError("the running gpumon does not quit")

    def release(self) -> None:
        self._server.close()
        self._lock.unlock()

    def _claim(self) -> bool:
        try:
            make_private_folder(self._folder)
        except OSError:
            return True  # Running twice is better than not running.
        if self._lock.tryLock(0):
            make_private(Path(self._lock.fileName()))
            return True
        return self._lock.error() != QLockFile.LockError.LockFailedError

    def _listen(self) -> bool:
        """Return False if another instance listens, as it can if no lock file could be written."""
        taken = QAbstractSocket.SocketError.AddressInUseError
        if self._server.listen(self._name) or self._server.serverError() != taken:
            return True
        self._lock.unlock()
        return False

    def _hand_over(self, line: str) -> bool:
        socket = QLocalSocket()
        if _IS_LINUX:
            socket.setSocketOptions(QLocalSocket.SocketOption.AbstractNamespaceOption)
        socket.connectToServer(self._name)
        if not (socket.waitForConnected(_TRY_MS) and _is_this_user(socket)):
            return False
        if sys.platform == "win32":  # Or the running app could only flash its taskbar button.
            ctypes.windll.user32.AllowSetForegroundWindow(_ANY_PROCESS)
        token = os.environ.get(_TOKEN, "")  # Wayland lets the app raise its window with this.
        socket.write(f"{line}\n{token}\n".encode())
        socket.waitForBytesWritten(1000)
        socket.waitForDisconnected(1000)
        return True

    def _accept(self) -> None:
        while socket := self._server.nextPendingConnection():
            socket.disconnected.connect(socket.deleteLater)
            if _is_this_user(socket):
                socket.readyRead.connect(self._read_messages)
            else:
                socket.abort()
        self._read_messages()

    def _read_messages(self) -> None:
        for socket in self._server.findChildren(QLocalSocket):
            if socket.isOpen() and socket.canReadLine():
                line, token = _read_line(socket), _read_line(socket)
                if token:
                    os.environ[_TOKEN] = token.replace("\0", "")
                socket.disconnectFromServer()
                self.asked.emit(line)


def _read_line(socket: QLocalSocket) -> str:
    return bytes(socket.readLine().data()).decode(errors="replace").strip()


def _is_this_user(socket: QLocalSocket) -> bool:
    if sys.platform == "linux":
        with sockets.fromfd(socket.socketDescriptor(), sockets.AF_UNIX, sockets.SOCK_STREAM) as own:
            credentials = own.getsockopt(sockets.SOL_SOCKET, sockets.SO_PEERCRED, 12)
        _pid, user, _group = struct.unpack("iII", credentials)
        return bool(user == os.geteuid())
    return True  # The pipe's access list admits no other user.
