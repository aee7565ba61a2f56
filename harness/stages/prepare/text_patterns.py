"""What a date, a record number, a phone number and an e-mail address look like inside a note.

polars finds every match of `ANY_RULE` in one pass, and `classify` then reads each distinct match. polars' patterns
cannot look ahead or behind, so a rule takes in the words that decide it, such as a label or a unit.
"""

import re
from collections.abc import Callable
from datetime import date
from typing import Literal, NamedTuple

Kind = Literal["date", "month", "unclear date", "record number", "phone number", "email"]


class Identifier(NamedTuple):
    kind: Kind
    day: date | None = None
    """A date; for a month, its 15th."""
    label: str = ""
    """The start of the match, which stays."""


_MONTH_NAMES = (
    "january jan januar janvier enero gennaio januari janeiro",
    "february feb februar février febrero febbraio februari fevereiro",
    "march mar märz mars marzo maart março",
    "april apr avril abril aprile",
    "may mai mayo maggio mei maio",
    "june jun juni juin junio giugno junho",
    "july jul juli juillet julio luglio julho",
    "august aug août agosto augustus",
    "september sept sep septembre septiembre settembre setembro",
    "october oct oktober okt octobre octubre ottobre outubro",
    "november nov novembre noviembre novembro",
    "december dec dezember dez décembre diciembre dicembre dezembro",
)
_MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_ENGLISH_MONTHS = "|".join(name.title() for names in _MONTH_NAMES for name in names.split()[:2])

UNIT = (
    r" ?(?:%|(?:[mµμunk]?g|mcg|[mµμud]l|c?gy|[cm]m|m?iu|units?|[mµμu]mol|meq|mmhg|[mg]bq|kcal|cells|copies|x ?10)\b"
    r"|u/|/ ?(?:[mµμud]?l|mm3?|m2|kg)\b)"
)
_UNIT = rf"(?P<unit>{UNIT})?"
_MONTH = rf"(?P<m>{'|'.join(sorted(_MONTHS, key=len, reverse=True))})\.?"
_YEAR = r"(?P<y>(?:19|2[0-2])\d\d)"
"""De-identified data sets shift their dates as far as the 23rd century."""
_DAY = r"(?P<d>\d\d?)(?P<ordinal>st|nd|rd|th|er)?"
_CLOCK = r"(?:T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:\d\d)?)?"
_NUMBER_WORD = r"(?: ?(?:#|(?:number|no|nr|num|id)\b\.?))"
_RECORD_LABEL = (
    r"(?:mrn|ssn|nhs|chi|urn|pid|id|identifier|accession|acct|medical record|social security)"
    rf"{_NUMBER_WORD}?|(?:record|rec|mr|hospital|hosp|patient|pt|subject|participant|case|chart|unit|account|"
    rf"encounter|visit|specimen|member|insurance|policy|study|file)\.?{_NUMBER_WORD}|(?:patient|subject|record)_id"
)
_AFTER_RECORD_LABEL = r"(?: is |[*\x22']*(?:[ \t:#=.|-]+|:[ \t\r\n]+)[*\x22']* ?|>|\b)"
"""Also as in Markdown, JSON and XML, and with the number on the next line."""
_PHONE_LABEL = rf"(?:tel|telephone|telefon|phone|ph ?#|mobile|mob|cell ?[:#]|fax|pager|call|contact){_NUMBER_WORD}?"
_AFTER_PHONE_LABEL = r"(?: at| on| is)?[ \t:#.*\x22'>]*"
NUMERIC_DATE = r"(?:(?:19|2[0-2])\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:19|2[0-2])\d\d)"

RECORD_NUMBER_CODE = rf"(?i)(?:^|//)(?:{_RECORD_LABEL}|(?:patient|subject|record)id)$"
PHONE_NUMBER_CODE = rf"(?i)(?:^|//| ){_PHONE_LABEL}$"
"""Codes that are the label of their own value. They are matched with spaces for underscores."""


def _day_of(year: str, month: str, day: str) -> date | None:
    try:
        return date(int(year), int(_MONTHS.get(month.lower(), month)), int(day))
    except (ValueError, OverflowError):
        return None


