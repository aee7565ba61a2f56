"""Takes calendar dates and identifiers out of the text that predictors see. Names are not found."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache

import polars as pl

from harness.stages.prepare.cohort import Cohort, evidence_under
from harness.stages.prepare.text_patterns import (
    ANY_RULE,
    NUMERIC_DATE,
    PHONE_NUMBER_CODE,
    RECORD_NUMBER_CODE,
    UNIT,
    Identifier,
    classify,
)

SLICE_BYTES = 2**24
MIN_ID_COPIES = 5
"""A code whose value is the subject's id in every row, and for this many subjects, is a column of ids."""
MIN_DATE_NUMBERS = 5
"""A code with this many numbers that all read as dates, such as 20200214, is a column of dates."""

_MARK = "\x00"
_PLACEHOLDERS = {"record number": "[id]", "phone number": "[phone]", "email": "[email]"}
_OWN_ID = "subject id"
_PLAIN_MARKS = {
    **dict.fromkeys("\u00a0\u2009\u202f", " "),
    **dict.fromkeys("\u2010\u2011\u2012\u2013", "-"),
    "\u2019": "'",
}
"""The spaces, hyphens and apostrophe that word processors put in place of the plain ones."""
_LABELLING_CODES = (("record number", RECORD_NUMBER_CODE, 4), ("phone number", PHONE_NUMBER_CODE, 7))
"""Each kind, the codes that name it, and the fewest digits that it has."""
_BARE_NUMBER = r"^[A-Za-z]{0,4}[-_ ]?[+(]*[0-9](?:[-_/. ()]*[0-9]|[-_/.]?[A-Za-z])*$"
_DATE_CODE = r"(?i)(?:^|[^a-z])(?:dob|dt)(?:[^a-z]|$)|date(?:[^a-z]|$)"
_PLAIN_WORD = re.compile(r"\d{1,4}|[a-z]{1,3}|[pcy]{0,2}[a-z]\d{1,2}[a-d]?", re.IGNORECASE)
"""Ids that may also be a measurement, a stage or a protein, such as 17, pT2 or p53."""
_ID_LABEL = re.compile(
    r"\b(?:patient|pt|subject|participant|case|sample|id|mrn)(?:[._ ]*(?:number|no|id)\b)?[ :#.=]+\Z", re.IGNORECASE
)
_ID_SEPARATOR = "[-_/: ]"
_LONGEST_LABEL = 30
_WORD_GOES_BACK = re.compile(r"(?:[^\W_]|\d[.,])\Z")
_WORD_GOES_ON = re.compile(r"[^\W_]|[.,/]\d")
_MEASURES = re.compile(rf"{UNIT}|[- ]?(?:years?|y/?o|months?|weeks?|days?)\b", re.IGNORECASE)


def masked(cohort: Cohort) -> tuple[Cohort, dict[str, int]]:
    """The cohort with its text masked, and how many of each kind of identifier that took."""
    ids = cohort.subjects["subject_id"]
    landmarks = ids.to_frame().join(cohort.landmarks, on="subject_id", how="left", maintain_order="left")["landmark"]
    if not cohort.data.dataset.calendar:
        landmarks = landmarks.clear(len(landmarks))
    rows, counts = mask_rows(cohort.rows, ids, landmarks)
    if not counts:
        return cohort, {}
    everyone = pl.int_range(len(ids), dtype=pl.UInt32, eager=True).alias("position")
    evidence = {condition: evidence_under(rows, condition, everyone)[0] for condition in cohort.evidence}
    return replace(cohort, rows=rows, evidence=evidence), counts


def mask_rows(rows: pl.DataFrame, ids: pl.Series, landmarks: pl.Series) -> tuple[pl.DataFrame, dict[str, int]]:
    """`ids` and `landmarks` are by each row's `position`. Without a landmark, a date becomes a placeholder."""
    counts: Counter[str] = Counter()
    rows = _without_id_columns(rows, ids, counts)
    rows = _without_labelled_values(rows, counts)
    rows = _with_dates_as_text(rows)
    has_text = rows["text_value"].is_not_null()
    texts = rows.select("position", "text_value").filter(has_text).with_columns(row=has_text.arg_true())
    slices = texts["text_value"].str.len_bytes().cast(pl.Int64).cum_sum() // SLICE_BYTES
    changes = []
    for part in texts.with_columns(slice=slices).partition_by("slice"):
        positions = part["position"]
        original = part["text_value"].str.replace_many(_PLAIN_MARKS)  # saved so only where something is masked
        cleaned = _mask_own_ids(original, ids.gather(positions), counts)
        cleaned = _mask_patterns(cleaned, landmarks.gather(positions), counts)
        changes.append(part.select("row", cleaned).filter(cleaned != original))
    if any(change.height for change in changes):
        changed = pl.concat(changes).sort("row")
        rows = rows.with_columns(rows["text_value"].clone().scatter(changed["row"], changed["text_value"]))
    return rows, dict((+counts).most_common())


