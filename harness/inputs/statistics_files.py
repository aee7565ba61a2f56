"""The files of SAS, SPSS and Stata."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from harness.errors import InputError

_READERS = {
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS transport", "read_xport"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".dta": ("Stata", "read_dta"),
}
STATISTICS = tuple(_READERS)
MAX_CELLS = 200_000_000

_DATE_FORMAT = re.compile(
    r"(DATE|DDMMYY|MMDDYY|YYMMDD|MONYY|MMYY|YYMM|YYMON|YYQ|WORDDAT|WEEKDAT|NLDATE|EURDFD[DE]|JULIAN|MOYR|QYR|WKYR|[EB]8601DA)"
    r"[A-Z]?[\d.]*|%-?t?d.*"
)
_DATETIME_FORMAT = re.compile(r"(DATETIME|DATEAMPM|MDYAMPM|NLDATM|DTDATE|[EB]8601D[TNZ])[\d.]*|%-?t[cC].*")


def read_statistics_file(path: Path, encoding: str | None) -> tuple[pl.DataFrame, dict[str, dict[str, str]]]:
    """The rows, with the file's own missing values empty; and by column, the label of each number that has one."""
    import pyreadstat

    program, reader_name = _READERS[path.suffix.lower()]
    read = getattr(pyreadstat, reader_name)
    try:
        about = read(path, metadataonly=True, encoding=encoding, output_format="polars")[1]
        if (about.number_rows or 0) * about.number_columns > MAX_CELLS:
            raise InputError(f"{path}: a {program} file may hold at most {MAX_CELLS:,} cells; save it as Parquet")
        # The library lists date formats with their widths, and would leave a date in any other as a count of days.
        formats = list(set(filter(None, about.original_variable_types.values())))
        frame, about = read(
            path,
            encoding=encoding,
            output_format="polars",
            extra_date_formats=list(filter(_DATE_FORMAT.fullmatch, formats)),
            extra_datetime_formats=list(filter(_DATETIME_FORMAT.fullmatch, formats)),
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise InputError(f"{path}: not a readable {program} file: {str(error).lower()[:100]}") from None
    types = about.readstat_variable_types
    frame = pl.DataFrame([_as_stored(column, types.get(column.name)) for column in frame])
    labels = {name: _by_text(labelled) for name, labelled in about.variable_value_labels.items()}
    return frame, {name: labelled for name, labelled in labels.items() if name in frame.columns}


def _as_stored(column: pl.Series, stored_as: str | None) -> pl.Series:
    """These programs keep whole numbers as floats, and Stata's default float has only 32 bits."""
    if column.dtype != pl.Float64:
        return column
    column = column.fill_nan(None)
    exact_up_to = 2**24 if stored_as == "float" else 2**53
    if ((column % 1 == 0) & (column.abs() < exact_up_to)).all():
        return column.cast(pl.Int64)
    return column.cast(pl.Float32) if stored_as == "float" else column


def _by_text(labels: dict[Any, str]) -> dict[str, str]:
    return {str(value).removesuffix(".0"): label.strip() for value, label in labels.items() if label.strip()}
