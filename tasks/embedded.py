"""Public cohorts with one row per patient, as event tables. `cohorts/README.md` has their credits."""

from pathlib import Path
from typing import ClassVar

import polars as pl

import harness
from harness import tables


class Embedded(harness.Source):
    file: ClassVar[str]
    cancer: ClassVar[str]
    notes: ClassVar[tuple[str, ...]]

    def load(self) -> harness.Dataset:
        table = pl.read_csv((Path(__file__).parent / "cohorts" / self.file).read_bytes())
        start = pl.lit(tables.DAY_ZERO)

        def rows(code: pl.Expr, time: pl.Expr = start, **value: pl.Expr) -> pl.DataFrame:
            return table.select("subject_id", time=time, code=code, **value)

        ending = pl.when(pl.col("died") == 1).then(pl.lit("MEDS_DEATH")).otherwise(pl.lit("LAST_CONTACT"))
        parts = [
            rows(pl.lit(f"DIAGNOSIS//{self.cancer}")),
            rows(pl.lit("LINE_OF_THERAPY"), numeric_value=pl.lit(1)),
            rows(ending, start + pl.duration(days="days")),
        ]
        for code, dtype in table.drop("subject_id", "days", "died").schema.items():
            column = "text_value" if dtype == pl.String else "numeric_value"
            parts.append(rows(pl.lit(code), **{column: pl.col(code)}).drop_nulls())
        famous = "This cohort is public and well known: a language model may have seen it."
        return harness.Dataset(pl.concat(parts, how="diagonal_relaxed"), notes=(*self.notes, famous))


class Rotterdam(Embedded):
    """891 breast cancer patients of the Rotterdam tumour bank who had chemotherapy or hormone therapy."""

    file = "rotterdam.csv"
    cancer = "breast"
    notes = ("The Rotterdam data do not date therapy, so the clock starts at surgery, not at first-line therapy.",)


class Ncctg(Embedded):
    """228 patients with advanced lung cancer, from the North Central Cancer Treatment Group."""

    file = "ncctg.csv"
    cancer = "lung"
    notes = ("The NCCTG data do not date therapy, so the clock starts at study entry, not at first-line therapy.",)


class Ova(Embedded):
    """358 patients with advanced ovarian cancer, from two Dutch chemotherapy trials of around 1980."""

    file = "ova.csv"
    cancer = "ovary"
    notes = ("The ova data do not date diagnosis or therapy, so the clock starts when the trial's follow-up did.",)
