"""Plain tables, turned into events as a mapping says."""

from pathlib import Path

import polars as pl

import harness
from harness import tables

from .filters import check_filters, chosen
from .mapping import PLACEHOLDER, Event, MappedTable, Time, read_mapping


class MappedTables(harness.Source):
    """CSV, TSV, Excel or Parquet tables, read through a YAML mapping: data=MAPPING.yaml."""

    class Options(harness.Source.Options):
        folder: Path | None = None
        """Where the tables are. Default: beside the mapping."""

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.is_file() and path.suffix.lower() in (".yaml", ".yml")

    def load(self) -> harness.Dataset:
        if self.path is None:
            raise harness.InputError("data: give the mapping's path, as in data=mapping.yaml")
        mapping = read_mapping(self.path)
        folder = self.options.folder or self.path.parent
        files = []
        for spec in mapping.tables:
            alike = [_File(path, spec) for path in _find(folder, spec.file)]
            files += alike
            check_filters(spec, [file.whole for file in alike], [file.table for file in alike])
        _check_subjects_agree(files)
        kept = [file.kept() for file in files if file.spec.keep]
        events = pl.concat([rows for file in files for rows in file.events()], how="diagonal")
        if events.is_empty():
            raise harness.InputError(f"{self.path}: the mapping gives no event; are its columns empty?")
        return harness.Dataset(
            events.unique(maintain_order=True),
            notes=tuple(mapping.notes),
            subjects=pl.concat(kept, how="diagonal").unique() if kept else None,
            calendar=False not in mapping.anchored,
            files=(self.path, *(file.path for file in files)),
            columns={code: column for file in files for code, column in file.origins.items()},
        )


def _find(folder: Path, file: Path) -> list[Path]:
    path = folder / file.expanduser()
    if "*" not in path.name:
        return [path]
    found = sorted(match for match in path.parent.glob(path.name.replace("**", "*")) if match.name[0] not in ".~")
    if found:
        return found
    raise harness.InputError(f"{path}: no file has such a name")


class _File:
    def __init__(self, path: Path, spec: MappedTable) -> None:
        self.path = path
        self.spec = spec
        layout = tables.Layout(spec.encoding, spec.sheet, spec.extra_header_rows, missing=spec.missing)
        self.whole = tables.read_table(path, spec.named_columns(), what="mapped", layout=layout)
        self.table = self.whole.filter(chosen(self.whole, spec))
        self.origins: dict[str, str] = {}
        """By code, a column behind it that has the name of an outcome."""
        self.subjects = tables.identifiers(self.table, spec.subject).alias("subject_id")
        dated = list(dict.fromkeys(time.date for event in spec.events for time in event.times if time.date))
        day_first = None if spec.dates is None else spec.dates == "day_first"
        self.dates = dict(zip(dated, tables.times(self.table, dated, day_first=day_first), strict=True))

    def kept(self) -> pl.DataFrame:
        return self.subjects.to_frame().with_columns(tables.text(self.table, name) for name in self.spec.keep)

    def events(self) -> list[pl.DataFrame]:
        return [self._rows(event, code, value) for event in self.spec.events for code, value in event.values.items()]

    def _rows(self, event: Event, code: str, value: float | str | None) -> pl.DataFrame:
        number, words = tables.values(self.table, value) if isinstance(value, str) else (value, None)
        rows = self.subjects.to_frame().with_columns(
            time=self._time(event.time),
            code=self._fill(code),
            numeric_value=pl.lit(number).cast(pl.Float64) * event.scale,
            text_value=pl.lit(words).cast(pl.String),
            available_time=self._time(event.available),
            modality=pl.lit(event.modality),
            path=self._fill(event.path) if event.path else pl.lit(None, pl.String),
        )
        rows = rows.with_columns(pl.col("code").fill_null(PLACEHOLDER.sub("unknown", code)))
        text = pl.col("text_value")
        has_number = pl.col("numeric_value").is_not_null()
        if event.text:
            rows = rows.with_columns(
                text_value=pl.concat_str(text, tables.text(self.table, event.text), separator=" ", ignore_nulls=True)
            ).with_columns(text.replace("", None))
        elif event.unit:
            rows = rows.with_columns(text.fill_null(pl.when(has_number).then(pl.lit(event.unit))))
        if event.path:
            paths = {path: str(self.path.absolute().parent / path) for path in rows["path"].drop_nulls().unique()}
            rows = rows.with_columns(pl.col("path").replace(paths))

        # A row says nothing if its value is empty or, for an event without a value, if its time is. But what
        # `where` picks out did happen: a death without a date must not pass for survival.
        if isinstance(value, str):
            stated = has_number | pl.lit(words).is_not_null()
        elif event.path:
            stated = pl.col("path").is_not_null()
        elif event.text:
            stated = text.is_not_null()
        else:
            stated = pl.col("time").is_not_null() | bool(event.where or event.time is None or PLACEHOLDER.search(code))
        rows = rows.filter(stated, chosen(self.table, event))
        for column in [value, event.text, *PLACEHOLDER.findall(code)]:
            if isinstance(column, str) and tables.names_an_outcome(column):
                self.origins |= dict.fromkeys(rows["code"].unique(), column)
        return rows

    def _time(self, time: Time | None) -> pl.Expr:
        if time is None:
            return pl.lit(None, pl.Datetime("us"))
        days = pl.repeat(float(time.plus_days), len(self.subjects), eager=True)
        for unit, amount in time.offsets.items():
            if isinstance(amount, str):
                days += tables.offsets(self.table, amount, unit)
            else:
                days += round(amount * tables.DAYS_PER[unit])
        return pl.lit(tables.after(days, self.dates[time.date] if time.date else None))

    def _fill(self, template: str) -> pl.Expr:
        """The template with each `{column}` replaced by the row's cell; null if a cell is empty."""
        parts = PLACEHOLDER.split(template)
        return pl.concat_str(pl.lit(tables.text(self.table, part) if n % 2 else part) for n, part in enumerate(parts))


def _check_subjects_agree(files: list[_File]) -> None:
    """Refuse ids that differ between files only by leading zeros, which would separate subjects from outcomes."""
    ids = pl.concat(file.subjects.unique().to_frame().with_columns(file=pl.lit(file.path.name)) for file in files)
    ids = ids.with_columns(key=pl.col("subject_id").str.to_lowercase().str.strip_chars_start("0"))
    alike = ids.filter(pl.col("subject_id").n_unique().over("key") > 1)
    pairs = alike.join(alike, on="key").filter(pl.col("file") < pl.col("file_right"))
    unmatched = pairs.group_by("key", "file", "file_right").agg(
        same=(pl.col("subject_id") == pl.col("subject_id_right")).any()
    )
    clashes = unmatched.filter(~pl.col("same")).sort("file", "file_right")
    if clashes.height:
        raise harness.InputError(
            f"{clashes['file'][0]} and {clashes['file_right'][0]} have subject ids that differ only in leading zeros "
            "or letter case; write them alike"
        )
