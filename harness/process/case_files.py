"""Cases as CSV files, the same for an outside command and for a development kit."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from harness.plugin.case import Cases

IMAGE_COLUMNS = pl.Schema(
    {"case_id": str, "file": str, "media_type": str, "modality": str, "day": int, "caption": str}, check_dtypes=False
)


def write_cases(cases: Cases, folder: Path, place: Callable[[Path], str] = str) -> None:
    """`place` says how to refer to an image's file."""
    ids = _ids(cases)
    events = cases.events
    ids.to_frame().write_csv(folder / "cases.csv")
    events.drop("case").insert_column(0, ids.gather(events["case"])).write_csv(folder / "events.csv")
    shown = [(c.id, place(i.file), i.media_type, i.modality, i.day, i.caption) for c in cases for i in c.images]
    pl.DataFrame(shown, IMAGE_COLUMNS, orient="row").write_csv(folder / "images.csv")


def write_labels(cases: Cases, labels: pl.DataFrame, folder: Path) -> None:
    labels.cast({pl.Boolean: pl.Int8}).insert_column(0, _ids(cases)).write_csv(folder / "labels.csv")


def _ids(cases: Cases) -> pl.Series:
    return pl.Series("case_id", [case.id for case in cases], pl.String)
