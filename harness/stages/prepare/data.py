"""Finds the source that a study or task names, and loads its event table."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from harness.config.plugin_specs import DataSpec
from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError
from harness.hashing import file_hash
from harness.inputs.cells import MISSING
from harness.inputs.column_names import MissingColumns, column_key
from harness.inputs.events import OPTIONAL, REQUIRED, read_events
from harness.inputs.frames import FRAME
from harness.inputs.reading import Reading
from harness.inputs.settings import validate
from harness.plugin.error_messages import place_of
from harness.plugin.patient_table import PatientTable
from harness.plugin.registry import Registry
from harness.plugin.source import Dataset
from harness.plugin.source_choice import chosen_source, named_source


@dataclass(frozen=True)
class Data:
    name: str
    """The source's name, or the file's without its folder."""
    dataset: Dataset
    path: Path | None = None

    @property
    def table(self) -> PatientTable | None:
        """Data that have one have no `events`."""
        return self.dataset.events if isinstance(self.dataset.events, PatientTable) else None

    @property
    def is_external_validation(self) -> bool:
        return self.table is not None and self.table.development_rows is not None

    @cached_property
    def events(self) -> pl.DataFrame:
        events: pl.DataFrame = self.dataset.events
        return events if self.dataset.checked else read_events(events)

    @cached_property
    def codes(self) -> list[str]:
        return self.table.variables.columns if self.table else self.events["code"].unique().to_list()

    @property
    def subject_ids(self) -> pl.Series:
        return (self.table.outcomes if self.table else self.events)["subject_id"].unique()

    @cached_property
    def facts(self) -> dict[str, pl.DataFrame]:
        """The further columns, by name, each beside `subject_id`. They decide only splits and subgroups."""
        if self.table:
            ids = self.table.outcomes["subject_id"]
            columns = [*self.table.others, *map(self.table.whole_column, self.table.variables.columns)]
            return {cells.name: pl.DataFrame([ids, cells]) for cells in columns if cells.name != ids.name}
        frames = [self.events] if self.dataset.subjects is None else [self.events, self.dataset.subjects]
        return {
            name: frame.select(pl.col("subject_id").cast(pl.String), name)
            for frame in frames
            for name in frame.columns
            if name not in (*REQUIRED, *OPTIONAL)
        }

    def fact(self, subject_ids: pl.Series, name: str) -> pl.Series | None:
        """Each subject's one value in a further column, as text, if there is such a column."""
        column = next((column for column in self.facts if column_key(column) == column_key(name)), None)
        if column is None:
            return None
        values = self.facts[column].unique().cast(pl.String).sort(column)
        values = values.with_columns(comparable(values[column]).alias("")).drop_nulls()
        values = values.unique(["subject_id", ""], keep="first")
        twice = values["subject_id"].is_duplicated()
        if twice.any():
            subject = values["subject_id"].filter(twice).sort()[0]
            raise InputError(f"{self.name}, column {column}: patient {subject!r} has more than one value")
        return subject_ids.to_frame().join(values, on="subject_id", how="left", maintain_order="left")[column]

    @cached_property
    def sha256(self) -> str | None:
        """The file's hash; of several files, the hash of their hashes."""
        paths = self.dataset.files or ([self.path] if self.path and self.path.is_file() else [])
        hashes = [file_hash(path).hex() for path in paths]
        return hashlib.sha256("".join(hashes).encode()).hexdigest() if len(hashes) > 1 else next(iter(hashes), None)


def comparable(values: pl.Series) -> pl.Series:
    """Values in the form in which they are compared: in lower case, with 1.0 as 1 and missing marks as null."""
    return values.cast(pl.String).str.to_lowercase().str.strip_suffix(".0").replace(MISSING, None)


def choose_data(study: Study, task: Task) -> DataSpec:
    spec = task.data_in(study)
    if spec.use is None:
        raise InputError(f"the task {task.name} has no cohort of its own; give data=PATH")
    return spec


def load_data(spec: DataSpec, registry: Registry) -> Data:
    if spec.frame is not None and named_source(spec, registry) is None:
        return Data(FRAME, Dataset(_events_in_frame(spec), checked=True))
    source = chosen_source(spec, registry)
    path = source.path
    name = (path.name or path.resolve().name) if path else spec.use or ""
    try:
        dataset = source.load()
    except InputError:
        raise
    except Exception as error:  # its message may quote a record, and nothing is known yet to blank it by
        cause = f"{type(error).__name__}{place_of(error)}"
        raise InputError(f"data: {type(source).__name__} failed on {name}: {cause}") from error
    table = dataset.events
    if isinstance(table, PatientTable) and table.development_rows is not None:
        name = "{} (development) and {} (test)".format(*table.cohort_names)
    return Data(name, dataset, path)


def _events_in_frame(spec: DataSpec) -> pl.DataFrame:
    try:
        return read_events(spec.frame, validate(Reading, spec.options, "data"))
    except MissingColumns as error:
        given = '{"use": frame, "time": COLUMN, "event": COLUMN}'
        raise InputError(f"{error}. For a table with one row per patient, give data={given}") from None
