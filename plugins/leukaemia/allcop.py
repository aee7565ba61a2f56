"""The score tables of the ALLCoP study, which are downloaded on first use."""

from pathlib import Path
from typing import Literal

import polars as pl
from pydantic import Field

import harness
from harness import tables

from .native import FORMATS
from .score_table import as_dataset, read_score_table

_COMMIT = "4055f3d084bdd206bb5a420f834664fb6e19c8d3"
TABLES = {
    "allium": (
        "allium_experiments/data/formatted_predictions_all.csv",
        "b3e5c852d6fedcaf4b593e9455eba786c8fda7376d34337dcb7568564c622ba6",
    ),
    "allsorts": (
        "allsorts_experiments/data/formatted_predictions/formatted_predictions_all.csv",
        "db1d5451ef8f0b4cc9e1df20fb6fc195a54b843bd17694ddff31634e23592f4b",
    ),
    "allcatchr": (
        "allcatchr_experiments/data/formatted_predictions/formatted_predictions_all.csv",
        "7a38cdda829043f4f20e37c30da0eefb19a6d565118ce8ca690d962e68b43c3b",
    ),
}
"""By tool, the table's path in the study's repository and its SHA-256."""


class Allcop(harness.Source):
    """Published scores of ALLIUM (1,042 samples), ALLSorts and ALLCatchR (292), downloaded from GitHub."""

    class Options(harness.Options):
        tools: tables.Many[Literal["allium", "allsorts", "allcatchr"]] = Field(default=["allium"], min_length=1)
        """Whose scores to use. With several, the cohort is the samples that all of them scored."""
        url: str = f"https://raw.githubusercontent.com/Molmed/ALLCoP/{_COMMIT}"
        """The root of the study's repository, or of a mirror of it."""

    def load(self) -> harness.Dataset:
        paths = {tool: self._download(tool) for tool in TABLES}
        read = {tool: read_score_table(paths[tool], {}) for tool in sorted(self.options.tools)}
        subjects = next(iter(read.values()))[1]
        for sheet, _, _ in read.values():
            subjects = subjects.filter(pl.col("subject_id").is_in(sheet["subject_id"].implode()))
        ids = subjects.select("subject_id")
        sheets = {tool: ids.join(parts[0], on="subject_id", maintain_order="left") for tool, parts in read.items()}
        notes = ["The scores and subtypes are those published with the ALLCoP study (Molmed/ALLCoP, MIT licence)."]
        if len(read) > 1:
            sizes = ", ".join(f"{FORMATS[tool].title} {parts[0].height:,}" for tool, parts in read.items())
            notes.append(f"The tools are compared on the {ids.height:,} samples that all of them scored ({sizes}).")
        return as_dataset(sheets, subjects, notes, [paths[tool] for tool in read])

    def _download(self, tool: str) -> Path:
        path, sha256 = TABLES[tool]
        otherwise = "Fetch the table by other means and give its path, as in data=formatted_predictions_all.csv"
        url = f"{self.options.url.rstrip('/')}/{path}"
        return tables.download(url, f"allcop/{tool}.csv", sha256=sha256, otherwise=otherwise)
