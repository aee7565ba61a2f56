"""The commands, and the exit status of each kind of error."""

import gc
import sys
from importlib import import_module

import typer

from harness.errors import BatchesOut, InputError, Stopped
from harness.garbage import collecting_rarely

COMMANDS = (
    "run",
    "plan",
    "prepare",
    "predict",
    "score",
    "report",
    "compare",
    "show",
    "view",
    "calibrate",
    "apply",
    "kit",
    "freeze",
    "amend",
    "export",
    "verify",
    "release",
    "repair",
    "list",
    "new_plugin",
)
"""In the order of `--help`. Each is a module with a function `command`."""

app = typer.Typer(
    help="Compare outcome predictors on cancer patients. Start with: harness run task=os_breast",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name in COMMANDS:
    app.command(_name.replace("_", "-"))(import_module(f"harness.cli.{_name}").command)


def run_app() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        with collecting_rarely():
            app(prog_name="harness")
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except BatchesOut as error:
        typer.echo(f"Not waiting: {error}.\nRun the same command later to collect the replies and go on.", err=True)
        sys.exit(4)
    except Stopped as error:
        typer.echo(f"Stopped: {error}\nFinished predictions are kept; the same command resumes.", err=True)
        sys.exit(3)
    finally:
        gc.freeze()  # the process is ending, so a last search for cycles would only take time
