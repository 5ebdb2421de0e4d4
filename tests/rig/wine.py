"""Windows under Wine, and all that Wine needs and Windows does not. It needs micromamba.

What is slow to fetch is kept in GPUMON_WINE_FOLDER, or the user's cache.
"""

import os
import re
import shutil
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import pefile
import platformdirs

from tests.rig.driver import STANDINS
from tests.rig.kept import made_once

CHECKOUT = Path(__file__).parents[2]
KEPT = Path(
    os.environ.get("GPUMON_WINE_FOLDER", platformdirs.user_cache_path("gpumon-tests") / "wine")
)
USER = "Иван Петров"
# Python under Wine takes pipes as its standard streams, but not files.
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
# Wine 8's own C runtime lacks functions that NumPy needs, and its debugger hangs on a crash.
_OVERRIDES = (
    "mscoree=;mshtml=;winedbg.exe=d;winemenubuilder.exe=d;wbemprox=d;"
    "ucrtbase,vcruntime140,vcruntime140_1,msvcp140,msvcp140_1,msvcp140_2=n,b"
)
# Wine answers a process's cpu_times() with the caller's own, but its threads' are right.
# Each thread's last times are kept, as the sum would otherwise fall when one ends.
_CPU_TIMES = """
_seen_threads = {}
def _cpu_times(self):
    seen = _seen_threads.setdefault(self.pid, {})
    seen.update((t.id, t) for t in self.threads() if t >= seen.get(t.id, t))
    threads = seen.values()
    own = sum(t.user_time for t in threads), sum(t.system_time for t in threads)
    return ntp.pcputimes(*own, 0.0, 0.0)
Process.cpu_times = _cpu_times
"""
_QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def build_installer(folder, checkout=CHECKOUT):
    build = [sys.executable, checkout / "packaging/windows/build.py", "--fast", "--output", folder]
    subprocess.run(build, check=True, env={**os.environ, "PYTHONPATH": str(checkout)})
    return next(folder.glob("*-setup.exe"))


def compile_for_windows(target, source, *more):
    kind = ["-shared"] if target.suffix == ".dll" else []
    subprocess.run(
        ["x86_64-w64-mingw32-gcc", *kind, "-O2", "-o", target, source, *more], check=True
    )
    return target


def windows_python(name, version, *requirements):
    """A conda environment for Windows, with these wheels in it. Other wheels get a new one."""

    def make(home):
        _conda(home, f"python={version}")
        shutil.rmtree(home / "lib", ignore_errors=True)
        options = (
            f"-q --platform win_amd64 --python-version {version} --only-binary=:all: --upgrade"
        )
        pip = [sys.executable, "-m", "pip", "install", *options.split()]
        subprocess.run([*pip, "--target", home / "Lib/site-packages", *requirements], check=True)
        for library in home.glob("Library/bin/*.dll"):  # Wine's loader misses them there.
            # Conda hard-links its files, so to write over one would crash jobs in other homes.
            (home / library.name).unlink(missing_ok=True)
            shutil.copy(library, home)
        for symbols in [*home.glob("*.pdb"), *home.glob("DLLs/*.pdb")]:
            symbols.unlink()  # Under Wine 8, py-spy crashes on them at some lengths of path.

    wanted = (each.read_text() if isinstance(each, Path) else each for each in requirements)
    key = zlib.crc32(" ".join(wanted).encode())
    return made_once(KEPT / f"{name}-{key:x}", make) / "python.exe"


def _package(name, wanted):
    return made_once(KEPT / name, lambda prefix: _conda(prefix, "--no-deps", wanted))


def _conda(prefix, *packages):
    options = "create -q -y --platform win-64 -c conda-forge --override-channels"
    command = ["micromamba", *options.split(), "-r", KEPT / "mamba", "-p", prefix, *packages]
    subprocess.run(command, check=True, **_QUIET)


class Wine:
    """A new Windows, with the stand-in nvml.dll, and a user whose name is not Latin."""

    def __init__(self, folder, variables, installer):
        self._installer = installer
        self.variables = {
            **variables,
            "WINEPREFIX": str(folder),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": _OVERRIDES,
            "USER": USER,
            "LC_ALL": "C.UTF-8",
            "QT_QPA_PLATFORM": "windows",
        }
        self.system32 = folder / "drive_c/windows/system32"
        self.home = folder / "drive_c/users" / USER
        self.program = self.home / "AppData/Local/Programs/gpumon"
        self.cli = ["wine", self.program / "gpumon-cli.exe"]
        for command in ("wineboot -i", "winecfg -v win10"):
            self.run_quietly(*command.split())
        compile_for_windows(self.system32 / "nvml.dll", STANDINS / "nvml.c")
        shim = STANDINS / "bcryptprimitives.c"
        compile_for_windows(self.system32 / "bcryptprimitives.dll", shim, "-ladvapi32")
        self._add_icu()

    def close(self):
        """Ends the processes of this prefix, and of no other."""
        subprocess.run(["wineserver", "-k"], env={**os.environ, **self.variables})

    def install(self, *flags, installer=None):
        self.run_quietly(installer or self._installer, "/S", *flags)
        if not (self.program / "ucrtbase.dll").exists():
            shutil.copy(_package("ucrt", "ucrt") / "ucrtbase.dll", self.program)
        with (self.program / "Lib/site-packages/psutil/_pswindows.py").open("a") as psutil:
            psutil.write(_CPU_TIMES)

    def run(self, *command, **variables):
        environment = {**os.environ, **self.variables, **variables}
        words = ["wine", *map(str, command)]
        return subprocess.run(
            words, env=environment, input="", capture_output=True, errors="replace"
        )

    def run_quietly(self, *command):
        """With no pipes, which Wine's server, or a program that it leaves running, would hold."""
        environment = {**os.environ, **self.variables}
        subprocess.run(
            ["wine", *command], env=environment, check=True, stderr=subprocess.DEVNULL, **_QUIET
        )

    def registry(self, key):
        return self.run("reg", "query", rf"HKCU\Software\{key}").stdout

    def _add_icu(self):
        """Windows has an icuuc.dll, which Qt needs. This one forwards to ICU's numbered names."""
        for name in ("icuuc78.dll", "icudt78.dll"):
            shutil.copy(_package("icu", "icu=78") / "Library/bin" / name, self.system32)
        with zipfile.ZipFile(next(self._installer.parent.glob("*-portable.zip"))) as portable:
            qt = pefile.PE(
                data=portable.read("gpumon/Lib/site-packages/PySide6/Qt6Core.dll"), fast_load=True
            )
        qt.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
        (icu,) = [each for each in qt.DIRECTORY_ENTRY_IMPORT if re.match(b"icuuc", each.dll)]
        names = [each.name.decode() for each in icu.imports]
        exports = self.system32 / "icuuc.def"
        forwards = "".join(f"{name} = icuuc78.{name}_78\n" for name in names)
        exports.write_text(f"LIBRARY icuuc.dll\nEXPORTS\n{forwards}")
        compile_for_windows(self.system32 / "icuuc.dll", exports)
