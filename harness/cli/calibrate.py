"""`harness calibrate`."""

import shlex
from typing import Annotated

import typer

from harness.cli.arguments import parse_settings, take_keys


def command(
    words: Annotated[list[str], typer.Argument(metavar="out=FOLDER to=FILE [key=value ...]", hidden=True)],
) -> None:
    """Save the thresholds of a model's prediction sets.

    If the run has several, choose with task=, model=, evidence= and alpha=. rule=per_class gives each class its own
    threshold, and subjects=all calibrates on every patient whom the model was not fitted on.

    \b
    Example:
      harness calibrate out=runs/lab to=calibration.json
    """
    from harness.calibration.calibrate import save_calibration
    from harness.cli.output.console import out, show_table

    own, words = take_keys(words, "out", "to", "task", "model")
    calibration = save_calibration(parse_settings(words) | own)
    out.print(f"{calibration.model} at alpha {calibration.alpha:g}, calibrated on {calibration.subjects:,} patients.")
    rows = [(name, f"{cut:.6g}" if cut else "always included") for name, cut in calibration.thresholds.items()]
    show_table(["Class", "Threshold"], rows)
    out.print(f"Next: harness apply {shlex.quote(own['to'])} data=NEW.csv to=sets.csv")
