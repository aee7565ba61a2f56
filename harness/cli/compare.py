"""`harness compare`."""

from typing import Annotated

import typer

Words = Annotated[list[str] | None, typer.Argument(metavar="FOLDER FOLDER... [key=value ...]", hidden=True)]


def command(words: Words = None) -> None:
    """Join runs on the same patients into one leaderboard.

    Each folder must be scored. It also takes task=, baseline=, seed=, plugin= and the scoring settings.

    \b
    Example:
      harness compare runs/first runs/second out=runs/both
    """
    from pathlib import Path

    from harness.cli.output.results import show_scoring
    from harness.cli.output.spending import TerminalProgress
    from harness.comparison.compare import compare_folders
    from harness.inputs.yaml_files import parse_overrides

    folders = [word for word in words or [] if "=" not in word or Path(word).is_dir()]
    given = parse_overrides(word for word in words or [] if word not in folders)
    show_scoring(compare_folders(folders, {"out": "runs/compared", **given}, TerminalProgress()), reported=True)
