"""`harness apply`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.arguments import parse_settings, take_keys


def command(
    file: Annotated[Path, typer.Argument(metavar="CALIBRATION.json", hidden=True)],
    words: Annotated[list[str], typer.Argument(metavar="data=NEW to=SETS.csv [key=value ...]", hidden=True)],
) -> None:
    """Give new samples their sets, under a saved calibration.

    CALIBRATION.json is what calibrate wrote. If the calibrated run's folder has moved, name it with run=FOLDER.

    \b
    Example:
      harness apply calibration.json data=new.csv to=sets.csv
    """
    from harness.calibration.apply import EXCLUDED, apply_calibration
    from harness.cli.output.console import out, show_table
    from harness.cli.output.spending import TerminalProgress

    own, words = take_keys(words, "to", "run")
    sets = apply_calibration(file, parse_settings(words) | own, TerminalProgress())
    status = sets["status"]
    size = sets.filter(status="accepted")["size"]
    counts = {
        "One class": size == 1,
        "Several classes": size > 1,
        "Empty": size == 0,
        "Failed, so every class": ~status.is_in(["accepted", EXCLUDED]),
        "Excluded, so no set": status == EXCLUDED,
    }
    show_table(["Set", "Samples"], [(name, f"{rows.sum():,}") for name, rows in counts.items() if rows.any()])
    out.print(f"Sets: {own['to']}")
