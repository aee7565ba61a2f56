"""The commands, and the exit status of each kind of error."""

import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

from harness.cli.help import COMMANDS, GroupedByJob, PlainUsage
from harness.errors import BatchesOut, BudgetReached, InputError, Stopped
from harness.garbage import collecting_rarely

app = typer.Typer(
    cls=GroupedByJob,
    help="Compare outcome predictors on cancer patients.\n\nStart with: harness run task=os_breast",
    epilog="harness COMMAND --help gives examples. The manual starts at docs/README.md.",
    options_metavar="",
    subcommand_metavar="COMMAND [STUDY.yaml] [key=value ...]",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name in COMMANDS:
    _module = import_module(f"harness.cli.{_name.replace('-', '_')}")
    app.command(_name, cls=PlainUsage)(_module.command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"onco-harness {version('onco-harness')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    pass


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
        if isinstance(error, BudgetReached):
            typer.echo("Outside a blind study, 'harness score out=FOLDER' scores the patients so far.", err=True)
        sys.exit(3)
    finally:
        gc.freeze()  # the process is ending, so a last search for cycles would only take time
