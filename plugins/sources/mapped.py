"""Plain tables, turned into events as a mapping says."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

import harness
from harness import tables

from .filters import check_filters, chosen
from .mapped_ids import FileIds, check_ids
from .mapping import PLACEHOLDER, Event, MappedTable, Reading, Time, read_mapping
from .stacking import stack_events


class MappedTables(harness.Source):
    """Tables of any kind, read through a YAML mapping: data=MAPPING.yaml."""

    class Options(Reading):
        folder: Path | None = None
        """Where the tables are. Default: beside the mapping."""
        tables: Any = None
        """The mapping's own keys may stand here, in place of a file. A table's `file` may then be a data frame."""
        notes: Any = None
        """Likewise."""

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.is_file() and path.suffix.lower() in (".yaml", ".yml")

    def load(self) -> harness.Dataset:
        if (self.path is None) == (self.options.tables is None):
            raise harness.InputError("data: give either the mapping's path, as in data=mapping.yaml, or its tables")
        values = tables.read_yaml(self.path) if self.path else {"tables": self.options.tables}
        if self.options.notes:
            values["notes"] = self.options.notes
        where = self.path or "data"
        overrides = self.options.model_dump(include=set(Reading.model_fields), exclude_unset=True, exclude_none=True)
        mapping = read_mapping(values, where, overrides)
        folder = self.options.folder or (self.path.parent if self.path else self.relative_to)
        files = []
        for spec in mapping.tables:
            first_use = next(number for number, other in enumerate(mapping.tables, 1) if other.file is spec.file)
            alike = [
                _File(source, spec, folder, f"the data frame of table {first_use}")
                for source in _find(folder, spec.file)
            ]
            files += alike
            check_filters(spec, [file.whole for file in alike], [file.table for file in alike])
        events = [list(file.events()) for file in files]
        check_ids([file.ids(parts) for file, parts in zip(files, events, strict=True)])
        parts = [rows for of_file in events for _, rows in of_file if rows.height]
        if not parts:
            raise harness.InputError(f"{where}: the mapping gives no event; are its columns empty?")
        kept = [file.kept() for file in files if file.spec.keep]
        return harness.Dataset(
            stack_events(parts),
            checked=True,
            notes=tuple(mapping.notes),
            subjects=pl.concat(kept, how="diagonal").unique() if kept else None,
            calendar=False not in mapping.anchored,
            files=tuple(filter(None, [self.path, *(file.path for file in files)])),
            columns={code: column for file in files for code, column in file.origins.items()},
        )


def _find(folder: Path, file: Any) -> list[Any]:
    if not isinstance(file, Path):  # a data frame
        return [file]
    path = folder / file.expanduser()
    if "*" not in path.name:
        return [path]
    found = sorted(match for match in path.parent.glob(path.name.replace("**", "*")) if match.name[0] not in ".~")
    if found:
        return found
    raise harness.InputError(f"{path}: no file has such a name")


class _File:
    def __init__(self, source: Any, spec: MappedTable, folder: Path, frame_name: str) -> None:
        self.path = source if isinstance(source, Path) else None
        self.name = str(self.path or frame_name)
        self.pattern = spec.file.name if isinstance(spec.file, Path) else ""
        self.folder = self.path.absolute().parent if self.path else folder.absolute()
        """Against which the paths in its cells are read."""
        self.spec = spec
        layout = replace(spec.layout, extra_header_rows=spec.extra_header_rows, missing=spec.missing)
        self.whole = tables.read_table(source, spec.named_columns(), what="mapped", layout=layout)
        self.table = self.whole.filter(chosen(self.whole, spec))
        self.origins: dict[str, str] = {}
        """By code, a column behind it that has the name of an outcome."""
        self.subjects = self._prefixed(tables.identifiers(self.table, spec.subject)).alias("subject_id")
        dated = list(dict.fromkeys(time.date for event in spec.events for time in event.times if time.date))
        self.dates = dict(zip(dated, spec.times(self.table, dated), strict=True))

    def _prefixed(self, ids: pl.Series) -> pl.Series:
        prefix = self.spec.subject_prefix
        if not prefix:
            return ids
        for column in PLACEHOLDER.findall(prefix):
            self.table.refuse(self.table.column(column).is_null(), column, "is empty, but subject_prefix needs it")
        if "*" in prefix:
            pattern = "(.*)".join(map(re.escape, self.pattern.split("*")))
            found = re.fullmatch(pattern, self.path.name if self.path else "", re.IGNORECASE)
            if found is None or not found.groups():
                raise harness.InputError(f"{self.table.name}: subject_prefix has a *, so the file's name needs one too")
            prefix = prefix.replace("*", re.sub("[{}]", "", found[1]))
        return self._filled(prefix) + ids

    def kept(self) -> pl.DataFrame:
        return self.subjects.to_frame().with_columns(tables.text(self.table, name) for name in self.spec.keep)

    def ids(self, events: list[tuple[Event, pl.DataFrame]]) -> FileIds:
        no_codes = pl.DataFrame(schema={"subject_id": pl.String, "code": pl.String, "fixed_time": pl.Boolean})
        codes = [
            rows.select("subject_id", pl.col("code").cast(pl.String), fixed_time=event.marks_every_row)
            for event, rows in events
            if not event.columns
        ]
        fixed_values = [rows for event, rows in events if event.columns and event.has_fixed_time]
        from_pattern = "*" in self.pattern
        return FileIds(
            self.name, self.subjects, pl.concat([no_codes, *codes]), fixed_values, self.spec.same_subjects, from_pattern
        )

    def events(self) -> Iterator[tuple[Event, pl.DataFrame]]:
        """The rows of each code. The many codes of one event share their subjects and times, which saves memory."""
        for event in self.spec.events:
            shared = {"subject_id": self.subjects, "time": self._time(event.time)}
            shared["modality"] = self._repeated(event.modality)
            if event.available:
                shared["available_time"] = self._time(event.available)
            if event.path:
                paths = self._filled(event.path)
                shared["path"] = paths.replace({path: str(self.folder / path) for path in paths.drop_nulls().unique()})
            wanted = chosen(self.table, event)
            for code, value in event.values.items():
                yield event, self._rows(event, code, value, shared, wanted)

    def _rows(
        self, event: Event, code: str, value: float | str | None, shared: dict[str, pl.Series], wanted: pl.Series
    ) -> pl.DataFrame:
        height = len(self.subjects)
        if isinstance(value, str):
            number, text = tables.values(self.table, value)
        else:
            number = pl.repeat(value, height, dtype=pl.Float64, eager=True)
            text = pl.repeat(None, height, dtype=pl.String, eager=True)
        has_value = number.is_not_null() | text.is_not_null()
        if event.text:
            tables.refuse_dates(self.table.filter(wanted), event.text)
            more = tables.stated_text(self.table, event.text).str.normalize("NFC")
            text = pl.select(pl.concat_str(text, more, separator=" ", ignore_nulls=True)).to_series().replace("", None)
        elif event.unit:
            text = pl.select(pl.when(number.is_not_null()).then(pl.lit(event.unit)).otherwise(text)).to_series()

        # A row says nothing if its value is empty or, for an event without a value, if its time is. But what
        # `where` picks out did happen: a death without a date must not pass for survival.
        named = PLACEHOLDER.findall(code)
        if isinstance(value, str):
            stated = has_value
        elif event.path:
            stated = shared["path"].is_not_null()
        elif event.text:
            stated = text.is_not_null()
        else:
            stated = shared["time"].is_not_null() | bool(event.where or event.time is None or named)

        for column in named:
            tables.refuse_dates(self.table.filter(wanted), column)
        columns = shared | {
            "code": self._codes(code.strip()),
            "numeric_value": number if event.scale == 1 else number * event.scale,
        }
        if text.count():
            columns["text_value"] = text
        rows = pl.DataFrame(columns)
        keep = stated & wanted
        rows = rows if keep.all() else rows.filter(keep)
        for column in [value, event.text, *named]:
            if isinstance(column, str) and tables.names_an_outcome(column):
                self.origins |= dict.fromkeys(rows["code"].unique(), column)
        return rows

    def _codes(self, template: str) -> pl.Series:
        if not PLACEHOLDER.search(template):
            return self._repeated(template)
        return self._filled(template).fill_null(PLACEHOLDER.sub("unknown", template)).cast(pl.Categorical)

    def _repeated(self, word: str) -> pl.Series:
        return pl.Series([word], dtype=pl.Categorical).new_from_index(0, len(self.subjects))

    def _time(self, time: Time | None) -> pl.Series:
        if time is None:
            return pl.repeat(None, len(self.subjects), dtype=pl.Datetime("us"), eager=True)
        days = pl.repeat(float(time.plus_days), len(self.subjects), eager=True)
        for unit, amount in time.offsets.items():
            if isinstance(amount, str):
                days += tables.offsets(self.table, amount, unit)
            else:
                days += round(amount * tables.DAYS_PER[unit])
        return tables.after(days, self.dates[time.date] if time.date else None)

    def _filled(self, template: str) -> pl.Series:
        """For each row, the template with each `{column}` replaced by its cell; null if a cell is empty."""
        if not PLACEHOLDER.search(template):
            return pl.repeat(template, self.table.frame.height, eager=True)
        parts = PLACEHOLDER.split(template)
        filled = (pl.lit(tables.text(self.table, part) if n % 2 else part) for n, part in enumerate(parts))
        return pl.select(pl.concat_str(filled)).to_series()
