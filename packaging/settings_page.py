"""Prints docs/settings.md from the declarations of the settings."""

import json
import sys
from collections.abc import Iterator

from gpumon.model.settings import OPTIONS, Option, Settings
from gpumon.monitor.settings.values import key_of

_INTRODUCTION = r"""# Settings

<!-- Made by packaging/settings_page.py. Edit gpumon/model/settings.py instead. -->

Settings are saved as you change them, in `~/.config/gpumon/settings.json` or
`%APPDATA%\gpumon\settings.json`, which only you can read. "Start gpumon when I log in" is stored
with the system's own start-up entries.

You can edit the file while gpumon runs. The app and `gpumon watch` follow your edit within seconds,
apart from `machines`, which they read as they start. A save changes only the keys that you changed
in the window.

- If a value is not allowed, gpumon says so, and uses the default for that key alone. The value
  stays in the file until you correct it or change that setting.
- A key that gpumon does not know is kept. gpumon mentions it, with the key that you probably meant.
- If the file is not valid JSON, as with a comment or a trailing comma, gpumon names the line, and
  uses every value that it can still read. It never moves or overwrites such a file, so changes in
  the window are not saved until you correct or delete it. Meanwhile it deletes no run.
- A choice that is in doubt for any of these reasons, or because the file cannot be read, is never
  undone. `keep_history`, `read_stacks` and the three `send_` switches then count as off, and
  `history_mb` as its largest.

The file's `version` is 2. Version 1 stored its default of 180 for `history_days`, so in a file of
that version, or of none, 180 counts as 0.

The last column gives each setting's section and words on the Settings page. `silenced_verdicts`
takes the ids of [verdicts and conditions](verdicts.md).

| Key | Default | Allowed | Meaning |
|---|---|---|---|"""


def lines() -> Iterator[str]:
    yield _INTRODUCTION
    for name, option in OPTIONS.items():
        default = json.dumps(Settings().value_of(name))
        where = f"{option.section.value}: " if option.section else ""
        yield f"| `{key_of(name)}` | `{default}` | {_allowed(option)} | {where}{option.label} |"


def _allowed(option: Option) -> str:
    if option.limits:
        zero = f"; 0 is {option.zero_means.lower()}" if option.zero_means else ""
        return f"{option.limits[0]} to {option.limits[1]} {option.unit}{zero}"
    return ", ".join(f"`{choice}`" for choice in option.choices)


if __name__ == "__main__":
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines()).encode())
