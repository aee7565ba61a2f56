"""Finds variables that are coded otherwise in the test set than in development.

Only the evidence is compared, never a label.
"""

import math
import shlex
from dataclasses import replace

import polars as pl

from harness.config.study import Study
from harness.errors import InputError
from harness.inputs.cells import wildcard
from harness.stages.prepare.cohort import Cohort
from harness.stages.prepare.leak_tests import latest_values
from harness.store.evidence import IS_MAIN_SPLIT

MIN_EACH = 10
"""The fewest subjects with a value, on each side, that are compared."""
STOP_SHARE = 0.95
ALARM_EXCESS = 0.2
"""By how much the share of unusual test values must pass that of the development subjects themselves."""
FALSE_ALARM_RATE = 0.001
MAX_UNIQUE_SHARE = 0.3
"""A code with more values that only one development subject has is free text, which is expected to be new."""
TAIL = 0.025
MAX_NAMED = 5


def check_coding(cohort: Cohort, study: Study, *, planning: bool = False) -> Cohort:
    """Stop if almost no test value of a code was seen in development, or when `planning` list it. Less is an alarm."""
    if cohort.is_split_at_random:
        return cohort
    shifts = _shifts(cohort)
    unseen = shifts.filter(pl.col("unseen") >= STOP_SHARE)
    genes = cohort.rows.filter(modality="expression")["code"].unique().cast(pl.String)
    is_gene = pl.col("code").is_in(genes.implode())
    if 2 * unseen.filter(is_gene).height <= len(genes):  # among thousands, a few may differ by batch
        unseen = unseen.filter(~is_gene)
    allowed = wildcard(study.audit.allow_unseen).fullmatch
    stops = {row["code"]: _finding(row) for row in unseen.to_dicts() if not allowed(row["code"])}
    flow = dict(cohort.flow)
    if planning:
        flow["audit"] = flow["audit"] | {"unseen": stops}
    elif stops:
        raise InputError(f"{cohort.task.name} on {cohort.data.name}: {_refusal(stops)}")
    lesser = {row["code"]: _finding(row) for row in shifts.to_dicts() if row["code"] not in stops}
    if lesser:
        alarm = (
            f"The test set may be coded or measured otherwise than development. {_listed(lesser)}. "
            "Models that were fitted on development may score too low."
        )
        flow["alarms"] = [*flow.get("alarms", ()), {"kind": "unseen_values", "alarm": alarm}]
    return replace(cohort, flow=flow)


def _shifts(cohort: Cohort) -> pl.DataFrame:
    """A row for each code whose test values are unusual, or absent, more often than chance explains. Worst first."""
    sides = cohort.splits.filter(IS_MAIN_SPLIT).select("position", tested=pl.col("role") == "test")
    codes = _compare_sides(latest_values(cohort.rows, sides))

    def is_clear(lower: pl.Expr, higher: pl.Expr, lower_of: pl.Expr, higher_of: pl.Expr) -> pl.Expr:
        """A z test of two shares, of so many subjects each, that allows for the number of codes."""
        pooled = (lower * lower_of + higher * higher_of) / (lower_of + higher_of)
        error = (pooled * (1 - pooled) * (1 / lower_of + 1 / higher_of)).sqrt()
        needed = math.sqrt(2 * math.log(max(codes.height, 1) / FALSE_ALARM_RATE))
        return (pl.min_horizontal(lower_of, higher_of) >= MIN_EACH) & (higher - lower > needed * error)

    unusual = pl.col("unusual")
    # Of exchangeable subjects, 2 in n + 1 fall outside the range of n others.
    expected = pl.col("expected") + pl.when("numeric").then(2 / (pl.col("valued") + 1)).otherwise(0)
    is_shifted = (pl.col("expected") <= MAX_UNIQUE_SHARE) & (unusual - expected >= ALARM_EXCESS)
    is_shifted &= is_clear(expected, unusual, pl.col("valued"), pl.col("valued_in_test"))

    test_size = pl.lit(sides["tested"].sum())
    development_size = sides.height - test_size
    share = pl.col("on_record") / development_size
    share_in_test = pl.col("on_record_in_test") / test_size
    is_absent = (share >= 0.5) & (share_in_test <= (1 - STOP_SHARE) * share)
    is_absent &= is_clear(share_in_test, share, test_size, development_size)

    found = codes.filter("varies", is_shifted | is_absent).with_columns(unseen=pl.when(~is_absent).then("unseen"))
    return found.sort("unusual", "code", descending=[True, False])


