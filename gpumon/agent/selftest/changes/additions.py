"""This module makes the changes that only add files to an environment, and undoes them."""

import contextlib
import os
from pathlib import Path
from typing import Union

from gpumon.agent.companion.files import companion_files, known_places, note_place
from gpumon.agent.endings.notes import notes_in
from gpumon.agent.selftest.environments import journal
from gpumon.agent.selftest.environments.layout import is_inside
from gpumon.agent.selftest.environments.probing import Survey
from gpumon.model.errors import UserError
from gpumon.model.selftest.changes import (
    COMPANION,
    AddCompanion,
    LinkFiles,
    Preview,
    StartupSetting,
)
from gpumon.model.selftest.environments import Kind
from gpumon.model.units import counted

Addition = Union[LinkFiles, StartupSetting, AddCompanion]
_LINKS = "library-links"
_SYSTEM_PREFIXES = (Path("/"), Path("/usr"), Path("/usr/local"))


def preview(change: Addition, survey: Survey) -> Preview:
    try:
        files = _files(change, survey)
    except UserError as refusal:
        return Preview(refusal=str(refusal))
    if isinstance(change, LinkFiles):
        return Preview(tuple(f"Add the link {file}\n  to {to}" for file, to in files.items()))
    if isinstance(change, AddCompanion):
        return Preview(tuple(f"Add the file {file}" for file in files), files=tuple(files.items()))
    return Preview(
        tuple(
            f"Add the file {file}\nPython reads it whenever it starts in this environment:\n{text}"
            for file, text in files.items()
        )
    )


def apply(change: Addition, survey: Survey) -> str:
    files, is_links = _files(change, survey), isinstance(change, LinkFiles)
    if isinstance(change, AddCompanion):
        name = COMPANION
        _remove(name, survey)  # An older release's companion is replaced.
    else:
        name = change.name if isinstance(change, StartupSetting) else _LINKS
    before, made = journal.read(survey.prefix), []
    try:
        # The journal is written first, so that Undo knows of every file that exists.
        journal.write(survey.prefix, {**before, name: {**before.get(name, {}), **files}})
        for file, content in files.items():
            if is_links:
                os.symlink(content, file)
            else:
                with open(file, "x", encoding="ascii") as opened:
                    opened.write(content)
            made.append(file)
    except OSError as error:
        with contextlib.suppress(OSError):
            for file in made:
                os.unlink(file)
            journal.write(survey.prefix, before)
        raise UserError(f"Nothing was changed: {error.filename}: {error.strerror}.") from error
    if name == COMPANION:
        note_place(survey.interpreter.python, has_companion=True)
    return f"Added {counted(len(files), 'link' if is_links else 'file')}."


def undo(name: str, survey: Survey) -> str:
    count = _remove(name, survey)
    if name == COMPANION:
        note_place(survey.interpreter.python, has_companion=False)
        if not known_places():  # That was the last companion, so its notes go too.
            for note in notes_in(os.environ):
                note.remove()
    return f"Removed {counted(count, 'file')}."


def _remove(name: str, survey: Survey) -> int:
    entries = journal.read(survey.prefix)
    files = entries.pop(name, {})
    try:
        for file in reversed(files):  # Remove a start-up file before the module that it imports.
            os.unlink(file)
            _remove_bytecode(Path(file))
        if files:
            journal.write(survey.prefix, entries)
    except OSError as error:
        raise UserError(f"{error.filename} cannot be removed: {error.strerror}.") from error
    return len(files)


def _remove_bytecode(file: Path) -> None:
    if file.suffix == ".py":
        cache = file.with_name("__pycache__")
        with contextlib.suppress(OSError):
            for compiled in cache.glob(f"{file.stem}.*.pyc"):
                compiled.unlink()
            cache.rmdir()  # This fails harmlessly unless the folder is empty.


def _files(change: Addition, survey: Survey) -> dict[str, str]:
    """Map each new file to its text or link target. Raise UserError if one may not be made."""
    is_companion = isinstance(change, AddCompanion)
    # pyenv's and uv's Pythons belong to the user, though they are not environments.
    is_user_owned = is_companion and survey.prefix not in _SYSTEM_PREFIXES
    if survey.interpreter.kind is Kind.SYSTEM and not is_user_owned:
        raise UserError(
            "This Python is not an environment of its own, and gpumon changes no system folder."
        )
    if isinstance(change, LinkFiles):
        folder = change.folder
        files = {os.path.join(folder, os.path.basename(file)): file for file in change.files}
    else:
        own = (p for p in survey.search_path if is_inside(p, survey.prefix))
        folder = next((p for p in own if p.endswith("site-packages")), "")
        if isinstance(change, AddCompanion):
            by_name = companion_files(survey.interpreter.version)
        else:
            by_name = {f"gpumon-{change.name}.pth": _startup_code(change)}
        files = {os.path.join(folder, name): text for name, text in by_name.items()}
    if not folder or not is_inside(os.path.realpath(folder), os.path.realpath(survey.prefix)):
        raise UserError(f"The change would reach outside the environment {survey.prefix}.")
    for place in (folder, survey.prefix):  # The prefix holds the journal.
        if not os.access(place, os.W_OK):
            raise UserError(f"This user may not write to {place}.")
    replaced = journal.read(survey.prefix).get(COMPANION, {}) if is_companion else {}
    known = set(map(os.path.realpath, replaced))
    for file in files:
        if os.path.lexists(file) and os.path.realpath(file) not in known:
            raise UserError(f"{Path(file)} is already there, and gpumon replaces nothing.")
    return files


def _startup_code(setting: StartupSetting) -> str:
    """Return a .pth file's text. A venv reads it twice, so each line must be safe to repeat."""
    lines = [f"os.environ.setdefault({v.name!a}, {v.value!a})" for v in setting.defaults]
    additions = [(flag.name, flag.value, " ") for flag in setting.flags]
    additions += [("PATH", folder, os.pathsep) for folder in setting.dll_folders]
    for name, value, separator in additions:
        now = f"os.environ.get({name!a}, '')"
        joined = f"({value!a} + {separator!a} + {now}).strip()"
        lines.append(f"{value!a} in {now} or os.environ.update({{{name!a}: {joined}}})")
    lines += [
        f"hasattr(os, 'add_dll_directory') and os.path.isdir({folder!a}) "
        f"and os.add_dll_directory({folder!a})"
        for folder in setting.dll_folders
    ]
    return "".join(f"import os; {line}\n" for line in lines)
