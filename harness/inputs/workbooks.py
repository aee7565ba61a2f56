"""The cells of an Excel workbook, as text."""

import zipfile
from functools import partial
from pathlib import Path

import polars as pl

from harness.errors import InputError, unknown_name

MAX_BYTES = 2**30


def read_sheets(path: Path, only: str | None) -> dict[str, pl.DataFrame]:
    """Every sheet, or the one named, from its first row. A date cell reads as `2020-01-31 00:00:00`."""
    import fastexcel

    try:
        if _unpacked_bytes(path) > MAX_BYTES:
            raise InputError(f"{path}: a workbook may hold at most {MAX_BYTES // 2**30} GB unpacked; save it as CSV")
        book = fastexcel.read_excel(path)
        names = [name for name in book.sheet_names if only is None or name.casefold() == only.casefold()]
        if only is not None and not names:
            raise InputError(f"{path}: {unknown_name('sheet', only, book.sheet_names)}")
        sheets = {}
        for name in names:
            load = partial(book.load_sheet, name, header_row=None, skip_rows=0)
            sheets[name] = _in_full(load(dtypes="string").to_polars(), load(dtypes="float").to_polars())
        return sheets
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise InputError(f"{path}: not a readable Excel workbook; is it damaged or locked by a password?") from None


def _in_full(texts: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """As text, a number keeps only nine decimals, which would make ties of small scores."""
    return texts.with_columns(
        pl.when(text.cast(pl.Float64, strict=False) != number)
        .then(number.cast(pl.String))
        .otherwise(text)
        .alias(text.name)
        for text, number in zip(texts, numbers, strict=True)
    )


def _unpacked_bytes(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())
