"""Cost and latency. They are measured, so nothing is resampled."""

from typing import Any

import polars as pl

import harness

from .quantiles import quantiles_of

_WEIGHT = "sampling_weight"
_CALL_TOTALS = (
    *("calls", "unknown_cost_calls", "unknown_cost_limit_usd", "uncached_cost_usd"),
    *("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"),
)


class Execution(harness.Scorer):
    """Cost, latency, throughput and failures."""

    kinds = ("time_to_event", "class", "ordinal")
    views = ()
    takes_sampling_weights = True
    needs_answers = False

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        return {"execution": [self._record()]}

    def cost(self) -> harness.Cost:
        record = self._record()
        return harness.Cost(record["cost_per_prediction_usd"], record["median_seconds"])

    def _record(self) -> dict[str, Any]:
        sample = self.sample
        rows = sample.repetitions
        rate = sample.hourly_rate_usd / 3600
        answered = rows["status"] == "accepted"
        if rows["repetition"].min() != rows["repetition"].max():
            answered = rows.group_by("repeat", "subject_id").agg((pl.col("status") == "accepted").any())["status"]
        machine_seconds = _total(rows["machine_seconds"])
        api_cost = _total(rows["api_cost_usd"])
        calls = _calls(rows, paid=not rate) if "calls" in rows.columns and rows["calls"].sum() else {}
        unfitted = rows["status"] == "fit_error"
        timed = rows.filter(~unfitted) if unfitted.any() else rows
        seconds = timed["seconds"]
        if calls and timed["call_seconds"].sum():  # spend that a predictor reports has no time
            model_seconds = timed["call_seconds"]
        elif "calls" in rows.columns:  # a local predictor in a run folder: all its time is the model's
            model_seconds = seconds
        else:  # of predictions made elsewhere, only the whole time is known
            model_seconds = seconds.clear()

        # With calls of unknown cost, the total is that of the others. With nothing else, there is none.
        cost = None
        nothing_known = seconds.is_empty() or (calls.get("unknown_cost_calls") and not api_cost)
        if nothing_known and calls:
            calls["uncached_cost_usd"] = None
        charged_seconds = 0.0 if calls and not rate else machine_seconds  # a paid model's time may be unknown
        if charged_seconds is not None and api_cost is not None and not nothing_known:
            cost = api_cost + charged_seconds * rate
        median_seconds, p95_seconds = _median_and_p95(seconds, timed)
        median_model_seconds, p95_model_seconds = _median_and_p95(model_seconds, timed)
        record = {
            "predictions": len(answered),
            "failed": int((~answered).sum()),
            "attempts": _total(rows["attempts"]),
            "cost_usd": cost,
            "cost_per_prediction_usd": None if cost is None else _per_prediction(cost, len(answered), rows, rate),
            "median_seconds": median_seconds,
            "p95_seconds": p95_seconds,
            "median_model_seconds": median_model_seconds,
            "p95_model_seconds": p95_model_seconds,
            "machine_seconds": machine_seconds,
            "predictions_per_second": len(answered) / machine_seconds if machine_seconds else None,
            "hourly_rate_usd": sample.hourly_rate_usd,
            "fit_seconds": sample.fit_seconds,
            "fit_cost_usd": None if sample.fit_seconds is None else sample.fit_seconds * rate,
        }
        return record | calls


def _per_prediction(cost: float, predictions: int, rows: pl.DataFrame, rate: float) -> float:
    """Among all the patients. A sample has too many with an event, whose records may be longer."""
    if _WEIGHT not in rows.columns:
        return cost / predictions
    weighted = rows.with_columns(pl.col(_WEIGHT).fill_null(1))
    machine_costs = weighted["machine_seconds"] * rate if rate else 0  # a batched model's time is unknown, and free
    costs = (weighted["api_cost_usd"] + machine_costs) * weighted[_WEIGHT]
    return float(costs.sum()) / float(weighted.unique(["repeat", "subject_id"])[_WEIGHT].sum())


def _median_and_p95(seconds: pl.Series, rows: pl.DataFrame) -> tuple[Any, Any]:
    if _WEIGHT not in rows.columns or not seconds.count():
        return seconds.median(), seconds.quantile(0.95, "linear")
    weights = rows[_WEIGHT].fill_null(1).filter(seconds.is_not_null()).to_numpy()
    median, p95 = quantiles_of(seconds.drop_nulls(), [0.5, 0.95], weights).tolist()
    return median, p95


def _calls(rows: pl.DataFrame, *, paid: bool) -> dict[str, Any]:
    replied = rows["models_replied"].drop_nulls().str.split(",").explode().unique().sort()
    totals = [*_CALL_TOTALS, "batched_calls"] if rows["batched_calls"].sum() else _CALL_TOTALS
    return {name: rows[name].sum() for name in totals} | {
        "split_predictions": rows.filter(pl.col("review_calls") > 0).select("repeat", "subject_id").n_unique(),
        "model_asked": rows["model_asked"][0],
        "models_replied": ", ".join(replied),
        "paid": paid,
    }


def _total(values: pl.Series) -> Any:
    """The sum, or `None` if any part is unknown: an unknown cost is never shown as zero."""
    return None if values.has_nulls() else values.sum()
