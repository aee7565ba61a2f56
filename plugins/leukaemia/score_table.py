"""Scores that a classifier gave elsewhere, as a cohort."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

import harness
from harness import tables

from ..sources import headers
from ..sources.samples import sample_events
from .labels import UNLABELLED, Labelled, Labels
from .native import FORMATS, id_column
from .sheets import CALL, MAX_CLASSES, NO_CALL, SCORE, classes_of, make_sheet, read_scores, sample_ids
from .subtypes import DIAGNOSIS, LABEL, Names

_DESCRIBING = ("dataset", "predicted_class", "known_class")


class ScoreTable(harness.Source):
    """A table of class scores, or the output of ALLIUM, ALLSorts or ALLCatchR: data=PATH model=scores."""

    class Options(Labelled):
        file: Path | None = None
        """The table, if it has only ids and scores and is not recognised by its path."""
        facts: tables.Many[str] = []
        """Columns of numbers that are not scores, such as age."""

    priority = 1

    @classmethod
    def claims(cls, path: Path) -> bool:
        described = any(headers.has_columns(path, name) for name in _DESCRIBING[1:])
        return described or _tool(path) is not None or _only_subtypes(path)

    def load(self) -> harness.Dataset:
        path = self.path or self.options.file
        if path is None:
            raise harness.InputError("data: give the score table's path, as in data=scores.csv")
        tool = _tool(path)
        if tool:
            names = Names(self.options.names)
            sheet = FORMATS[tool].read([path], names)
            subjects = sheet.select("subject_id")
        else:
            sheet, subjects, names = read_score_table(path, self.options.names, self.options.facts)
        labels = Labels.read(self.options.labels) if self.options.labels else None
        if tool and labels is None:
            labels = _own_labels(path, tool)
        notes = [] if LABEL in subjects else [UNLABELLED]
        if labels:
            labelled, notes = labels.of(sheet["subject_id"], names)
            subjects = subjects.with_columns(labelled)
        return as_dataset({tool or "": sheet}, subjects, notes, [path, self.options.labels])


def _own_labels(path: Path, tool: str) -> Labels | None:
    """ALLSorts copies the subtypes that it was given to a column named `True`."""
    table = tables.read_table(path, FORMATS[tool].columns, ["True"], what="score")
    if not table.column("True").count():
        return None
    return Labels(table, sample_ids(table, id_column(table)), "True", [])


def _tool(path: Path) -> str | None:
    if headers.has_columns(path, "predicted_class"):
        return None
    return next((tool for tool, format in FORMATS.items() if headers.has_columns(path, *format.columns)), None)


def _only_subtypes(path: Path) -> bool:
    """Whether the columns show a table of subtype scores that has neither true classes nor calls.

    A few subtype names are not enough, since HLF is also a gene.
    """
    names = Names()
    for row in headers.first_rows(path)[0] if path.suffix.lower() in tables.TEXT else ():
        others = (cell for cell in row if cell.strip() and cell not in names and not names.is_family(cell))
        keys = {tables.column_key(cell) for cell in islice(others, 3)}
        if keys - {"dataset"} == {"id"} and sum(cell in names for cell in row) > 1:
            return True
    return False


def read_score_table(
    path: Path, added: Mapping[str, str], facts: Sequence[str] = ()
) -> tuple[pl.DataFrame, pl.DataFrame, Names]:
    """The sheet; each subject's true subtypes and further facts; and the names that the table uses."""
    table = tables.read_table(path, ["id"], [*_DESCRIBING, *facts], what="score")
    others = [column for column in table.frame.columns if column.strip() and column not in ("id", *_DESCRIBING, *facts)]
    if len(others) > MAX_CLASSES:
        raise harness.InputError(f"{path}: a score table may have at most {MAX_CLASSES:,} classes")
    names = Names(added)
    worded = [c for c in others if c not in names and not tables.numbers(table, c, lenient=True).is_finite().any()]
    columns = {column: column.strip() for column in others if column not in worded}
    for column in columns:
        if "," in column or "_duplicated_" in column:
            cause = "holds a comma" if "," in column else "appears twice"
            raise harness.InputError(f"{path}: the column {column.partition('_duplicated_')[0]!r} {cause}")
    if 2 * sum(column in names for column in columns) <= len(columns) and not _has_subtypes(table, names):
        names = Names(added, own=columns.values())
    strange = [column for column in columns if column not in names and not names.is_family(column)]
    if strange:
        names.common(strange[0], f"{path}, header", ". A column of other numbers goes in data.facts")
    scores = read_scores(table, columns, names)
    calls = names.lists(table, "predicted_class") if "predicted_class" in table else None
    sheet = make_sheet(table, "id", scores, calls)
    kept = [column for column in ("dataset", *facts, *worded) if column in table and column != "subject_id"]
    subjects = sheet.select("subject_id").hstack([tables.text(table, column) for column in kept])
    if "known_class" in table:
        subjects = subjects.with_columns(names.lists(table, "known_class").alias(LABEL))
    return sheet, subjects, names


def _has_subtypes(table: tables.Table, names: Names) -> bool:
    """Whether the true classes are leukaemia subtypes, two or more."""
    cells = tables.text(table, "known_class").drop_nulls().unique()
    found = {name.strip() for cell in cells for name in cell.split(",")}
    return all(name in names for name in found) and len({names.common(name, "") for name in found} - {None}) > 1


def as_dataset(
    sheets: Mapping[str, pl.DataFrame], subjects: pl.DataFrame, notes: Sequence[str], files: Sequence[Path | None]
) -> harness.Dataset:
    """`sheets` is by tool, with rows in the order of `subjects`. A tool's name, if any, goes before its codes."""
    classes = list(dict.fromkeys(name for sheet in sheets.values() for name in classes_of(sheet.columns)))
    facts = {LABEL: subjects[LABEL]} if LABEL in subjects else {}
    columns: dict[str, pl.Series] = {}
    for tool, sheet in sheets.items():
        prefix = f"{tool}//" if tool else ""
        columns |= {prefix + SCORE + name: sheet[SCORE + name] for name in classes_of(sheet.columns)}
        facts |= {prefix + CALL: sheet[CALL]} if CALL in sheet else {}
    notes = [*notes, "The evidence is a classifier's scores and calls. A model that learns is fitted on those."]
    true = set(subjects[LABEL].explode().drop_nulls()) if LABEL in subjects else set()
    unscored = sorted(true - set(classes))
    if unscored:
        notes.append(f"Some samples are {' or '.join(unscored)}, for which there are no scores. These count as 0.")
    calls = [call.split(",") for sheet in sheets.values() if CALL in sheet for call in sheet[CALL]]
    known = {*classes, *true, NO_CALL}
    dropped = [name for call in calls for name in call if name not in known]
    if dropped:
        names = " or ".join(sorted(set(dropped)))
        notes.append(f"Calls of {names}, which no sample has and no column scores, are left out: {len(dropped):,}.")
    events = sample_events(subjects["subject_id"], DIAGNOSIS, list(columns), pl.DataFrame(columns).to_numpy(), facts)
    return harness.Dataset(
        events.with_columns(modality=pl.lit("expression")),  # a call may well agree with the label, and is no leak
        notes=tuple(notes),
        subjects=subjects.drop(LABEL, strict=False),
        files=tuple(filter(None, files)),
        classes=tuple(classes),
    )
