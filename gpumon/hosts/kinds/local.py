"""The local host is the system that the app runs on. Its agent is a child process."""

import os

from gpumon.children import module_command
from gpumon.hosts.agent_connection import AgentConnection
from gpumon.model.hosts import Host


class LocalHost(Host):
    is_local = is_on_this_computer = True
    label = "This computer"

    @classmethod
    def accepts(cls, name: str) -> bool:
        return name == "local"

    def connect(self) -> AgentConnection:
        return AgentConnection(self, module_command("gpumon.agent.server"))

    @property
    def vs_code_flags(self) -> list[str]:
        return []

    def path_here(self, file: str) -> str:
        return os.path.normpath(file)


KIND = LocalHost
