"""A series of the Gene Expression Omnibus as an event table."""

import re
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import Field

import harness
from harness import tables

from ..sources.samples import GENE, SAMPLE, sample_events
from .expression import log2p, unlogged
from .geo_facts import JOINT, code
from .geo_files import Series, looks_like_geo, read_series

DIAGNOSIS = "DIAGNOSIS//geo"
_MISSING = ["", "-", "--", "?", ".", "na", "n/a", "nan", "null", "unknown", "missing", "not available"]
_PATIENT = re.compile(r"(PATIENT|SUBJECT|INDIVIDUAL|DONOR|PARTICIPANT)_?(ID|NUMBER|NO\.?|#)?")
_STAGES = [stage + symptoms for stage in ("I", "II", "III", "IV") for symptoms in "AB"]


class Geo(harness.Source):
    """A GEO series: a SOFT file or series matrix as data=PATH, or an accession to download."""

    class Options(harness.Source.Options):
        accession: str | None = Field(default=None, pattern=r"^GSE\d{1,9}$")
        """The series to download, if no file is given."""
        base_url: str = "https://ftp.ncbi.nlm.nih.gov/geo/series"
        """Where GEO's series are, or a mirror of them."""
        where: dict[str, str] = {}
        """Keep the samples that have these characteristics, such as {tissue: tumor} or {platform: GPL570}."""
        log: bool | None = None
        """Whether to take log2(1 + x). Default: only if the values are too large to be logs."""

    @classmethod
    def claims(cls, path: Path) -> bool:
        named = re.search(r"(\.soft|series_matrix\.txt)(\.gz)?$", path.name, re.IGNORECASE)
        return path.is_file() and bool(named or looks_like_geo(path))

    def load(self) -> harness.Dataset:
        path, series = (self.path, read_series(self.path)) if self.path else self._downloaded()
        facts = pl.DataFrame([known | {"row": row} for row, known in enumerate(series.facts)], infer_schema_length=None)
        cells = pl.col(pl.String)
        facts = facts.with_columns(pl.when(~cells.str.to_lowercase().is_in(_MISSING)).then(cells).name.keep())
        facts, notes = _one_sample_each(self._chosen(path, facts))
        facts, date_notes = _without_dates(path, facts)
        notes += date_notes
        rows = facts["row"].to_numpy()
        by_name = np.argsort(series.genes)  # the two formats differ in order
        values = series.values[np.ix_(rows, by_name)]
        if unlogged(values) if self.options.log is None else self.options.log:
            values = log2p(values)
            notes.append("The expression values were not logarithms, so log2(1 + x) was taken.")
        ids = pl.Series(series.samples).gather(rows)
        genes = [GENE + series.genes[gene] for gene in by_name]
        typed = _typed(facts.select(sorted(set(facts.columns) - {"row", "PLATFORM", SAMPLE})))
        events = sample_events(ids, DIAGNOSIS, genes, values, typed, compact=True)
        return harness.Dataset(events, notes=tuple(notes), checked=True, calendar=False, files=(path,))

    def _downloaded(self) -> tuple[Path, Series]:
        accession = self.options.accession
        if accession is None:
            raise harness.InputError("data: give a GEO file's path, or a series as in data.accession=GSE132348")
        name = f"{accession}_family.soft.gz"
        url = f"{self.options.base_url.rstrip('/')}/GSE{accession[3:-3]}nnn/{accession}/soft/{name}"
        page = f"https://www.ncbi.nlm.nih.gov/geo/query/acc.cgi?acc={accession}"
        otherwise = f"Get the SOFT file or series matrix from {page} and give data=PATH"
        path = tables.download(url, name, sha256=None, otherwise=otherwise)
        try:
            return path, read_series(path)
        except harness.InputError as error:
            path.unlink()  # or a proxy's error page would be kept for good
            raise harness.InputError(f"{str(error).replace(str(path), name)}. {otherwise}") from None

    def _chosen(self, path: Path, facts: pl.DataFrame) -> pl.DataFrame:
        for key, value in self.options.where.items():
            if code(key) not in facts.columns:
                known = ", ".join(facts.drop("row").columns).lower()
                raise harness.InputError(f"{path}: data.where: no sample has {key!r}; they have {known}")
            facts = facts.filter(_has_value(pl.col(code(key)).str.to_lowercase(), value.strip().lower()))
            if facts.is_empty():
                raise harness.InputError(f"{path}: data.where: no sample is left with {key}: {value}")
        platforms = facts.get_column("PLATFORM", default=pl.Series()).drop_nulls().unique().sort()
        if len(platforms) > 1:
            choose = f"choose one, as in data.where.platform={platforms[0]}"
            raise harness.InputError(f"{path}: mixes the platforms {', '.join(platforms)}; {choose}")
        return facts


def _has_value(cells: pl.Expr, value: str) -> pl.Expr:
    return (cells == value) | cells.str.split(JOINT).list.contains(value)


def _without_dates(path: Path, facts: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    table = tables.Table(str(path), facts, facts["row"])
    dated = [name for name in facts.drop("row").columns if tables.holds_dates(table, name)]
    return facts.drop(dated), [f"Characteristics that hold dates are left out: {', '.join(dated)}."] if dated else []


def _one_sample_each(facts: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Refuse two samples of one patient, which could fall on both sides of a split. Drop the patient's number."""
    notes = []
    for key in filter(_PATIENT.fullmatch, facts.columns):
        if facts[key].str.contains(r"\d").all() or facts[key].n_unique() > facts.height / 4:
            first = facts[key].is_first_distinct() | facts[key].is_null()
            if not first.all():
                left_out = f"{(~first).sum():,} later samples of the same {key.lower()} were left out"
                notes.append(f"{left_out}. To choose which are kept, give data.where.")
            facts = facts.filter(first).drop(key)
    return facts, notes


def _typed(facts: pl.DataFrame) -> dict[str, pl.Series]:
    """A characteristic is a number if all its values are. Stages I A to IV B also give `STAGE_RANK`, from 1 to 8."""
    typed = {}
    for cells in facts:
        numbers = cells.str.replace(r"^(-?\d+),(\d\d?)$", "$1.$2").cast(pl.Float64, strict=False)
        typed[cells.name] = numbers if numbers.is_finite().sum() == cells.count() else cells
    if "STAGE" in facts.columns:
        stages = facts["STAGE"].str.to_uppercase().str.replace_all(" ", "")
        if stages.str.contains(r"^(I|II|III|IV)[AB]?$").sum() > 0.9 * stages.count():
            typed["STAGE_RANK"] = stages.replace_strict(_STAGES, range(1, 9), default=None, return_dtype=pl.Float64)
    return typed
