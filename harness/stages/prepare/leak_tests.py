"""Tests for fields that give the outcome away. They are handed development subjects only.

`labels` has a row per subject: `position`, `days` and `event`.
"""

import math

import numpy as np
import polars as pl

MIN_EACH = 5
COPY_AUC = 0.98
FALSE_STOP_RATE = 0.02
"""How often, at most, each test of separation should stop a study whose fields are all unrelated to the outcome."""
MANY_FIELDS = 100
FALSE_STOP_RATE_AMONG_MANY = 0.001
"""Among many fields there are enough rare ones to use up the whole of that allowance, so it is smaller."""
MIN_VALUES = 20
COPY_SPEARMAN = 0.9
SUSPECT_CONCORDANCE = 0.65
FALSE_SUSPECT_RATE = 0.05
"""A loose bound on how often any field is suspected, if all are unrelated to the outcome."""
NULL_SPREAD = 0.35
"""The standard deviation of an unrelated field's concordance is about this over the root of its events."""
MAX_PAIRED = 2000
"""Concordance compares every pair, so it uses at most this many of the subjects who have a field."""

_EVENT = pl.col("event")


def margin(events: int) -> float:
    """Half the width of a 95% interval on a concordance: each event's rank is about uniform, so 1.96 / √12."""
    return 0.57 / math.sqrt(events)


