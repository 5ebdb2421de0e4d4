"""This module builds the commands that gpumon runs and shows, so that the two never differ."""

import re
import shlex
from collections.abc import Sequence

from gpumon.model.selftest.changes import Install, Variable
from gpumon.model.selftest.facts import Interpreter


def install_commands(install: Install, interpreter: Interpreter) -> list[list[str]]:
    if install.with_conda:
        conda = [interpreter.conda or "conda"]
        where = ["--yes", "--prefix", interpreter.prefix]
        removal = [*conda, "remove", *where, "--force", *install.remove]
        addition = [*conda, "install", *where, "--channel", "conda-forge", *install.add]
    else:
        pip = list(interpreter.pip or (interpreter.python, "-m", "pip"))
        is_uv = "-m" not in pip
        where = ["--python", interpreter.python] if is_uv else []
        index = ["--index-url", install.index_url] if install.index_url else []
        removal = [*pip, "uninstall", *(where or ["--yes"]), *install.remove]
        addition = [*pip, "install", *where, *index, *install.add]
    return [removal, addition] if install.remove else [addition]


def shell_line(command: Sequence[str], windows: bool) -> str:
    """Quote a command for sh, or for Windows' Command Prompt and Anaconda Prompt."""
    if not windows:
        return shlex.join(command)
    return " ".join(
        word if re.fullmatch(r"[\w.:\\/+-]+", word) else f'"{_for_cmd(word)}"' for word in command
    )


def variable_line(variable: Variable, windows: bool) -> str:
    if windows:
        return f'set "{variable.name}={_for_cmd(variable.value or "")}"'
    if variable.value is None:
        return f"unset {variable.name}"
    return f"export {variable.name}={shlex.quote(variable.value)}"


def prepend_line(name: str, folders: Sequence[str], windows: bool) -> str:
    if windows:
        return f'set "{name}={_for_cmd(";".join(folders))};%{name}%"'
    return f'export {name}={shlex.quote(":".join(folders))}"${{{name}:+:${name}}}"'


def _for_cmd(text: str) -> str:
    """Make text safe inside quotes, where cmd still acts on quotes, line breaks and percents."""
    return re.sub(r'["\r\n]', "", text).replace("%", '"^%"')
