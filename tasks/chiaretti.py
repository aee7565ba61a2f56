"""The embedded leukaemia cohort. `cohorts/README.md` has its credit."""

from pathlib import Path

import polars as pl

import harness
from harness import tables


class Chiaretti(harness.Source):
    """128 adults with acute lymphoblastic leukaemia: the 500 microarray probes that vary most."""

    def load(self) -> harness.Dataset:
        file = Path(__file__).parent / "cohorts" / "chiaretti.csv"
        table = pl.read_csv(file.read_bytes(), schema_overrides={"subject_id": pl.String}, infer_schema_length=None)
        probes = table.drop("sex", "age", "subtype").unpivot(
            index="subject_id", variable_name="code", value_name="numeric_value"
        )
        parts = [
            probes.with_columns(code="GENE//" + pl.col("code"), modality=pl.lit("expression")),
            *(table.select("subject_id", code=pl.lit(code)) for code in ("DIAGNOSIS//ALL", "SAMPLE")),
            table.select("subject_id", code=pl.lit("SUBTYPE"), text_value="subtype").drop_nulls(),
        ]
        events = pl.concat(parts, how="diagonal").with_columns(time=tables.DAY_ZERO)
        notes = (
            "The Chiaretti cohort keeps the 500 of its 12,625 probes that vary most, chosen without the labels. "
            "B-lineage samples with none of its three fusions are of unknown subtype.",
        )
        return harness.Dataset(events, notes=notes, subjects=table.select("subject_id", "sex", "age"))
