"""The one table reader: a file or a data frame in; named columns with row numbers out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, cast

import polars as pl

from harness.errors import InputError
from harness.inputs.column_names import MAX_TITLE_LINES, best_header, column_key, count_names, standard_names
from harness.inputs.frames import FRAME, as_polars, is_frame
from harness.inputs.statistics_files import STATISTICS, read_statistics_file
from harness.inputs.text_files import read_text_file
from harness.inputs.workbooks import read_sheets

MAX_BYTES = 16 * 2**30

MAX_FOOTER_LINES = 50

TEXT = (".csv", ".tsv", ".txt")
PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm", ".xls")
SUFFIXES = (*TEXT, *PARQUET, *EXCEL, *STATISTICS)

EMPTY_MARKS = ["", "#NULL!", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "<NA>", "\\N"]
"""What SPSS, Excel, pandas and MySQL write for a cell without a value, and nobody writes for anything else."""
TOTALS = (
    r"(?i)^((grand |sub-? ?)?totals?|totale?( g[eé]n[eé]ral| geral| complessivo)?|(eind)?totaal"
    r"|sum|summe|gesamt(ergebnis|summe)?|mean|median|average)( ?:| ?\(.*\))?$"
)
"""What stands in place of the id in a row that sums up the others."""

_NOT_TEXT = (".gz", ".bz2", ".xz", ".zst", ".zip", ".npy", ".npz", ".h5", ".h5ad", ".pt", ".pkl", ".rds", ".feather")

DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True)
class Layout:
    """What a file cannot tell about itself."""

    encoding: str | None = None
    """Default: UTF-8, UTF-16 or Windows-1252, whichever it is."""
    sheet: str | None = None
    """Default: the one sheet of the workbook that has the columns."""
    extra_header_rows: int = 0
    """Rows to skip below the column names."""
    comment: str | None = None
    """What the lines above the header begin with."""
    missing: Sequence[str] = ()
    """Words that stand for an empty cell, in any letter case."""
    decimal: DecimalMark | None = None
    """Default: as the numbers show."""
    keep_totals: bool = False
    """Leave totals and repeated headers to the caller, if no required column holds ids."""
    empty_marks: Sequence[str] = tuple(EMPTY_MARKS)
    """What programs write for an empty cell."""


@dataclass(frozen=True)
class Table:
    """Columns under their standard names, and where each row stands in the user's file."""

    name: str
    frame: pl.DataFrame
    rows: pl.Series
    separator: str | None = None
    """Between the cells of a text file."""
    decimal: DecimalMark | None = None
    """The decimal mark, if the user stated it."""
    coded: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For the columns that hold SPSS or Stata value labels throughout: by label, the number behind it."""

    def __contains__(self, column: str) -> bool:
        return self.frame.get_column(column, default=None) is not None

    def column(self, name: str) -> pl.Series:
        """The column, or empty cells if the table lacks it."""
        if name in self:
            return self.frame[name]
        return pl.Series(name, dtype=pl.String).extend_constant(None, self.frame.height)

    def filter(self, keep: pl.Series) -> "Table":
        return (
            self
            if keep.fill_null(False).all()
            else replace(self, frame=self.frame.filter(keep), rows=self.rows.filter(keep))
        )

    @cached_property
    def decimal_marks(self) -> set[DecimalMark]:
        """The marks that some number in the table shows beyond doubt. `174.9` could be a code, so it does not."""
        cells = pl.concat([pl.Series(dtype=pl.String), *self.frame.select(pl.col(pl.String))])
        signs: dict[DecimalMark, str] = {"point": r"^-?0\.\d+$", "comma": r"^-?(0,\d+|[\d.]+,\d\d?)$"}
        return {mark for mark, sign in signs.items() if cells.str.contains(sign).any()}

    def refuse(self, bad: pl.Series, column: str, cause: str, *, quote: bool = False) -> None:
        """Raise an `InputError` if any row is `bad`. Words are shown only on request: they may be a note."""
        if not bad.any():
            return
        where = bad.arg_true()
        cell = self.column(column)[where[0]]
        harmless = quote or re.fullmatch(r"[\d\s.,:/+'-]{1,30}", str(cell))
        shown = f"{str(cell)[:80]!r} " if cell is not None and harmless else "the cell "
        others = f" ({len(where):,} rows are like this)" if len(where) > 1 else ""
        raise InputError(f"{self.name}, row {self.rows[where[0]]}, column {column}: {shown}{cause}{others}")


def read_table(
    source: Any, required: Sequence[str], optional: Sequence[str] = (), *, what: str, layout: Layout | None = None
) -> Table:
    """Read a path, or a polars or pandas frame. Names match in any case.

    Empty rows and footers are dropped. So are totals and repeated headers, which are known by `subject_id`, or the
    first required column.
    """
    layout = layout or Layout()
    table = tidied(_read(source, required, what, layout), required, optional, layout)
    if table.frame.is_empty():
        raise InputError(f"{table.name}: there are no rows below the header")
    return table


def tidied(table: Table, required: Sequence[str], optional: Sequence[str], layout: Layout) -> Table:
    """The cells as they were read, under their standard names, trimmed, and without the rows that hold no data."""
    names = standard_names(table.frame.columns, required, optional, table.name)
    frame = table.frame.rename(names).slice(layout.extra_header_rows)
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum, pl.Null).cast(pl.String))
    stripped = pl.col(pl.String).str.strip_chars()
    frame = frame.with_columns(pl.when(~stripped.is_in(list(layout.empty_marks))).then(stripped).name.keep())
    coded = {names.get(name, name): numbers for name, numbers in table.coded.items()}
    rows = table.rows.slice(layout.extra_header_rows)
    table = without_words(replace(table, frame=frame, rows=rows, decimal=layout.decimal, coded=coded), layout.missing)
    frame = table.frame

    is_data = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if required and not layout.keep_totals:
        is_data &= ~_is_total_or_header(frame, "subject_id" if "subject_id" in required else required[0])
    table = table.filter(is_data)
    footer_lines = _count_footer_lines(table.frame)
    return (
        replace(table, frame=table.frame.head(-footer_lines), rows=table.rows.head(-footer_lines))
        if footer_lines
        else table
    )


def _count_footer_lines(frame: pl.DataFrame) -> int:
    """A footer, such as `(60 rows affected)`, fills only the first cells, with words unlike the cells above."""
    if frame.width < 2 or frame.is_empty() or frame.to_series().dtype != pl.String:
        return 0
    lines = []
    for row in range(frame.height - 1, max(frame.height - 1 - MAX_FOOTER_LINES, 0), -1):
        first, *others = frame.row(row)
        if first is None or any(cell is not None for cell in others):
            break
        lines.append(first)
    if not lines:
        return 0
    above = frame.to_series().head(-len(lines))
    most_words = above.str.count_matches(r"\S+").max()
    all_have_digits = above.str.contains(r"\d").all()

    def is_footer(line: str) -> bool:
        has_more_words = len(line.split()) > cast(int, most_words or 0)
        return has_more_words or (all_have_digits and not re.search(r"\d", line))

    return len(list(takewhile(is_footer, lines)))


def _is_total_or_header(frame: pl.DataFrame, id_column: str) -> pl.Series:
    """A total is named in place of the id or, if that is empty, in the row's first cell."""
    ids = frame[id_column]
    first = frame.to_series()
    found = pl.repeat(False, frame.height, eager=True)
    if ids.dtype == pl.String:
        header = r"[\W_]*".join(["^", *map(pl.escape_regex, column_key(id_column)), "$"])
        found = ids.str.contains(f"(?:{TOTALS})|(?i:{header})").fill_null(False)
    if ids.has_nulls() and first.dtype == pl.String:
        found |= ids.is_null() & first.str.contains(TOTALS).fill_null(False)
    return found


