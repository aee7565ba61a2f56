"""A table's cells as the contents of a CSV or Markdown file."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

import polars as pl

Columns = dict[str, list[str | None]]

_NUMBER = r"[-+]?\d+(?:,\d{3})*(?:\.\d+)?"
_UNITS = {
    "": re.compile(f"({_NUMBER})"),
    ", USD": re.compile(rf"\$({_NUMBER})"),
    ", seconds": re.compile(f"({_NUMBER}) m?s"),
    ", %": re.compile(f"({_NUMBER})%"),
}
_INTERVAL = re.compile(f"({_NUMBER}) to ({_NUMBER})")
_QUANTILE = f"(?:({_NUMBER})|not reached)"
_SUMMARY = re.compile(rf"{_QUANTILE}(?: \((?:({_NUMBER})%|{_QUANTILE} to {_QUANTILE})\))?")
_BLANK = ("", "none", "unknown")
_ASCII = str.maketrans({"−": "-", "≥": ">=", "≤": "<=", "“": '"', "”": '"', "\u2003": "  "})
"""Excel does not take a CSV file for UTF-8."""
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def for_spreadsheet(header: list[str], rows: list[list[str]], marks: Mapping[str, str]) -> pl.DataFrame:
    """Bare numbers, with their unit in the header, and each end of an interval in its own column.

    Each of `marks` is a last column, with the same text in every row.
    """
    columns: Columns = {}
    for name, cells in zip(header, zip(*rows, strict=True), strict=True):
        plain = [cell.translate(_ASCII) for cell in cells]
        numbers = (
            None if name == "Model" else _interval(name, plain) or _summaries(name, plain) or _quantity(name, plain)
        )
        columns |= numbers or {name: [cell or None for cell in plain]}
    frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return frame.with_columns(pl.lit(text).alias(name) for name, text in marks.items())


def _interval(name: str, cells: Sequence[str]) -> Columns | None:
    ends = list(map(_INTERVAL.fullmatch, cells))
    if not any(ends) or not all(match or cell in _BLANK for match, cell in zip(ends, cells, strict=True)):
        return None
    return {f"{name}, {end}": [match and _bare(match, at) for match in ends] for at, end in ((1, "low"), (2, "high"))}


def _summaries(name: str, cells: Sequence[str]) -> Columns | None:
    """Counts with their shares, among medians with their quartiles. What is not shown or not reached is empty."""
    found = [_SUMMARY.fullmatch(cell) for cell in cells]
    if not any(match and match[2] for match in found) or not all(
        match or cell == "not shown" for match, cell in zip(found, cells, strict=True)
    ):
        return None
    headings = {1: name, 2: f"{name}, %", 3: f"{name}, lower quartile", 4: f"{name}, upper quartile"}
    return {
        heading: [_bare(match, group) if match and match[group] else None for match in found]
        for group, heading in headings.items()
    }


def _quantity(name: str, cells: Sequence[str]) -> Columns | None:
    """A cell that is only a bound, or a remark, stays as it is."""
    found = {unit: list(map(pattern.fullmatch, cells)) for unit, pattern in _UNITS.items()}
    units = [unit for unit, matches in found.items() if any(matches)]
    if len(units) != 1:
        return None
    pairs = zip(found[units[0]], cells, strict=True)
    return {name + units[0]: [_bare(match, 1) if match else None if cell in _BLANK else cell for match, cell in pairs]}


def _bare(match: re.Match[str], group: int) -> str:
    number = match[group].replace(",", "").lstrip("+")
    return f"{Decimal(number).scaleb(-3):f}" if match[0].endswith(" ms") else number


def as_markdown(title: str, header: list[str], rows: list[list[str]]) -> str:
    lines = [map(_escaped, header), ["---"] * len(header), *(map(_escaped, row) for row in rows)]
    return f"**{_escaped(title)}**\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def paragraphs_as_markdown(title: str, by_heading: Mapping[str, str]) -> str:
    return f"# {title}\n" + "".join(f"\n**{heading}.** {_escaped(text)}\n" for heading, text in by_heading.items())


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
