"""The external validation of Royston and Altman, and of the STRATOS guidance. `cohorts/README.md` has the credits."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

import harness

FIVE_YEARS = 1826
NOTES = (
    "The clock starts at surgery. A death without a recurrence is an event, even after the last check for one.",
    "GBSG's tumour sizes are put in Rotterdam's three bands, and its grade 1 joins grade 2, as Rotterdam has none.",
    "These cohorts are public and well known: a language model may have seen them.",
)


class RotterdamGbsg(harness.Source):
    """Breast cancer recurrence or death: 2,982 Rotterdam patients for development, and 686 of the GBSG for test."""

    @classmethod
    def task_keys(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        outcome = {"name": "recurrence of breast cancer or death"}
        return {"use": "survival", "outcome": outcome, "horizon_days": FIVE_YEARS}

    def load(self) -> harness.Dataset:
        recurred = pl.col("recur") == 1
        died = pl.col("death") == 1
        rotterdam = _read("rotterdam_whole.csv").with_columns(
            subject_id=pl.format("rotterdam-{}", "pid"),
            days=pl.when(died & ~recurred).then("dtime").otherwise("rtime"),
            event=recurred | died,
            band=pl.col("size").replace_strict({"<=20": 0, "20-50": 1, ">50": 2}),
        )
        gbsg = _read("gbsg.csv").with_columns(
            subject_id=pl.format("gbsg-{}", "pid"),
            days="rfstime",
            event=pl.col("status") == 1,
            band=(pl.col("size") > 20).cast(pl.Int64) + (pl.col("size") > 50),
        )
        both = pl.concat([rotterdam.drop("size"), gbsg.drop("size")], how="diagonal_relaxed")
        variables = both.select(
            AGE="age",
            MENOPAUSE=_spelt("meno", "premenopausal", "postmenopausal"),
            TUMOUR_SIZE=_spelt("band", "up to 20 mm", "over 20 and up to 50 mm", "over 50 mm"),
            GRADE=pl.col("grade").clip(2),
            POSITIVE_NODES="nodes",
            PROGESTERONE_RECEPTOR_FMOL_L="pgr",
            OESTROGEN_RECEPTOR_FMOL_L="er",
            HORMONE_THERAPY=_spelt("hormon", "no", "yes"),
        )
        table = harness.PatientTable(
            both.select("subject_id", "days", "event"),
            variables,
            development_rows=rotterdam.height,
            cohort_names=("Rotterdam", "GBSG"),
        )
        return harness.Dataset(table, notes=NOTES, calendar=False)


def _read(name: str) -> pl.DataFrame:
    return pl.read_csv((Path(__file__).parent / "cohorts" / name).read_bytes())


def _spelt(column: str, *words: str) -> pl.Expr:
    return pl.col(column).replace_strict(dict(enumerate(words)))
