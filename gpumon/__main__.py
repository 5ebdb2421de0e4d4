"""The entry point starts the tray app or a command, and loads Qt only if it is needed."""

import sys

from gpumon.cli.terminal import exit_code_of
from gpumon.monitor.folders import make_all_private
from gpumon.ui.failure_box import show_failure
from gpumon.ui.launch import draw_png, launch


def _run() -> int:
    make_all_private()
    # The tray app nearly always starts like this, and the parser would cost it 0.2 s and 15 MiB.
    if sys.argv[1:] in ([], ["--hidden"]):
        return launch([flag.removeprefix("--") for flag in sys.argv[1:]])
    from gpumon.cli.commands import run
    from gpumon.cli.options import Desktop

    return run(Desktop(launch, draw_png))


def main() -> None:
    sys.exit(exit_code_of(_run, show_failure))


if __name__ == "__main__":
    main()
