"""Finds the source that a study or task names, and loads its event table."""

import hashlib
import os
import traceback
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from harness.config.plugin_specs import DataSpec
from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError, unknown_name
from harness.hashing import file_hash
from harness.inputs.cells import MISSING
from harness.inputs.column_names import column_key
from harness.inputs.events import OPTIONAL, REQUIRED, read_events
from harness.inputs.reading import Reading
from harness.inputs.settings import validate, validate_options
from harness.plugin.registry import Registry
from harness.plugin.source import Dataset, Source


@dataclass(frozen=True)
class Data:
    name: str
    """The source's name, or the file's without its folder."""
    dataset: Dataset
    path: Path | None = None

    @cached_property
    def events(self) -> pl.DataFrame:
        events: pl.DataFrame = self.dataset.events
        return events if self.dataset.checked else read_events(events)

    @cached_property
    def codes(self) -> list[str]:
        return self.events["code"].unique().to_list()

    @cached_property
    def facts(self) -> dict[str, pl.DataFrame]:
        """The further columns, by name, each beside `subject_id`. They decide only splits and subgroups."""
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
            raise InputError(f"{self.name}, column {column}: subject {subject!r} has more than one value")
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
    if study.data.use is not None:
        return study.data
    if task.data.use is None:
        raise InputError(f"the task {task.name} has no cohort of its own; give data=PATH")
    if not study.data.options or (task.data.relative_to / task.data.use).exists():
        return task.data.model_copy(update=study.data.options)
    return task.data.model_copy(update=study.data.options | {"relative_to": study.data.relative_to})


def load_data(spec: DataSpec, registry: Registry) -> Data:
    name = spec.use or ""
    if spec.frame is not None:
        events = read_events(spec.frame, validate(Reading, spec.options, "data"))
        return Data(name, Dataset(events, checked=True))
    sources = registry.serving("source")
    path = spec.relative_to / os.path.expanduser(name)  # noqa: PTH111 (these two never raise)
    exists = os.path.exists(path)  # noqa: PTH110
    source: type[Source]
    if any(item.name.casefold() == name.casefold() for item in sources):
        source = registry.find("source", name)
        reads_path = exists and source.claims(path)  # a folder is often named after its format
    else:
        reads_path = True
        if not exists:
            if Path(name).suffix or len(Path(name).parts) > 1:
                raise InputError(f"data: {path} does not exist")
            raise InputError(f"data: {unknown_name('source or file', name, {item.name for item in sources})}")
        claims = [item for item in sources if item.value.claims(path)]
        if not claims:
            kinds = "an event table is a .csv, .xlsx or .parquet file, and 'harness list' shows the other sources"
            raise InputError(f"data: no source reads {path}; {kinds}")
        source = max(claims, key=lambda item: item.value.priority).value
        name = path.name or path.resolve().name
        _refuse_options_of_other_sources(spec, source, registry)
    options = validate_options(
        source.Options,
        spec.options,
        spec.relative_to,
        "data" if source.Options.model_fields else f"data, read as {source.__name__}",
    )
    given = path if reads_path else None
    try:
        return Data(name, source(options, given).load(), given)
    except InputError:
        raise
    except Exception as error:  # its message may quote a record, and nothing is known yet to blank it by
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}, line {frame.lineno}"
        raise InputError(f"data: {source.__name__} failed on {name}: {type(error).__name__} ({place})") from error


def _refuse_options_of_other_sources(spec: DataSpec, chosen: type[Source], registry: Registry) -> None:
    """The options may show that a file was meant for a source that did not recognise it."""
    keys = {str(key).lower() for key in spec.options}
    foreign = sorted(keys - set(chosen.Options.model_fields))
    sources = registry.serving("source")
    meant = [item.name for item in sources if foreign and {*keys, "file"} <= set(item.value.Options.model_fields)]
    if meant:
        ways = " or ".join(f"data={name}" for name in meant)
        raise InputError(
            f"data.{foreign[0]} is an option of the source {' or '.join(meant)}, but {spec.use} was not recognised "
            f"as a file of that kind. If it is one, give {ways}, with data.file={spec.use}"
        )