def _compare_sides(latest: pl.DataFrame) -> pl.DataFrame:
    """By code: how many subjects have it on each side, and the shares of its values that development lacks."""
    tested = pl.col("tested")
    developing = ~tested
    number = pl.col("number")
    text = pl.col("text")
    latest = latest.with_columns(text=pl.when(number.is_null()).then(text))  # beside a number, it is the unit
    known = number.filter(developing)
    by_code = latest.group_by("code").agg(
        low=known.min(),
        high=known.max(),
        usual_low=known.quantile(TAIL, "lower"),
        usual_high=known.quantile(1 - TAIL, "higher"),
        varies=pl.struct(number, text).filter(developing).n_unique() > 1,
        on_record=developing.sum(),
        on_record_in_test=tested.sum(),
    )
    by_text = latest.drop_nulls("text").group_by("code", "text").agg(holders=developing.sum())
    values = latest.lazy().filter(number.is_not_null() | text.is_not_null()).join(by_code.lazy(), on="code")
    values = values.join(by_text.lazy(), on=["code", "text"], how="left")
    # A development subject's text counts as new if no other development subject has it.
    is_new_text = pl.col("holders") <= developing.cast(pl.UInt32)
    is_unseen = pl.coalesce(is_new_text, ~number.is_between("low", "high"), True)
    is_unusual = pl.coalesce(is_new_text, ~number.is_between("usual_low", "usual_high"), True)
    shares = values.group_by("code").agg(
        valued=developing.sum(),
        valued_in_test=tested.sum(),
        unseen=is_unseen.filter(tested).mean(),
        unusual=is_unusual.filter(tested).mean(),
        expected=is_unusual.filter(developing).mean(),
        numeric=number.is_not_null().filter(developing).mean() > 0.5,
        numeric_in_test=number.is_not_null().filter(tested).mean() > 0.5,
    )
    return by_code.join(shares.collect(), on="code", how="left").cast({"code": pl.String})


def _finding(shift: dict[str, float | None]) -> str:
    """In words that quote no value."""
    if shift["unseen"] is None:
        return "most development patients have it, and almost no test patient"
    kinds = ["numbers" if shift[name] else "text" for name in ("numeric", "numeric_in_test")]
    how = f"it holds {kinds[0]} in development and {kinds[1]} in the test set, and " if kinds[0] != kinds[1] else ""
    if shift["unseen"] == 1:
        return f"{how}no test value {'is within the range of' if kinds == ['numbers'] * 2 else 'occurs in'} development"
    if kinds[1] == "numbers":
        return f"{how}{shift['unusual']:.0%} of its test values are outside its usual range in development"
    return f"{how}{shift['unusual']:.0%} of its test values do not occur in development"


def _listed(findings: dict[str, str]) -> str:
    named = [f"{code}: {finding}" for code, finding in list(findings.items())[:MAX_NAMED]]
    more = [f"and {len(findings) - MAX_NAMED:,} more"] if len(findings) > MAX_NAMED else []
    return "; ".join([*named, *more])


def _refusal(stops: dict[str, str]) -> str:
    code = next(iter(stops))
    recode, rescale, remove, allow = map(
        shlex.quote,
        [
            f"audit.recode={{{code}: {{TEST_VALUE: DEVELOPMENT_VALUE, ...}}}}",
            f"audit.rescale={{{code}: FACTOR}}",
            f"audit.remove={code}",
            f"audit.allow_unseen={code}",
        ],
    )
    return (
        f"the test set seems to be coded otherwise than development, which would mislead every fitted model. "
        f"{_listed(stops)}. Translate the test set's values with {recode}, or convert their unit with {rescale}; "
        f"leave the code out with {remove}; or accept it with {allow}"
    )
