"""This module lists the commands, and parses the tray app's own flags."""

import re
from typing import Annotated

import typer

from gpumon.cli import companion, doctor, explain, gpu_suite, history, messages, wait, watch, why
from gpumon.cli.options import DemoFlag, Desktop, VersionFlag
from gpumon.model.errors import UserError

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
def tray(
    context: typer.Context,
    hidden: Annotated[bool, typer.Option("--hidden", help="Start without the window.")] = False,
    demo: DemoFlag = False,
    self_test: Annotated[bool, typer.Option("--self-test", help="Start with a self-test.")] = False,
    quit_app: Annotated[bool, typer.Option("--quit", help="Quit the running app.")] = False,
    _version: VersionFlag = False,
) -> None:
    """Is your training job using the GPU, and if not, why not?

    With no command, gpumon starts the tray app.
    """
    flags = {"hidden": hidden, "demo": demo, "self-test": self_test, "quit": quit_app}
    chosen = [name for name, given in flags.items() if given]
    if context.invoked_subcommand is None:
        raise typer.Exit(context.obj.start_app(chosen))
    if chosen:
        raise UserError(
            f"--{chosen[0]} is a flag of the tray app, so it cannot come before a command."
        )


for _command in (
    watch.watch,
    wait.wait,
    watch.replay,
    doctor.doctor,
    explain.explain,
    why.why,
    companion.companion,
    messages.send_test,
    history.history,
    history.export,
    gpu_suite.gpu_suite,
):
    app.command(short_help=_command.__doc__)(_command)  # Or Typer would cut the text short.


def run(desktop: Desktop) -> int:
    try:
        return app(prog_name="gpumon", obj=desktop, standalone_mode=False) or 0
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        raise UserError(_in_plain_words(error)) from error


def _in_plain_words(error: typer.TyperException) -> str:
    text = re.sub(r"Value error, |, unable to parse.*", "", error.format_message()).rstrip(".")
    text = text.replace("Input should be a valid integer", "it has to be a whole number")
    text = text.replace("Input should be a valid number", "it has to be a number")
    if not text.endswith("?"):
        text += "."
    context = getattr(error, "ctx", None)
    return f"{text} Try '{context.command_path if context else 'gpumon'} --help'."
