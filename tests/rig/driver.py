"""The stand-in NVML library, which the real nvidia-ml-py loads."""

import subprocess
from pathlib import Path

STANDINS = Path(__file__).parent / "standins"
CARD = 'gpu name="NVIDIA GeForce RTX 3070" cc=8.6 mem_total=8192 temp=64 power=92'


def build_library(folder, source="nvml.c", name="libnvidia-ml.so.1"):
    command = ["gcc", "-O2", "-shared", "-fPIC", "-o", folder / name]
    subprocess.run([*command, STANDINS / source], check=True)
    return folder


class StandInDriver:
    def __init__(self, library_folder, folder):
        self.state = folder / "gpu.state"
        self.variables = {"LD_LIBRARY_PATH": str(library_folder), "FAKE_GPU_STATE": str(self.state)}
        self.system = "system driver=570.86.15"
        self.set(CARD)

    def set(self, *lines):
        draft = self.state.with_suffix(".new")
        draft.write_text("\n".join([self.system, *lines]) + "\n")
        draft.replace(self.state)
