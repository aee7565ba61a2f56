"""The command line. Commands import their work when called, so that `--help` is instant."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .errors import InputError, Stopped

if TYPE_CHECKING:
    from .results import Results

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


def _take(words: list[str] | None, *keys: str) -> tuple[dict[str, str], list[str]]:
    """A command's own keys, with their values as they were typed, and the other words."""
    pairs = [(word, *word.partition("=")) for word in words or []]
    own = {key.lower(): value for _, key, equals, value in pairs if equals and key.lower() in keys}
    return own, [word for word, key, equals, _ in pairs if not (equals and key.lower() in keys)]


def _show_scored(results: "Results", *, reported: bool) -> None:
    from . import terminal
    from .folder import RunFolder

    terminal.show_results(results, results.out, reported=reported)
    if results.out and results.get("assurances"):
        terminal.show_receipt(RunFolder(results.out))


@app.command()
def run(words: Words = None) -> None:
    """Prepare, predict, score and report. The same command resumes."""
    from . import terminal, workflow

    _show_scored(workflow.run(_settings(words), terminal.Watcher()), reported=True)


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
    from .folder import RunFolder

    folder = RunFolder(workflow.predict(_settings(words), terminal.Watcher()))
    if folder.is_frozen():
        terminal.show_seal(folder)
    else:
        terminal.show_next("score", folder.path)


@app.command()
def score(words: Words = None) -> None:
    """Score a run folder, or labels=FILE predictions=FILE."""
    from . import terminal, workflow

    own, words = _take(words, "seal")
    given = _settings(words)
    files = given.pop("labels", None), given.pop("predictions", None)
    if any(files):
        results = workflow.score_files(*files, {"out": "runs/scored", **given}, terminal.Watcher())
    else:
        results = workflow.score(given, terminal.Watcher(), **own)
    _show_scored(results, reported=any(files))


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

    chosen, words = _take(words, *showing.Choice.model_fields)
    terminal.show_case(showing.show_case(_settings(words), chosen))


@app.command()
def calibrate(words: Annotated[list[str], typer.Argument(metavar="out=RUN to=FILE [key=value]...")]) -> None:
    """Save the thresholds of a model's prediction sets: [model=NAME] [alpha=0.1]."""
    from .calibrations import saving, terminal

    own, words = _take(words, "out", "to", "task", "model")
    terminal.show_calibration(saving.calibrate(_settings(words) | own), own["to"])


@app.command()
def apply(
    file: Annotated[Path, typer.Argument(help="What 'harness calibrate' wrote.")],
    words: Annotated[list[str], typer.Argument(metavar="data=NEW to=SETS.csv [key=value]...")],
) -> None:
    """Give each new sample its prediction set, under a saved calibration."""
    from .calibrations import applying, terminal
    from .terminal import Watcher

    own, words = _take(words, "to", "run")
    terminal.show_sets(applying.apply(file, _settings(words) | own, Watcher()), own["to"])


@app.command()
def kit(words: Words = None) -> None:
    """Write the development split and its labels for a builder: [to=FOLDER]."""
    from . import terminal
    from .blind import steps

    own, words = _take(words, "to")
    terminal.show_kit(*steps.kit(_settings(words), own.get("to"), terminal.Watcher()))


@app.command()
def freeze(words: Words = None) -> None:
    """Prepare a blind study, fix its rules, and print the digest to publish."""
    from . import terminal
    from .blind import steps

    terminal.show_frozen(steps.freeze(_settings(words), terminal.Watcher()).folder, [])


@app.command()
def amend(words: Words = None) -> None:
    """Change a frozen study on the record: reason=WHY."""
    from . import terminal
    from .blind import steps, terms

    own, words = _take(words, "reason")
    frozen = steps.amend(_settings(words), own.get("reason", ""), terminal.Watcher())
    terminal.show_frozen(frozen.folder, list(dict.fromkeys(map(str, terms.amended(frozen.fixed)))))


@app.command()
def export(words: Words = None) -> None:
    """Write what predict needs of a frozen study, and no more: [to=FOLDER]."""
    from . import terminal
    from .blind import steps

    own, words = _take(words, "to")
    terminal.show_export(steps.export(_settings(words), own.get("to")))


@app.command()
def verify(words: Words = None) -> None:
    """Check a frozen folder from its digest to its scores: [digest=DIGEST]."""
    from . import terminal
    from .blind import steps

    own, words = _take(words, "digest")
    digests = own["digest"].split(",") if own else []
    terminal.show_verified(steps.verify(_settings(words), digests, terminal.Watcher()))


@app.command()
def release(words: Words = None) -> None:
    """Write a report of aggregates only: [alias.NAME=ALIAS] [withdraw=NAME]."""
    from . import terminal
    from .blind import steps

    own, words = _take(words, "to")
    terminal.show_release(steps.release(_settings(words), own.get("to"), terminal.Watcher()))


@app.command()
def repair(words: Words = None) -> None:
    """Save what can be read of a damaged journal: out=FOLDER."""
    from . import repairing
    from .protocol import locate, trusted_registry

    typer.echo(repairing.repair(locate(_settings(words), trusted_registry)))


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
