"""`audit.recode` and `audit.rescale`: put the test set's values into the coding and units of development."""

import polars as pl

from harness.config.study import Audit
from harness.errors import InputError, unknown_name
from harness.inputs.cells import wildcard
from harness.stages.prepare.codes import Codes
from harness.stages.prepare.data import comparable


def recoded(rows: pl.DataFrame, untouched: pl.Series, audit: Audit, codes: Codes) -> tuple[pl.DataFrame, list[str]]:
    """The rows, changed for all but the subjects at the `untouched` positions; and a note of what was done."""

    def rows_of(code: str, setting: str) -> pl.Expr:
        if not any(map(wildcard([code]).fullmatch, codes.names)):
            raise InputError(f"audit.{setting}: {unknown_name('code', code, codes.names)}")
        return codes.matching([code]) & ~pl.col("position").is_in(untouched.implode())

    for code, translations in audit.recode.items():
        places = rows.select(rows_of(code, "recode").arg_true()).to_series()
        rows = _translated(rows, places, translations, code)
    for code, factor in audit.rescale.items():
        number = pl.col("numeric_value")
        rows = rows.with_columns(pl.when(rows_of(code, "rescale")).then(number * factor).otherwise(number))
    changed = ", ".join(dict.fromkeys([*audit.recode, *audit.rescale]))
    whose = "the test patients'" if len(untouched) else "all"
    return rows, [f"The study recodes or rescales {whose} values of {changed}."] if changed else []


def _translated(rows: pl.DataFrame, places: pl.Series, translations: dict[str, str], code: str) -> pl.DataFrame:
    """A new value that reads as a number becomes one."""
    numbers = rows["numeric_value"]
    texts = rows["text_value"]
    written = comparable(numbers.gather(places)).fill_null(comparable(texts.gather(places)))
    old = comparable(pl.Series(list(translations), dtype=pl.String))
    if old.is_duplicated().any() or old.has_nulls():
        raise InputError(f"audit.recode: a value of {code} is listed twice, or is a mark for a missing value")
    new = written.replace_strict(old, list(translations.values()), default=None, return_dtype=pl.String)
    places = places.filter(new.is_not_null())
    new = new.drop_nulls()
    as_number = new.cast(pl.Float64, strict=False)
    as_number = as_number.set(~as_number.is_finite().fill_null(False), None)
    as_text = new.set(as_number.is_not_null(), None)
    return rows.with_columns(numbers.clone().scatter(places, as_number), texts.clone().scatter(places, as_text))
