"""Chooses the development subjects that a language model is shown as examples, and words their outcomes."""

from typing import Any

import polars as pl

from harness.outcomes.labels import label_type_of


def choose_examples(development: pl.DataFrame, count: int, kind: str, horizon_days: float | None) -> pl.DataFrame:
    """The `case_id` and `outcome` of up to `count` subjects, taken from each group in turn.

    `development` is in a seeded order. Any number of the first rows are the choice for that smaller count.
    """
    if label_type_of(kind).is_censored:
        group = _by_horizon(development, horizon_days)
        describe = _describe_time
    else:
        development = development.drop_nulls("label")
        group = pl.when(~pl.col("label").str.contains(",", literal=True)).then("label")
        describe = _describe_classes
    grouped = development.with_columns(group=group).with_columns(turn=pl.int_range(pl.len()).over("group"))
    # A subject that is in no group only fills up.
    chosen = grouped.sort(pl.col("group").is_null(), "turn", maintain_order=True).head(count)
    return chosen.select("case_id", outcome=pl.Series(list(map(describe, chosen.to_dicts())), dtype=pl.String))


def _by_horizon(development: pl.DataFrame, horizon_days: float | None) -> pl.Expr:
    """Whether the event had happened by the horizon. Null for a subject who was censored before it."""
    days = pl.col("days")
    horizon = horizon_days or days.median()
    is_known_free = days >= horizon
    if "competing" in development.columns:
        is_known_free |= pl.col("competing")
    return pl.when(pl.col("event") & (days <= horizon)).then(True).when(is_known_free).then(False)


def _describe_time(labels: dict[str, Any]) -> str:
    day = f"{round(labels['days'], 1):g}"
    if labels["event"]:
        return f"the event happened on day {day}."
    if labels.get("competing"):
        return f"a competing event on day {day} ruled the event out."
    return f"censored on day {day}. The event had not happened by then, and nothing later is known."


def _describe_classes(labels: dict[str, Any]) -> str:
    return " and ".join(labels["label"].split(","))
