"""The cells of an Excel workbook, as text."""

import zipfile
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
        return {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars() for name in names
        }
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise InputError(f"{path}: not a readable Excel workbook; is it damaged or locked by a password?") from None


def _unpacked_bytes(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())
