"""Cost and latency. They are measured, so nothing is resampled."""

from typing import Any

import polars as pl

import harness


class Execution(harness.Scorer):
    """Cost, latency, throughput and failures."""

    views = ()

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        sample = self.sample
        rows, rate = sample.repetitions, sample.hourly_rate_usd / 3600
        answered = rows.group_by("repeat", "subject_id").agg((pl.col("status") == "accepted").any())["status"]
        machine_seconds, api_cost = _total(rows["machine_seconds"]), _total(rows["api_cost_usd"])
        cost = None
        if machine_seconds is not None and api_cost is not None:
            cost = api_cost + machine_seconds * rate
        # A model that could not be fitted has no time or price to show.
        seconds = rows.filter(pl.col("status") != "fit_error")["seconds"]
        if seconds.is_empty():
            cost = None
        record = {
            "predictions": len(answered),
            "failed": int((~answered).sum()),
            "attempts": _total(rows["attempts"]),
            "cost_usd": cost,
            "cost_per_prediction_usd": None if cost is None else cost / len(answered),
            "median_seconds": seconds.median(),
            "p95_seconds": seconds.quantile(0.95, "linear"),
            "machine_seconds": machine_seconds,
            "predictions_per_second": len(answered) / machine_seconds if machine_seconds else None,
            "hourly_rate_usd": sample.hourly_rate_usd,
            "fit_seconds": sample.fit_seconds,
            "fit_cost_usd": None if sample.fit_seconds is None else sample.fit_seconds * rate,
        }
        return {"execution": [record]}


def _total(values: pl.Series) -> Any:
    """The sum, or `None` if any part is unknown: an unknown cost is never shown as zero."""
    return None if values.has_nulls() else values.sum()
