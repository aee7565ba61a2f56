"""The command line. Commands import their work when called, so that `--help` is instant."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from .errors import InputError, Stopped

app = typer.Typer(
    help="Compare outcome predictors on cancer patients. Start with: harness run task=os_breast",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Words = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[STUDY.yaml] [key=value]...",
        help="A study file, and settings such as task=os_breast,os_lung data=events.csv model=cox out=runs/x.",
    ),
]


def _settings(words: list[str] | None) -> dict[str, Any]:
    from .inputs.yaml_files import parse_overrides
    from .study import gather

    words = list(words or [])
    is_file = bool(words) and words[0].lower().endswith((".yaml", ".yml")) and "=" not in Path(words[0]).parts[0]
    return gather(words.pop(0) if is_file else None, parse_overrides(words))


@app.command()
def run(words: Words = None) -> None:
    """Prepare, predict, score and report. The same command resumes."""
    from . import terminal, workflow

    results = workflow.run(_settings(words), terminal.Watcher())
    terminal.show_results(results, results.out, reported=True)


@app.command()
def plan(words: Words = None) -> None:
    """Show the cohorts, the work and its cost, and send nothing."""
    from . import terminal, workflow

    terminal.show_plan(**workflow.plan(_settings(words), terminal.Watcher()))


@app.command()
def prepare(words: Words = None) -> None:
    """Write the evidence and the answers to the run folder."""
    from . import terminal, workflow

    out, cohorts = workflow.prepare(_settings(words), terminal.Watcher())
    for cohort in cohorts:
        terminal.show_cohort(cohort)
    terminal.show_next("predict", out)


@app.command()
def predict(words: Words = None) -> None:
    """Make the predictions that a prepared folder still lacks."""
    from . import terminal, workflow

    terminal.show_next("score", workflow.predict(_settings(words), terminal.Watcher()))


@app.command()
def score(words: Words = None) -> None:
    """Score a run folder, or labels=FILE predictions=FILE."""
    from . import terminal, workflow

    given = _settings(words)
    files = given.pop("labels", None), given.pop("predictions", None)
    if any(files):
        results = workflow.score_files(*files, {"out": "runs/scored", **given}, terminal.Watcher())
    else:
        results = workflow.score(given, terminal.Watcher())
    terminal.show_results(results, results.out, reported=any(files))


@app.command()
def report(words: Words = None) -> None:
    """Write report.html and the charts of a scored folder."""
    from . import terminal, workflow
    from .folder import RESULTS

    folder = workflow.report(_settings(words), terminal.Watcher())
    terminal.show_results(folder.read(RESULTS), folder.path, reported=True)


@app.command()
def show(words: Words = None) -> None:
    """Print what one case sent and received: subject=ID [model=NAME]."""
    from . import showing, terminal

    pairs = [word.partition("=") for word in words or []]
    chosen = {key: value for key, equals, value in pairs if equals and key in showing.Choice.model_fields}
    study = _settings(["".join(pair) for pair in pairs if pair[0] not in chosen])
    terminal.show_case(showing.show_case(study, chosen))


@app.command("list")
def list_plugins(words: Words = None) -> None:
    """List the tasks, predictors, scorers and sources."""
    from . import terminal
    from .inputs.settings import validate
    from .registry import Registry
    from .study import Study

    terminal.show_registry(Registry(validate(Study, _settings(words), "").plugin))


@app.command()
def new_plugin(
    name: Annotated[str, typer.Argument(help="The plugin's name, and the folder to write.")],
    kind: Annotated[str, typer.Option(help="predictor, scorer or task.")] = "predictor",
) -> None:
    """Write a plugin package that is ready to install and test."""
    from .scaffold import write_plugin

    typer.echo(write_plugin(Path(name), kind))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="harness")
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except Stopped as error:
        typer.echo(f"Stopped: {error}\nFinished predictions are kept; the same command resumes.", err=True)
        sys.exit(3)
    except SystemExit as exit:
        if exit.code == 130:
            typer.echo("Interrupted. Finished predictions are kept; the same command resumes.", err=True)
        raise
