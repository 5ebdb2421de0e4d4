"""This module updates the companions that an earlier release added."""

import contextlib
from pathlib import Path

from gpumon.agent.companion.files import MODULE_FILE, known_places, make_list_private, module_text
from gpumon.agent.selftest.environments import journal
from gpumon.agent.selftest.environments.layout import prefix_of
from gpumon.atomic_files import text_of, write_atomically
from gpumon.model.selftest.changes import COMPANION


def update_companions() -> None:
    """Update each companion that this user added on this machine, unless they have edited it."""
    make_list_private()
    for python in known_places():
        with contextlib.suppress(OSError):  # It is tried again at the next start.
            _update(prefix_of(Path(python)))


def _update(prefix: Path) -> None:
    entries, text = journal.read(prefix), module_text()
    files = entries.get(COMPANION)
    if not files:
        return
    module = Path(next(iter(files))).with_name(MODULE_FILE)
    # The second case is an update that was cut off before it reached the journal.
    is_ours = str(module) in files or text_of(module) == text
    if is_ours and files.get(str(module)) != text:
        write_atomically(module, text.encode(), module.stat().st_mode & 0o777)
        others = {file: content for file, content in files.items() if file != str(module)}
        journal.write(prefix, {**entries, COMPANION: {str(module): text, **others}})
