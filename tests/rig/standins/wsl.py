"""Stands in for wsl.exe. A distribution is a home folder under FAKE_WSL, with a bare Python.

`running` there lists those that run. One with a file `alone` gets a pid namespace of its own.
With `--user root`, the program `as-root` there runs the command, if there is one.
"""

import os
import sys
from pathlib import Path

state = Path(os.environ["FAKE_WSL"])
running = (state / "running").read_text().split()
if sys.argv[1:] == ["--list", "--quiet"]:
    running = [home.name for home in state.iterdir() if (home / ".cache").exists()]
if sys.argv[1] == "--list":
    codec = "utf-8" if os.environ.get("WSL_UTF8") == "1" else "utf-16-le"
    lines = running or ["Es werden keine Distributionen ausgeführt."]
    sys.stdout.buffer.write("".join(f"{line}\r\n" for line in lines).encode(codec))
    sys.exit(0 if running else 255)

name, command = (
    sys.argv[sys.argv.index("--distribution") + 1],
    sys.argv[sys.argv.index("--exec") + 1 :],
)
with (state / "visits").open("a") as visits:
    as_root = ["as root"] if "--user" in sys.argv else []
    print(name, "running" if name in running else "stopped", *as_root, file=visits)
home = state / name
home.mkdir(exist_ok=True)
os.chdir(home)
os.write(1, "wsl: A localhost proxy was detected.\r\n".encode("utf-16-le"))
if (home / "no-python").exists():
    sys.exit("<3>WSL (8) ERROR: CreateProcessCommon:559: execvpe(python3) failed: No such file")
variables = {
    key: os.environ[key] for key in ("LD_LIBRARY_PATH", "FAKE_GPU_STATE") if key in os.environ
}
if "--user" in sys.argv and (state / "as-root").exists():
    command = [str(state / "as-root"), *command]
# Windows' own programs are on PATH inside a distribution.
variables |= {
    "HOME": str(home),
    "WSL_DISTRO_NAME": name,
    "PATH": f"{state}/bare/bin:/usr/bin:/bin:{state}/bin",
}
if (home / "alone").exists():
    script = f'{(home / "alone").read_text()}\nexec "$@"'
    command = [
        "unshare",
        "--pid",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-c",
        script,
        "sh",
        *command,
    ]
os.execvpe(command[0], command, variables)