def without_words(table: Table, words: Sequence[str], keep: Sequence[str] = ()) -> Table:
    """The table with the cells that hold one of the words emptied, except in the columns to `keep`."""
    if not words:
        return table
    changed = [cells for cells in table.frame if cells.name not in keep]
    emptied = (_without(cells, words, table.coded.get(cells.name, {})) for cells in changed)
    return replace(table, frame=table.frame.with_columns(emptied))


def _without(cells: pl.Series, words: Sequence[str], numbers: Mapping[str, str]) -> pl.Series:
    """Empty the cells that hold one of the words. A number matches by value, so 9999 covers 9999.0."""
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        return cells
    words = [*words, *(label for label, number in numbers.items() if number in words)]
    choices = "|".join(pl.escape_regex(re.sub(r"\.0+$", "", word.strip())) for word in words)
    missing = cells.cast(pl.String).str.contains(rf"(?i)^({choices})(\.0+)?$")
    return cells.set(missing.fill_null(False), None) if missing.any() else cells


def _read(source: Any, required: Sequence[str], what: str, layout: Layout) -> Table:
    if is_frame(source):
        return numbered(f"the {what} {FRAME}", as_polars(source))
    if isinstance(source, str | Path):
        return replace(_read_file(Path(source).expanduser(), required, layout), name=str(source))
    raise InputError(f"{what}: expected a path or a data frame, but got {type(source).__name__}")


