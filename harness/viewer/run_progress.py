"""How far the run has come, what it has spent, and how long the rest may take."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from harness.plugin.scorer import on_leaderboard
from harness.store.folder import LOCK, RESULTS, RunFolder
from harness.store.partial_alarm import PARTIAL
from harness.store.upgrades import upgrade_results
from harness.viewer.case_table import HAS_FAILED
from harness.viewer.journal_rows import IS_COUNTED, PENDING, JournalRows


@dataclass(frozen=True)
class RunProgress:
    entries: list[dict[str, Any]]
    """Those of the study, each with its counts of repetitions, its cost and time, and its `score` if it has one."""
    spent_usd: float
    held_usd: float
    """For the calls that are in flight, or whose cost is unknown."""
    calls: int
    calls_in_batches: int
    """Those that are yet to be collected."""

    def total(self, name: str) -> Any:
        return sum(entry[name] or 0 for entry in self.entries)

    @property
    def not_begun(self) -> int:
        """The entries whose time left cannot be told yet."""
        return sum(entry["seconds_left"] is None for entry in self.entries)


def run_progress(rows: JournalRows, wanted: pl.DataFrame, scores: Mapping[tuple[str, ...], Any]) -> RunProgress:
    is_done = pl.col("status") != PENDING
    totals = (
        wanted.filter("is_first")
        .group_by("entry")
        .agg(
            pl.when(pl.col("cost_usd").count() > 0).then(pl.col("cost_usd").sum()),
            pl.col("unknown_costs", "calls").sum(),
            wanted=pl.len(),
            done=is_done.sum(),
            failed=HAS_FAILED.sum(),
            median_seconds=pl.col("seconds").filter(is_done).median(),
            # Attempts in flight together divide the time between them, so this is time on the clock.
            seconds_left=pl.when(is_done.all())
            .then(0)
            .otherwise(pl.col("machine_seconds").filter(is_done).mean() * (~is_done).sum()),
        )
    )
    places = pl.int_range(len(rows.work.entries), eager=True).to_frame("entry")
    totals = places.join(totals, on="entry", how="left", maintain_order="left")
    totals = totals.with_columns(pl.col("wanted", "done", "failed").fill_null(0))
    entries = [
        entry | counts | {"score": scores.get((entry["task"], entry["evidence"], entry["model"]))}
        for entry, counts in zip(rows.work.entries, totals.to_dicts(), strict=True)
    ]
    calls = rows.calls
    held = calls.filter(pl.col("cost_usd").is_null())["reserved_usd"].sum()
    in_batches = calls.filter("is_batched", pl.col("outcome").is_null()).height
    return RunProgress(
        entries, float(calls["cost_usd"].sum()), float(held), calls.filter(IS_COUNTED).height, in_batches
    )


def leaderboard_scores(folder: RunFolder) -> dict[tuple[str, ...], Any]:
    """Each entry's ranking score, by task, evidence condition and model.

    It has its `label`, and as `partial` the alarm that says on whom a stopped run was scored, or `None`.
    """
    results = upgrade_results(folder.read(RESULTS))
    rankings = {task["task"]: task["ranking"] for task in results["tasks"]}
    labels = {metric["metric"]: metric["label"] for metric in results["metrics"]}
    partial = {alarm["task"]: alarm["alarm"] for alarm in results.get("alarms", ()) if alarm["kind"] == PARTIAL}
    return {
        (score["task"], score["evidence"], score["model"]): score
        | {"label": labels.get(score["metric"], "Score"), "partial": partial.get(score["task"])}
        for score in results["scores"]
        if on_leaderboard(score, rankings.get(score["task"], ""))
    }


def is_in_use(folder: RunFolder) -> bool:
    """Whether another process holds the folder. Taking its lock to find out could turn away a run that is starting."""
    if sys.platform == "win32":
        return any(folder.path.glob("*-wal"))
    try:
        with (folder / LOCK).open("rb") as lock:
            os.lockf(lock.fileno(), os.F_TEST, 0)
    except FileNotFoundError:
        return False
    except (BlockingIOError, PermissionError):
        return True
    return False
