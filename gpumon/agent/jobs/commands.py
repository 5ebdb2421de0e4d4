"""This module tells from a command line whether a process is Python, and what it runs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Optional

_PYTHON = re.compile(r"(python|pypy)[\d.]*[dmtw]?(_d)?(\.exe)?$", re.IGNORECASE)
_SHORT_OPTIONS = re.compile(r"-[bBdEhiIOPqRsSuvVx]*(?:([cmWX])(.*))?$", re.DOTALL)
_WORKER_CODE = re.compile(
    r"(import sys; )?from (multiprocessing|multiprocess|joblib\.externals\.loky)\b"
)
_KERNELS = ("ipykernel_launcher", "ipykernel", "spyder_kernels", "colab_kernel_launcher")
# Programs whose job is to run another script, which is the name that the user knows.
_STARTERS_OF_RANKS = ("torchrun", "torch.distributed", "accelerate", "deepspeed")
_RUNNERS = (
    *_STARTERS_OF_RANKS,
    "debugpy",
    "pydevd",
    "pdb",
    "cProfile",
    "ipython",
    "IPython",
)
_NEVER_JOBS = ("tensorboard", "gpumon")


def file_name(path: str) -> str:
    """Return the last part of a path from any operating system."""
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def is_python(program: str) -> bool:
    return _PYTHON.match(file_name(program)) is not None


@dataclass(frozen=True)
class Command:
    """A Python was asked to run this. With no script, module or code, it is interactive."""

    script: Optional[str] = None
    module: Optional[str] = None
    code: Optional[str] = None
    arguments: tuple[str, ...] = ()

    @cached_property
    def is_kernel(self) -> bool:
        return self._is_one_of(_KERNELS)

    @property
    def starts_ranks(self) -> bool:
        return self._is_one_of(_STARTERS_OF_RANKS)

    @cached_property
    def is_worker(self) -> bool:
        """Return whether multiprocessing or joblib started this Python for its parent."""
        if self.module:
            return self.module.startswith("joblib.externals.loky")
        return self.code is not None and _WORKER_CODE.match(self.code) is not None

    @cached_property
    def is_never_a_job(self) -> bool:
        if self.code is not None:
            return any(argument.startswith("gpumon.agent") for argument in self.arguments)
        return self._is_one_of(_NEVER_JOBS)

    @cached_property
    def users_script(self) -> Optional[str]:
        """Return the user's own script, also when a launcher or a debugger runs it."""
        if self._is_one_of(_RUNNERS):
            scripts = (argument for argument in self.arguments if argument.endswith(".py"))
            return next(scripts, self.script)
        return self.script

    def _is_one_of(self, programs: Sequence[str]) -> bool:
        name = self.module or re.sub(r"(-script)?\.(py|exe)$", "", file_name(self.script or ""))
        return any(name == program or name.startswith(program + ".") for program in programs)


def parse_command(argv: Sequence[str]) -> Command:
    rest = list(argv[1:])
    while rest:
        word = rest.pop(0)
        if word == "-":
            break
        if word.startswith("--"):
            if word == "--check-hash-based-pycs":
                del rest[:1]
            continue
        options = _SHORT_OPTIONS.match(word)
        if options is None:
            return Command(script=word, arguments=tuple(rest))
        letter, value = options.groups()
        if letter and not value and rest:
            value = rest.pop(0)
        if letter == "m":
            return Command(module=value, arguments=tuple(rest))
        if letter == "c":
            return Command(code=value, arguments=tuple(rest))
    return Command()
