"""Remote machines that are really this one: a stand-in for WSL, and a real sshd on loopback."""

import getpass
import os
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
import venv
from pathlib import Path

from tests.rig.driver import STANDINS
from tests.rig.miniature import write
from tests.rig.waiting import wait_for

_UNPACKED = Path(sys.prefix, "tools")


def server_program(name):
    """packaging/test.sh unpacks servers into the environment, as installing would start them."""
    folders = [_UNPACKED / "usr/sbin", _UNPACKED / "usr/bin", "/usr/sbin", os.environ["PATH"]]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    assert found, f"{name} is missing; packaging/test.sh fetches it"
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def can_unshare():
    command = ["unshare", "--pid", "--fork", "--mount-proc", "true"]
    return subprocess.run(command, stderr=subprocess.DEVNULL).returncode == 0


def program(path, *command):
    write(path, f'#!/bin/sh\nexec {" ".join(map(str, command))} "$@"\n').chmod(0o755)
    return path


class Wsl:
    def __init__(self, folder):
        self.folder = folder
        venv.create(folder / "bare", symlinks=True)
        runs = (f"env FAKE_WSL={folder}", sys.executable, STANDINS / "wsl.py")
        self.program = program(folder / "bin/wsl.exe", *runs)
        write(folder / "visits")
        self.run()

    def run(self, *distributions):
        write(self.folder / "running.new", " ".join(distributions)).replace(self.folder / "running")

    @property
    def visits(self):
        return (self.folder / "visits").read_text().splitlines()

    def serve_wine(self):
        """Gives the server that standins/wsl_relay.c talks to."""
        wsl = self.program

        class Relay(socketserver.StreamRequestHandler):
            rbufsize = 0

            def handle(self):
                words = [line.decode().rstrip("\n") for line in iter(self.rfile.readline, b"\n")]
                subprocess.run([wsl, *words], stdin=self.connection, stdout=self.connection)

        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server


def _make_key(path):
    path.unlink(missing_ok=True)
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", path], check=True)


class Sshd:
    """`lab` is its name in the config that the `ssh` in its `bin` folder uses."""

    def __init__(self, folder, processes, variables):
        self.folder, self._processes, self.port = folder, processes, free_port()
        self.known_hosts = folder / "known hosts"
        venv.create(folder / "bare", symlinks=True)
        remote = {**variables, "HOME": folder, "PATH": f"{folder}/bare/bin:/usr/bin:/bin"}
        settings = self.prepare(
            folder, " ".join(f"{name}={value}" for name, value in remote.items())
        )
        write(folder / "sshd_config", f"{settings}ListenAddress 127.0.0.1:{self.port}\n")
        write(
            folder / "config",
            f"Host lab\nHostName 127.0.0.1\nPort {self.port}\nHost *\nUser {getpass.getuser()}\n"
            f"IdentityFile {folder}/user_key\nIdentityAgent none\n"
            f'UserKnownHostsFile "{self.known_hosts}"\n'
            "GlobalKnownHostsFile none\nStrictHostKeyChecking no\n",
        )
        program(folder / "bin/ssh", shutil.which("ssh"), "-F", folder / "config")
        self.start()

    @staticmethod
    def prepare(folder, variables):
        """Makes the keys, and gives the server's settings."""
        for name in ("host_key", "user_key"):
            _make_key(folder / name)
        settings = {
            "HostKey": folder / "host_key",
            "AuthorizedKeysFile": folder / "user_key.pub",
            "SetEnv": variables,
            "PidFile": "none",
            "StrictModes": "no",
            "PermitRootLogin": "prohibit-password",
            "PasswordAuthentication": "no",
        }
        for part in ("session", "auth"):  # Newer releases come in parts.
            for path in _UNPACKED.glob(f"usr/lib/openssh/sshd-{part}"):
                settings[f"Sshd{part.capitalize()}Path"] = path
        return "".join(f"{key} {value}\n" for key, value in settings.items())

    def make_key(self, name):
        _make_key(self.folder / name)

    def be_known(self):
        write(
            self.known_hosts,
            f"[127.0.0.1]:{self.port} {(self.folder / 'host_key.pub').read_text()}",
        )

    def start(self):
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        command = [server_program("sshd"), "-D", "-f", self.folder / "sshd_config"]
        self._server = self._processes.start([*command, "-E", self.folder / "log"])
        wait_for(lambda: is_listening(self.port), lambda: (self.folder / "log").read_text())

    def stop(self):
        self._processes.end(self._server)
