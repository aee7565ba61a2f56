"""Failed attempts, grouped by their cause."""

import re
from typing import Any

import polars as pl

from harness.hashing import fingerprint
from harness.viewer.case_table import HAS_FAILED
from harness.viewer.journal_rows import ACCEPTED, Repetitions

REPAIRED = "repaired"
MOST_CAUSES = 50
EXAMPLES = 3
_REPAIRED_ERROR = "the reply was not valid, and the model was asked again"
_VARYING = re.compile(r"(?<!HTTP )(?<![\w.-])[\w.-]*\d[\w-]*(?:[.,]\d+)*")
"""A number or an id, which would make one cause look like many."""
_LONGEST_WORDING = 300


def failed_attempts(repetitions: Repetitions) -> pl.DataFrame:
    """A row for each, and one for each accepted repetition that needed a repair.

    It has its `cause`, whether the repetition `is_lost` by it, and the `call` that shows it, if there is one.
    """
    wanted = repetitions.wanted
    columns = ["number", "entry", "case_id", "repetition"]
    failed = repetitions.attempts.filter(pl.col("status") != ACCEPTED).select(*columns, "status", "error")
    lost = wanted.select(HAS_FAILED).to_series().gather(failed["number"])
    failed = failed.with_columns(pl.col("error").fill_null(""), is_lost=pl.col("number").is_last_distinct() & lost)
    repaired = wanted.filter("is_first", pl.col("repairs") > 0, status=ACCEPTED)
    repaired = repaired.select(*columns, status=pl.lit(REPAIRED), error=pl.lit(_REPAIRED_ERROR), is_lost=False)
    failed = pl.concat([failed, repaired])

    errors = failed.select("status", "error").unique()
    wordings = [_VARYING.sub("#", error[:_LONGEST_WORDING]) for error in errors["error"]]
    causes = [fingerprint(pair)[:8] for pair in zip(errors["status"], wordings, strict=True)]
    errors = errors.with_columns(cause=pl.Series(causes, dtype=pl.String))
    failed = failed.join(errors, on=["status", "error"], maintain_order="left")

    # An invalid reply is a complete call. Other failures are the call's own outcome.
    is_invalid = pl.col("status").is_in(["invalid", REPAIRED])
    failed = failed.with_columns(outcome=pl.when(is_invalid).then(pl.lit("complete")).otherwise("status"))
    calls = repetitions.calls.filter(~pl.col("purpose").str.ends_with("check"))
    before_repair = (pl.col("purpose").shift(-1) == "repair").fill_null(False)
    calls = calls.sort("number", "call").with_columns(before_repair=before_repair)
    calls = calls.sort("before_repair", descending=True, maintain_order=True).unique(
        ["number", "outcome"], keep="first"
    )
    calls = calls.select("number", "outcome", "call")
    return failed.join(calls, on=["number", "outcome"], how="left", maintain_order="left").drop("outcome")


def by_cause(failed: pl.DataFrame) -> list[dict[str, Any]]:
    """The causes that lost the most repetitions first, each with its counts `by_entry` and its `examples`."""
    counts = {"attempts": pl.len(), "lost": pl.col("is_lost").sum(), "cases": pl.col("case_id").n_unique()}
    causes = failed.group_by("cause").agg(
        pl.col("status", "error").first(), wordings=pl.col("error").n_unique(), **counts
    )
    causes = causes.sort("lost", "attempts", "cause", descending=True).head(MOST_CAUSES)
    failed = failed.join(causes, on="cause", how="semi", maintain_order="left")
    by_entry = failed.group_by("cause", "entry").agg(**counts).sort("lost", "attempts", "entry", descending=True)
    # One example from each model before a second from any.
    examples = failed.unique(["cause", "entry", "case_id"], keep="first", maintain_order=True)
    examples = examples.sort(pl.int_range(pl.len()).over("cause", "entry"), maintain_order=True)
    examples = examples.group_by("cause").head(EXAMPLES)
    counts_of, examples_of = (frame.rows_by_key("cause", named=True) for frame in (by_entry, examples))
    return [
        cause | {"by_entry": counts_of[cause["cause"]], "examples": examples_of[cause["cause"]]}
        for cause in causes.to_dicts()
    ]
