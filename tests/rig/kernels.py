"""A real IPython kernel, as Jupyter starts it for a notebook."""

import subprocess
from pathlib import Path

from jupyter_client import BlockingKernelClient

from tests.rig.waiting import PATIENCE_S, wait_for


class Kernel:
    def __init__(self, processes, python, folder, **variables):
        file = folder / "kernel.json"
        variables["JPY_SESSION_NAME"] = str(folder / "cats.ipynb")
        command = [python, "-m", "ipykernel_launcher", "--transport=ipc", "-f", file]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = processes.start(command, variables, cwd=folder, **quiet)
        self.pid = self.process.pid
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.client = BlockingKernelClient(connection_file=str(file))
        self.client.load_connection_file()
        self.client.ip = str(Path(folder, self.client.ip))
        self.client.start_channels(hb=False)

    def run(self, cell, wait=True):
        # Otherwise the kernel drops a cell that comes just after an error.
        options = {"reply": True, "timeout": 3 * PATIENCE_S} if wait else {}
        return self.client.execute(cell, stop_on_error=False, **options)

    def close(self):
        self.client.stop_channels()