def numbered(name: str | Path, frame: pl.DataFrame, first_row: int = 1) -> Table:
    return Table(str(name), frame, pl.int_range(first_row, first_row + frame.height, dtype=pl.UInt32, eager=True))


def _read_file(path: Path, required: Sequence[str], layout: Layout) -> Table:
    suffix = path.suffix.lower()
    with naming_faults(path, layout):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a table may hold at most {MAX_BYTES // 2**30} GB")
        if suffix in PARQUET:
            return numbered(path, pl.read_parquet(path, glob=False))
        if suffix in EXCEL:
            return _read_workbook(path, required, layout.sheet)
        if suffix in STATISTICS:
            return _read_labelled(path, layout.encoding)
        if suffix in _NOT_TEXT:
            raise InputError(f"{path}: not read as a table; unpack it, or save it as CSV or Parquet")
        frame, first_row, separator = read_text_file(path, required, layout.encoding, layout.comment)
        return replace(numbered(path, frame, first_row), separator=separator)


@contextmanager
def naming_faults(path: Path, layout: Layout) -> Iterator[None]:
    """Turns what can go wrong in reading a file into an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except UnicodeError:
        expected = layout.encoding or "UTF-8, UTF-16 or Windows-1252"
        fix = "save it as 'CSV UTF-8', or state its encoding, as in data.encoding=cp932"
        raise InputError(f"{path}: not {expected} text; {fix}") from None
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: not a readable table ({type(error).__name__})") from None


def _read_labelled(path: Path, encoding: str | None) -> Table:
    """A value that has a label reads as its label, as the file's own program shows it."""
    frame, labels = read_statistics_file(path, encoding)
    coded = {}
    for name, by_number in labels.items():
        numbers = frame[name].cast(pl.String).str.strip_suffix(".0")
        by_label = {label: number for number, label in by_number.items()}
        if len(by_label) < len(by_number):  # numbers that share a label would become one
            continue
        frame = frame.with_columns(numbers.replace(by_number))
        if numbers.is_in(list(by_number)).all():
            coded[name] = by_label
    return replace(numbered(path, frame), coded=coded)


def _read_workbook(path: Path, required: Sequence[str], sheet: str | None) -> Table:
    sheets = read_sheets(path, sheet)
    matches = {
        (name, number): count_names(row, required)
        for name, cells in sheets.items()
        for number, row in enumerate(cells.head(MAX_TITLE_LINES + 1).fill_null("").iter_rows())
    }
    name, skip = best = best_header(path, matches, required)
    others = [other for (other, _), count in matches.items() if count == matches[best] and other != name]
    if others:
        raise InputError(f"{path}: the sheets {name!r} and {others[0]!r} both fit; keep one, or give data.sheet=NAME")
    below_title = sheets[name].slice(skip).write_csv(include_header=False).encode()
    return numbered(path, pl.read_csv(below_title, infer_schema=False), skip + 2)
