"""Prints docs/settings.md from the declarations of the settings."""

import json
import sys
from collections.abc import Iterator

from gpumon.model.settings import OPTIONS, Option, Settings
from gpumon.monitor.settings_values import key_of

_INTRODUCTION = r"""# Settings

<!-- Made by packaging/settings_page.py. Edit gpumon/model/settings.py instead. -->

Settings are saved as you change them, in `~/.config/gpumon/settings.json` or
`%APPDATA%\gpumon\settings.json`. The file's `version` is 1, and keys that gpumon does not know are
kept. `gpumon watch` reads the settings once, as it starts. "Start gpumon when I log in" is stored
with the system's own start-up entries.

If you edit the file and a value is not allowed, gpumon says so and uses the default for that key
alone. The value stays in the file until you correct it or change that setting. A key that gpumon
does not know is mentioned too, with the key that you probably meant. In place of a refused or
misspelt history limit, gpumon uses the widest.

A file that is not JSON is renamed to `settings.damaged-N.json`. gpumon says so and uses its
defaults, but with the widest history limits, so that no run is lost. A file that it cannot read is
never overwritten.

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
        return f"{option.limits[0]} to {option.limits[1]} {option.unit}"
    return ", ".join(f"`{choice}`" for choice in option.choices)


if __name__ == "__main__":
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines()).encode())