def _without_id_columns(rows: pl.DataFrame, ids: pl.Series, counts: Counter[str]) -> pl.DataFrame:
    def own(values: pl.Series) -> pl.Expr:
        return pl.lit(values).gather("position")

    as_text = pl.col("text_value") == own(ids)
    cells = rows.select("code", "position", "text_value", "numeric_value")
    copies = cells.drop_nulls("text_value").filter(as_text)
    numeric_ids = ids.cast(pl.Float64, strict=False)
    if numeric_ids.count():
        as_number = cells.lazy().filter(pl.col("numeric_value") == own(numeric_ids)).collect()
        copies = pl.concat([copies, as_number.filter(~as_text.fill_null(False))])
    candidates = copies.group_by("code").agg(copies=pl.len(), subjects=pl.col("position").n_unique())
    candidates = candidates.filter(pl.col("subjects") >= MIN_ID_COPIES)
    if candidates.is_empty():
        return rows
    found = candidates.join(rows.group_by("code").len(), on="code").filter(pl.col("copies") == pl.col("len"))
    counts[_OWN_ID] += int(found["copies"].sum())
    is_copy = pl.col("code").is_in(found["code"].implode())
    return _with_text(rows, is_copy, pl.lit("[id]"))


def _without_labelled_values(rows: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    """A code such as `MRN` or `PHONE` is the label of its value."""
    codes = rows["code"].unique()
    spaced = codes.cast(pl.String).str.replace_all("_", " ", literal=True)
    value = pl.coalesce("text_value", _whole_number().cast(pl.String))
    for kind, pattern, fewest_digits in _LABELLING_CODES:
        labelling = codes.filter(spaced.str.contains(pattern))
        if labelling.is_empty():
            continue
        is_bare_number = value.str.contains(_BARE_NUMBER) & (value.str.count_matches("[0-9]") >= fewest_digits)
        is_bare_number &= ~value.str.contains(f"^{NUMERIC_DATE}$")
        found = rows.select(pl.col("code").is_in(labelling.implode()) & is_bare_number).to_series().fill_null(False)
        counts[kind] += int(found.sum())
        rows = _with_text(rows, pl.lit(found), pl.lit(_PLACEHOLDERS[kind]))
    return rows


def _with_dates_as_text(rows: pl.DataFrame) -> pl.DataFrame:
    """Numbers such as 20200214 become text, to be masked, if their code is named as a date or holds only dates."""
    candidates = rows.filter(pl.col("numeric_value").is_between(1900_01_01, 2299_12_31))["code"].unique()
    if candidates.is_empty():
        return rows
    digits = _whole_number().cast(pl.String)
    is_date = digits.str.to_date("%Y%m%d", strict=False).dt.year().is_between(1900, 2299).fill_null(False)
    is_date &= digits.str.len_bytes() == len("20200214")
    numbers = rows.filter(pl.col("code").is_in(candidates.implode())).drop_nulls("numeric_value")
    by_code = numbers.group_by("code").agg(only_dates=is_date.all() & (pl.len() >= MIN_DATE_NUMBERS))
    codes = by_code.filter(pl.col("only_dates") | pl.col("code").cast(pl.String).str.contains(_DATE_CODE))["code"]
    return _with_text(rows, pl.col("code").is_in(codes.implode()) & is_date, digits)


def _whole_number() -> pl.Expr:
    number = pl.col("numeric_value")
    return pl.when(number == number.floor()).then(number.cast(pl.Int64, strict=False))


def _with_text(rows: pl.DataFrame, where: pl.Expr, text: pl.Expr) -> pl.DataFrame:
    """The rows with `text` as their only value, `where` that is true."""
    return rows.with_columns(
        numeric_value=pl.when(~where).then("numeric_value"),
        text_value=pl.when(where).then(text).otherwise("text_value"),
    )


def _mask_patterns(texts: pl.Series, landmarks: pl.Series, counts: Counter[str]) -> pl.Series:
    text = pl.col("text")
    holders = pl.DataFrame({"text": texts, "landmark": landmarks}).with_row_index("at")
    holders = holders.filter(text.str.contains(ANY_RULE))
    if holders.is_empty():
        return texts
    marked = text.str.replace_all(_MARK, " ", literal=True).str.replace_all(ANY_RULE, f"{_MARK}$0{_MARK}")
    pieces = holders.select("at", "landmark", piece=marked.str.split(_MARK)).explode("piece")
    pieces = pieces.with_columns(span=pl.when(pl.int_range(pl.len()).over("at") % 2 == 1).then("piece"))
    spans = pieces["span"].drop_nulls().unique().to_list()
    found = [(span, *identifier) for span, identifier in zip(spans, map(classify, spans), strict=True) if identifier]
    schema = dict(zip(("span", *Identifier._fields), (pl.String, pl.String, pl.Date, pl.String), strict=True))
    pieces = pieces.join(pl.DataFrame(found, schema, orient="row"), on="span", how="left", maintain_order="left")

    kind = pl.col("kind")
    day = (pl.col("day") - pl.col("landmark").dt.date()).dt.total_days()
    # A date after the landmark may be that of the outcome, which a number of days would hand to a model exactly.
    is_later = day > pl.when(kind == "month").then(14).otherwise(0)
    shown = (
        pl.when(kind.is_null())
        .then("piece")
        .when(kind.is_in(list(_PLACEHOLDERS)))
        .then(kind.replace(_PLACEHOLDERS))
        .when(day.is_null())
        .then(pl.lit("[date]"))
        .when(is_later)
        .then(pl.lit("[later date]"))
        .when(kind == "month")
        .then(pl.format("[about day {}]", day.clip(upper_bound=0)))
        .otherwise(pl.format("[day {}]", day))
    )
    counted = (
        pl.when(is_later)
        .then(pl.lit("later date"))
        .when(shown == "[date]")
        .then(pl.lit("unclear date"))
        .otherwise(kind.replace("month", "date"))
    )
    counts.update(dict(pieces.drop_nulls("kind").group_by(counted=counted).len().iter_rows()))
    joined = pieces.select("at", shown=pl.col("label").fill_null("") + shown)
    joined = joined.group_by("at", maintain_order=True).agg(pl.col("shown").str.join())
    return texts.clone().scatter(joined["at"], joined["shown"])


def _mask_own_ids(texts: pl.Series, ids: pl.Series, counts: Counter[str]) -> pl.Series:
    holders = pl.DataFrame({"text": texts, "id": ids}).with_row_index("at")
    ending = pl.col("id").str.replace(f"^.*{_ID_SEPARATOR}(.)", "$1").str.to_lowercase()
    holders = holders.filter(pl.col("text").str.to_lowercase().str.contains(ending, literal=True))

    def placeholder(match: re.Match[str]) -> str:
        is_id = _stands_for_id(match)
        counts[_OWN_ID] += is_id
        return "[id]" if is_id else match[0]

    cleaned = [_id_pattern(id).sub(placeholder, text) for _, text, id in holders.iter_rows()]
    return texts.clone().scatter(holders["at"], cleaned) if cleaned else texts


@lru_cache(maxsize=1)
def _id_pattern(id: str) -> re.Pattern[str]:
    """The id, or its end after any separator, since a mapping may have put a prefix before the source's own id."""
    starts = [0, *(separator.end() for separator in re.finditer(f"{_ID_SEPARATOR}(?=.)", id))]
    return re.compile("|".join(re.escape(id[start:]) for start in starts), re.IGNORECASE)


def _stands_for_id(match: re.Match[str]) -> bool:
    """Whether this occurrence of a subject's id is a whole word, and no measurement."""
    text = match.string
    before = text[max(0, match.start() - _LONGEST_LABEL) : match.start()]
    if _WORD_GOES_BACK.search(before) or _WORD_GOES_ON.match(text, match.end()):
        return False
    if match[0].isdigit() and _MEASURES.match(text, match.end()):
        return False
    return not _PLAIN_WORD.fullmatch(match[0]) or bool(_ID_LABEL.search(before))
