"""The ways in which a date may be written, in lower case. The date reader and the guard against dates share them."""

import re

import polars as pl

_MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    spelling: str(number) for number, name in enumerate(_MONTHS.split(), 1) for spelling in (name, name[:3])
} | {"sept": "9"}

_MONTH = rf"(?<m>{'|'.join(MONTH_NUMBERS)})\.?"
_YEAR = r"(?<y>\d{4}|\d\d)"
_DAY = r"(?<d>\d\d?)(?:st|nd|rd|th)?"

ORDERED = [
    r"^(?<y>\d{4})[-/.](?<m>\d\d?)[-/.](?<d>\d\d?)$",
    r"^(?<y>\d{4})(?<m>\d\d)(?<d>\d\d)$",
    rf"^(?<y>\d{{4}})[-/ ]?{_MONTH}[-/ ]?(?<d>\d\d?)$",
    rf"^{_DAY}\.?[-/ ]?{_MONTH}[-/ ,]*{_YEAR}$",
    rf"^{_MONTH}[- ]{_DAY}(?:,? |-){_YEAR}$",
]
"""Spellings that show which part is the day."""
UNORDERED = rf"^(?<a>\d\d?)[-/.] ?(?<b>\d\d?)[-/.] ?{_YEAR}$"
STAMP = (
    r"^(?<date>.*?)(?:(?:[t:]|,? +)(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?<half>[ap]m)? ?(?<zone>z|utc|[-+](?:0\d|1[0-4])(?::?[0-5]\d)?)?)?$"
)
"""A date, and perhaps a clock time. SAS joins the two with a colon."""

_ANY_DATE = "|".join(re.sub(r"\?<\w+>", "?:", spelling) for spelling in (*ORDERED, UNORDERED))
_PLAUSIBLE_DIGITS = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"


def mostly_dates(cells: pl.Series) -> bool:
    """Whether most of the cells that have a digit are dates. Words, such as "not done", do not count."""
    has_digit = cells.str.contains(r"\d")
    if not has_digit.any():
        return False
    counts = cells.alias("cell").filter(has_digit).value_counts()
    dates = counts["cell"].str.to_lowercase().str.replace(r"^(\d{8})\.0$", "$1").str.extract(STAMP)
    is_number = dates.str.contains(r"^\d+$")
    is_date = dates.str.contains(_ANY_DATE) & (~is_number | dates.str.contains(_PLAUSIBLE_DIGITS))
    return bool(2 * counts["count"].filter(is_date).sum() > counts["count"].sum())
