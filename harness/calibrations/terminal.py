"""What `harness calibrate` and `harness apply` print."""

import shlex

import polars as pl

from ..terminal.console import out, show_table
from .applying import EXCLUDED
from .file import Calibration


def show_calibration(calibration: Calibration, path: str) -> None:
    out.print(f"{calibration.model} at alpha {calibration.alpha:g}, calibrated on {calibration.subjects:,} patients.")
    rows = [(name, f"{cut:.6g}" if cut else "always included") for name, cut in calibration.thresholds.items()]
    show_table(["Class", "Threshold"], rows)
    out.print(f"Next: harness apply {shlex.quote(path)} data=NEW.csv to=sets.csv")


def show_sets(sets: pl.DataFrame, path: str) -> None:
    status, size = sets["status"], sets.filter(status="accepted")["size"]
    counts = {
        "One class": size == 1,
        "Several classes": size > 1,
        "Empty": size == 0,
        "Failed, so every class": ~status.is_in(["accepted", EXCLUDED]),
        "Excluded, so no set": status == EXCLUDED,
    }
    show_table(["Set", "Samples"], [(name, f"{rows.sum():,}") for name, rows in counts.items() if rows.any()])
    out.print(f"Sets: {path}")