def _full_date(match: re.Match[str]) -> Identifier | None:
    day = _day_of(match["y"], match["m"], match["d"])
    return Identifier("date", day) if day and not _has_unit(match) else None


def _either_order(match: re.Match[str]) -> Identifier | None:
    days = {_day_of(match["y"], match["a"], match["b"]), _day_of(match["y"], match["b"], match["a"])} - {None}
    if not days or _has_unit(match):
        return None
    is_clear = len(days) == 1 and len(match["y"]) == 4
    return Identifier("date", days.pop()) if is_clear else Identifier("unclear date")


def _month(match: re.Match[str]) -> Identifier | None:
    day = _day_of(match["y"], match["m"], "15")
    return Identifier("month", day) if day and not _has_unit(match) else None


def _without_century(match: re.Match[str]) -> Identifier | None:
    """A day and a named month, with two digits of the year or none. `Oct 4` and `Oct 3` are also proteins."""
    is_protein = re.fullmatch(r"Oct [1-4](/4)?", match[0])
    is_day = _day_of("2000", match["m"], match["d"])
    return Identifier("unclear date") if is_day and not is_protein and not _has_unit(match) else None


def _record_number(match: re.Match[str]) -> Identifier | None:
    is_long = sum(map(str.isalnum, match["number"])) >= 4
    return Identifier("record number", label=match["label"]) if is_long and not _has_unit(match) else None


def _phone_number(fewest_digits: int) -> Callable[[re.Match[str]], Identifier | None]:
    def read(match: re.Match[str]) -> Identifier | None:
        if sum(map(str.isdigit, match[0])) < fewest_digits or _has_unit(match):
            return None
        return Identifier("phone number", label=match.groupdict().get("label", ""))

    return read


def _date_after_label(match: re.Match[str]) -> Identifier | None:
    found = classify(match["date"])
    return found and found._replace(label=match["label"])


def _has_unit(match: re.Match[str]) -> bool:
    return bool(match.groupdict().get("unit"))


def _keep(match: re.Match[str]) -> None:
    """For what only looks like an identifier. Its match keeps a later rule from starting inside it."""


