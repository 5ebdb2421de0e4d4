"""This module describes how a Linux machine is set up for NVIDIA's driver."""

import contextlib
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

from gpumon.atomic_files import text_of
from gpumon.model.selftest.facts import Computer

_DEVICES = ("nvidia[0-9]*", "nvidiactl", "nvidia-uvm", "dxg")


def describe(general: Computer, root: Path = Path("/")) -> Computer:
    flags = re.search(r"^flags\s*:(.*)", text_of(root / "proc/cpuinfo"), re.MULTILINE)
    release = text_of(root / "proc/sys/kernel/osrelease")
    devices = sorted(file for pattern in _DEVICES for file in (root / "dev").glob(pattern))
    refused = [file for file in devices if not os.access(file, os.R_OK | os.W_OK)]
    module = re.search(
        r"Kernel Module.*? (\d+\.[\d.]+)", text_of(root / "proc/driver/nvidia/version")
    )
    secure_boot = next((root / "sys/firmware/efi/efivars").glob("SecureBoot-*"), None)
    in_a_container = any((root / sign).exists() for sign in (".dockerenv", "run/.containerenv"))
    group = None
    if refused and sys.platform != "win32":
        with contextlib.suppress(KeyError, OSError):
            group = refused[0].group()
    return replace(
        general,
        has_avx="avx" in flags[1].split() if flags else None,
        container=in_a_container or "KUBERNETES_SERVICE_HOST" in os.environ,
        # WSL 1 spells it with a capital.
        wsl=1 if "Microsoft" in release else 2 if "microsoft" in release else None,
        device_files=tuple(f"/dev/{file.name}" for file in devices),
        refused_device_files=tuple(f"/dev/{file.name}" for file in refused),
        device_group=group,
        kernel_driver=module[1] if module else None,
        nouveau=(root / "sys/module/nouveau").exists(),
        restricts_reading=restricts_reading(root),
        secure_boot=text_of(secure_boot).endswith("\x01") if secure_boot else None,
    )


def restricts_reading(root: Path = Path("/")) -> bool:
    return text_of(root / "proc/sys/kernel/yama/ptrace_scope").strip() == "1"
