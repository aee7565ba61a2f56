"""Chooses the development subjects that a language model is shown as examples, and words their outcomes."""

from typing import Any

import polars as pl

from harness.outcomes.labels import label_type_of


def choose_examples(development: pl.DataFrame, count: int, kind: str, horizon_days: float | None) -> pl.DataFrame:
    """The `case_id` and `outcome` of up to `count` subjects, taken from each group in turn.

    `development` is in a seeded order. Any number of the first rows are the choice for that smaller count.
    """
    if label_type_of(kind).is_censored:
        grouped = _by_horizon(development, horizon_days)
        describe = _describe_time
    else:
        known = development.drop_nulls("label").with_columns(group="label")
        grouped = known.with_columns(only_fills_up=pl.col("label").str.contains(",", literal=True))
        describe = _describe_classes
    chosen = grouped.sort("only_fills_up", _turn_within("group"), maintain_order=True).head(count)
    return chosen.select("case_id", outcome=pl.Series(list(map(describe, chosen.to_dicts())), dtype=pl.String))


def _by_horizon(development: pl.DataFrame, horizon_days: float | None) -> pl.DataFrame:
    """Two groups: with the event by the horizon, and without.

    In the second, censored subjects alternate with later events. Those censored before the horizon say least, and
    come last.
    """
    horizon = horizon_days or pl.col("days").median()
    has_ended = pl.col("event") | (pl.col("competing") if "competing" in development.columns else False)
    grouped = development.with_columns(
        group=pl.col("event") & (pl.col("days") <= horizon),
        left_early=~has_ended & (pl.col("days") < horizon),
        only_fills_up=False,
    )
    return grouped.sort("left_early", _turn_within("group", "event", "left_early"), maintain_order=True)


def _turn_within(*columns: str) -> pl.Expr:
    return pl.int_range(pl.len()).over(columns)


def _describe_time(labels: dict[str, Any]) -> str:
    day = f"{round(labels['days'], 1):g}"
    if labels["event"]:
        return f"the event happened on day {day}."
    if labels.get("competing"):
        return f"a competing event on day {day} ruled the event out."
    return f"censored on day {day}. The event had not happened by then, and nothing later is known."


def _describe_classes(labels: dict[str, Any]) -> str:
    return " and ".join(labels["label"].split(","))