_RULES: list[tuple[str, Callable[[re.Match[str]], Identifier | None]]] = [
    (r"[^\s@<>(),;:=\x22]+@[^\s@<>(),;:=\x22]+\.[a-z]{2,}", lambda match: Identifier("email")),
    (
        rf"\b(?P<label>(?:{_RECORD_LABEL}){_AFTER_RECORD_LABEL}|mrn)"
        rf"(?P<number>(?:[a-z]{{1,4}}[-_]?)*\d(?:[-_/.]?[a-z\d])*(?: \d{{3,4}}\b)*){_UNIT}",
        _record_number,
    ),
    (r"(?:\bchr\w+:|\b[cgp]\.|\+?\b\d{1,6}[.,])\d{7,}\b", _keep),  # a position in a gene, or a long fraction
    (r"\b\d{3}-\d\d-\d{4}\b", lambda match: Identifier("record number")),
    (rf"\b0\d(?:\.\d\d){{4}}\b{_UNIT}", _phone_number(9)),
    (rf"{_YEAR}[-/.](?P<m>\d\d?)[-/.](?P<d>\d+){_CLOCK}", _full_date),
    (rf"{_YEAR}年(?P<m>\d\d?)月(?P<d>\d\d?)日", _full_date),
    *((rf"(?P<a>\d+){gap}(?P<b>\d\d?){gap}{_YEAR}(?:\b|_)", _either_order) for gap in ("/", "-", r"\. ?")),
    (rf"\b{_DAY}\.?(?: of | de |[-/ ]?){_MONTH}(?: de |[-/, ]*){_YEAR}\b{_UNIT}", _full_date),
    (rf"\b{_MONTH}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}\b{_UNIT}", _full_date),
    (rf"\b{_YEAR}[-/ ]{_MONTH}[-/ ](?P<d>\d\d)\b{_UNIT}", _full_date),
    (rf"\b{_YEAR}(?P<m>[01]\d)(?P<d>[0-3]\d)\b{_UNIT}", _full_date),
    (rf"\b(?P<m>0[1-9]|1[0-2])/{_YEAR}\b{_UNIT}", _month),
    (rf"\b(?P<m>[2-9])/{_YEAR}\b{_UNIT}", _month),  # 1/2000 is a dilution
    (rf"\b(?P<label>(?:call|contact){_AFTER_PHONE_LABEL})(?P<date>{NUMERIC_DATE})\b", _date_after_label),
    # A match of under seven digits would hide the start of a date or a number from its own rule.
    (
        rf"\b(?P<label>{_PHONE_LABEL}{_AFTER_PHONE_LABEL})\+?\(?\d(?:(?:[-./ ]|\) ?| ?\()?\d){{6,}}\b{_UNIT}",
        _phone_number(7),
    ),
    (rf"\+[1-9]\d{{0,2}}[-. ]?(?:\(\d{{1,4}}\)|\d)(?:[-. ]?\d\d+)+\b{_UNIT}", _phone_number(9)),
    (rf"(?:\b1[-. ])?(?:\(\d{{3}}\) ?|\b\d{{3}}[-./ ])\d{{3}}[-. ]\d{{4}}\b{_UNIT}", _phone_number(10)),
    (rf"(?:\(0\d{{1,4}}\) ?|\b0[1-9]\d{{0,3}}[-/ ]?)\d{{3,8}}(?:[- ]\d{{2,4}}){{0,2}}\b{_UNIT}", _phone_number(9)),
    (rf"\b0[1-9](?: \d\d){{4}}\b{_UNIT}", _phone_number(9)),
    (r"\b(?:days?|d|cycles?|weeks?|levels?|stations?|exons?) ?[1-9]\d?(?:[-/][1-9]\d?){2,}\b", _keep),
    (r"\b(?:stage|grade|cycle|ecog|line|figo|who) [0-4] ", _keep),
    (r"\b\d{1,3}(?:(?:/\d{1,3}){3,}|(?:-\d{1,3}){3,}|(?:\.\d{1,3}){3,}|\.\d+(?:/\d+)+)\b", _keep),
    *((rf"\b(?P<a>\d\d?){gap}(?P<b>\d\d?){gap}(?P<y>\d\d)\b{_UNIT}", _either_order) for gap in ("/", "-", r"\.")),
    (rf"\b(?P<d>\d\d?)[-/]?{_MONTH}[-/]?\d\d\b{_UNIT}", _without_century),
    (rf"\b{_MONTH}(?: of | de |, | |-|/){_YEAR}\b{_UNIT}", _month),
    (rf"\b{_YEAR}-(?P<m>0[1-9]|1[0-2])\b{_UNIT}", _month),
    (rf"\b{_MONTH} ?'\d\d\b", lambda match: Identifier("unclear date")),
    (rf"\b{_DAY}(?: of)? (?P<m>(?-i:{_ENGLISH_MONTHS}|Sept))\b(?: '?\d\d\b)?{_UNIT}", _without_century),
    (rf"\b(?P<m>(?-i:{_ENGLISH_MONTHS}|Sept))\.? {_DAY}\b(?:/4|, '\d\d\b)?{_UNIT}", _without_century),
]
_COMPILED = [(re.compile(pattern, re.IGNORECASE), read) for pattern, read in _RULES]


def for_polars(pattern: str) -> str:
    """The pattern without the names of its groups. With ASCII's digits and word boundaries it is many times faster."""
    unnamed = re.sub(r"\(\?P<\w+>", "(?:", pattern)
    ascii_only = {r"\b": r"(?-u:\b)", r"\d": "[0-9]", r"\w": "[0-9a-z_]"}
    return "(?i)" + re.sub(r"\\[bdw]", lambda escape: ascii_only[escape[0]], unnamed)


ANY_RULE = for_polars("|".join(pattern for pattern, _ in _RULES))


def classify(span: str) -> Identifier | None:
    """What a match of `ANY_RULE` is. `None` if it is no identifier."""
    for pattern, read in _COMPILED:
        match = pattern.fullmatch(span)
        if match:
            return read(match)
    return None
