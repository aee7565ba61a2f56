"""The base class of data sources."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from harness.inputs import settings


@dataclass(frozen=True)
class Dataset:
    events: Any
    """The event table: a data frame, or the path of a CSV or Parquet file. The engine checks it.

    Data with one row per patient and no dates may be a `PatientTable` instead.
    """
    notes: tuple[str, ...] = ()
    """What a reader of the results must know about these data. Shown in the terminal and the report."""
    simulated: bool = False
    subjects: pl.DataFrame | None = None
    """Facts per `subject_id` that are never evidence. They are kept in `answers/subjects.csv`."""
    checked: bool = False
    """True if `events` came from `harness.read_events` and kept its columns, so it need not be checked again."""
    calendar: bool = True
    """False if the times are offsets from an arbitrary date. A task with a cutoff date is then refused."""
    files: tuple[Path, ...] = ()
    """The files that were read, if not just the source's path. The protocol records a hash of them."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """By code, the name of the column that gave its values, so that the audit can check that name too."""
    classes: tuple[str, ...] = ()
    """Classes that a task without a list of its own takes, even if no subject has them."""
    missing: Mapping[str, str] = field(default_factory=dict)
    """By a code that tasks usually need and these data lack: why, and what to do. Shown if no subject is eligible."""


class Source:
    """Turns a named cohort, or a path that it claims, into the event table."""

    class Options(settings.Options):
        """Replace this class to take options."""

    priority: ClassVar[int] = 0
    """Of several sources that claim a path, the highest reads it."""
    selected_by: ClassVar[tuple[str, ...]] = ()
    """Options of which any one selects this source, among those that claim a path or for a data frame."""
    frame: Any = None
    """The data frame that it is to read, if its options selected it for one."""
    relative_to: Path = Path()
    """The folder against which the study's paths are read."""

    def __init__(self, options: Any, path: Path | None = None) -> None:
        self.options = options
        self.path = path

    @classmethod
    def claims(cls, path: Path) -> bool:
        """Whether `data=PATH` should be read by this source."""
        return False

    @classmethod
    def task_keys(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """For a source that knows its own outcome: the task to `use` by default, and keys to lay over any task.

        The options are not yet validated. It is asked only if the study selects it by name or by its options.
        """
        return {}

    def advice(self) -> str | None:
        """What to tell a user who gave these data and no task."""
        return None

    def load(self) -> Dataset:
        raise NotImplementedError