def latest_values(rows: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """A row per subject and code: its latest `number` and `text`, beside the subject's label."""
    return (
        rows.lazy()
        .filter(pl.col("position").is_in(labels["position"].implode()))
        .group_by("position", "code")
        .agg(number=pl.col("numeric_value").last(ignore_nulls=True), text=pl.col("text_value").last(ignore_nulls=True))
        .with_columns(pl.col("text").str.to_lowercase())
        .join(labels.lazy(), on="position")
        .collect()
    )


def class_copies(fields: pl.DataFrame, labels: pl.DataFrame) -> dict[str, str]:
    """`copies` for `labels` that have a `label`: each class is tested against the rest."""
    found: dict[str, str] = {}
    classes = labels["label"].str.split(",").explode().drop_nulls().unique().sort()
    distinct_tests = len(classes) if len(classes) > 2 else 1
    for name in classes if fields.height else ():
        marks = {"event": pl.col("label").str.split(",").list.contains(name), "days": pl.lit(0)}
        marked = fields.with_columns(**marks), labels.with_columns(**marks)
        found = copies(*marked, f"{name} from the rest", distinct_tests) | found
    return found


def copies(
    fields: pl.DataFrame, labels: pl.DataFrame, sides: str = "events from censored patients", outcomes: int = 1
) -> dict[str, str]:
    """By code, why it looks like a copy of the outcome. The study tests this many `outcomes` in turn."""
    counts = {"events": _EVENT.sum().cast(pl.Int64), "censored": (~_EVENT).sum().cast(pl.Int64)}
    marked = {"marked_events": _EVENT.sum(), "marked_censored": (~_EVENT).sum()}
    events = pl.col("events")
    censored = pl.col("censored")
    auc_of_mark = (1 + pl.col("marked_events") / events - pl.col("marked_censored") / censored) / 2

    presence = fields.group_by("code").agg(**marked).join(labels.select(**counts), how="cross")
    texts = fields.drop_nulls("text")
    categories = texts.group_by("code", "text").agg(**marked).join(texts.group_by("code").agg(**counts), on="code")
    ranked = (
        fields.select("code", "number", "days", "event")
        .drop_nulls()
        .with_columns(pl.col("number", "days").rank().over("code"))
    )
    numbers = ranked.group_by("code").agg(
        **counts, ranks=(pl.col("number") * _EVENT).sum(), spearman=pl.corr("number", "days").fill_nan(0)
    )
    mann_whitney = (pl.col("ranks") - events * (events + 1) / 2) / (events * censored)

    # Several categories on each side: rank a subject by how the others of their category fared.
    others = _EVENT.sum().over("code", "text") - _EVENT
    mates = pl.len().over("code", "text") - 1
    rated = texts.select("code", "event", rate=(others / mates).fill_nan(0.5))
    together = rated.group_by("code").agg(**counts, ranks=(pl.col("rate").rank() * _EVENT).sum())
    together = together.filter(events + censored >= MIN_VALUES, mann_whitney > 0.5)

    found = {}
    rate = (FALSE_STOP_RATE if presence.height < MANY_FIELDS else FALSE_STOP_RATE_AMONG_MANY) / outcomes
    tests = [("value", together, mann_whitney), ("presence", presence, auc_of_mark)]
    tests += [("value", categories, auc_of_mark), ("value", numbers, mann_whitney)]
    for what, table, auc in tests:
        either_way = table.filter(events >= MIN_EACH, censored >= MIN_EACH).select(
            "code", events, censored, auc=0.5 + (auc - 0.5).abs()
        )
        separating = _beyond_chance(either_way, rate).filter(pl.col("auc").round(9) >= COPY_AUC)
        for code, ones, rest, value in separating.sort("auc").iter_rows():
            found[code] = f"its {what} separates {sides} (AUC {value:.2f}, {ones:,} against {rest:,})"
    timed = numbers.filter(events + censored >= MIN_VALUES, pl.col("spearman").abs().round(9) >= COPY_SPEARMAN)
    for code, value in timed["code", "spearman"].iter_rows():
        found[code] = f"its value tracks the follow-up time (Spearman {value:.2f})"
    return found


def _beyond_chance(fields: pl.DataFrame, rate: float) -> pl.DataFrame:
    """Among thousands of rare codes, some separate their few subjects by luck. Leave out as many as that takes."""
    sizes = fields.group_by("events", "censored").len().sort("events", "censored")
    chance = pl.Series([_chance_of_separation(ones, rest) for ones, rest, _ in sizes.iter_rows()], dtype=pl.Float64)
    sizes = sizes.with_columns(chance=chance).sort("chance", maintain_order=True)
    telling = sizes.filter((pl.col("chance") * pl.col("len")).cum_sum() <= rate)
    return fields.join(telling, on=["events", "censored"], how="semi")


def _chance_of_separation(ones: int, rest: int) -> float:
    """A bound on how often an unrelated number reaches `COPY_AUC` either way, by counting the orders that do."""
    swaps = math.floor(round((1 - COPY_AUC) * ones * rest, 9))
    log_separating = min(swaps * math.log(2), math.pi * math.sqrt(2 * swaps / 3))
    log_orders = math.lgamma(ones + rest + 1) - math.lgamma(ones + 1) - math.lgamma(rest + 1)
    return 2 * math.exp(min(log_separating - log_orders, 0))


def suspects(fields: pl.DataFrame, labels: pl.DataFrame) -> dict[str, float]:
    """The codes that alone predict the outcome well, with Harrell's C. Honest ones, such as stage, do too."""
    if fields.is_empty():
        return {}
    beyond_luck = NULL_SPREAD * math.sqrt(2 * math.log(fields["code"].n_unique() / FALSE_SUSPECT_RATE))
    root = pl.col("events").sqrt()
    needed = pl.max_horizontal(SUSPECT_CONCORDANCE + margin(1) / root, 0.5 + beyond_luck / root)

    scores = _concordance_of_marks(fields, labels, "code")
    valued = fields.join(_gehan_scores(labels)[0], on="position")
    texts, numbers = (_worth_pairing(valued.drop_nulls(kind), kind, needed) for kind in ("text", "number"))
    for _, holders in texts.group_by("code"):
        scores += _concordance_of_marks(holders.drop("score"), holders, "code", "text")
    for _, holders in numbers.sort("position").group_by("code"):
        scores += _concordance_of_number(holders.head(MAX_PAIRED))
    table = pl.DataFrame(scores, {"code": pl.String, "c": pl.Float64, "events": pl.Int64}, orient="row")
    strong = table.filter(pl.col("events") >= MIN_EACH, pl.col("c") >= needed).group_by("code").agg(pl.col("c").max())
    return dict(strong.sort("c", "code", descending=[True, False]).iter_rows())


def _worth_pairing(valued: pl.DataFrame, kind: str, needed: pl.Expr) -> pl.DataFrame:
    """The rows of the codes whose correlation with Gehan's score has a z near that which a suspect would have."""
    score = pl.col("score")
    if kind == "number":
        z = pl.corr(pl.col("number").rank(), score).abs() * pl.len().sqrt()
        by_code = valued.group_by("code").agg(events=_EVENT.sum(), z=z)
    else:
        codes = valued.group_by("code").agg(events=_EVENT.sum(), holders=pl.len(), mean=score.mean(), sd=score.std(0))
        texts = valued.group_by("code", "text").agg(count=pl.len(), own_mean=score.mean()).join(codes, on="code")
        spread = pl.col("sd") * (1 / pl.col("count") - 1 / pl.col("holders")).sqrt()
        z = ((pl.col("own_mean") - pl.col("mean")).abs() / spread).filter(spread > 0).max()
        by_code = texts.group_by("code").agg(pl.col("events").first(), z=z)
    z_needed = (needed - 0.5) * pl.col("events").sqrt() / NULL_SPREAD
    promising = by_code.filter(needed <= 1, pl.col("z").fill_nan(0) >= 0.75 * z_needed - 1)
    return valued.join(promising, on="code", how="semi")


def _gehan_scores(labels: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """By `position`, the `score`: subjects who outlive one, less those one outlives. And the comparable pairs."""
    moment = pl.col("days") * 2 + ~_EVENT  # censoring on the day of an event comes after it
    order = labels.select(moment).to_series().to_numpy()
    event = labels["event"].to_numpy()
    later = event * (len(order) - np.searchsorted(np.sort(order), order, side="right"))
    earlier = np.searchsorted(np.sort(order[event]), order, side="left")
    return labels.select("position", score=pl.Series(later - earlier)), int(later.sum())


def _concordance_of_marks(marks: pl.DataFrame, labels: pl.DataFrame, *by: str) -> list[tuple[str, float, int]]:
    """The concordance of yes-or-no fields, from Gehan's score."""
    gehan, pairs = _gehan_scores(labels)
    if not pairs:
        return []
    net = marks.join(gehan, on="position").group_by(by).agg(pl.col("score").sum().abs())
    best = net.group_by("code").agg(0.5 + pl.col("score").max() / (2 * pairs))
    events = int(labels["event"].sum())
    return [(code, c, events) for code, c in best.iter_rows()]


def _concordance_of_number(holders: pl.DataFrame) -> list[tuple[str, float, int]]:
    days, event, number = (holders[name].to_numpy() for name in ("days", "event", "number"))
    comparable = (days[event, None] < days) | ((days[event, None] == days) & ~event)
    if not comparable.any():
        return []
    net = np.sign(number[event, None] - number)[comparable].mean()
    return [(holders["code"][0], 0.5 + abs(float(net)) / 2, int(event.sum()))]
