"""A run folder as it was at one moment, held in memory so that no page has to go through the journal."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from harness.store.folder import PROTOCOL, RunFolder
from harness.store.journal_reader import StudyWork, read_journal
from harness.viewer.case_table import CaseTable, case_table
from harness.viewer.failures import failed_attempts
from harness.viewer.journal_rows import Repetitions, read_rows, repetitions_of
from harness.viewer.patients import is_scored, why_no_outcomes
from harness.viewer.run_progress import RunProgress, leaderboard_scores, run_progress


@dataclass(frozen=True)
class Snapshot:
    version: int
    """Counts the times that the folder has been read."""
    protocol: Mapping[str, Any]
    work: StudyWork
    repetitions: Repetitions
    texts: pl.DataFrame
    tables: dict[tuple[str, str], CaseTable]
    """By task and evidence condition."""
    failed: pl.DataFrame
    progress: RunProgress
    is_scored: bool
    why_no_outcomes: str | None
    _searches: dict[str, pl.Series] = field(default_factory=dict)

    def calls_with(self, words: str) -> pl.Series:
        """Those whose text has these words. The last search is kept, since stepping through its cases repeats it."""
        found = self._searches.get(words)
        if found is None:
            has_words = pl.col("text").str.contains(words.lower(), literal=True)
            found = self.texts.lazy().filter(has_words).select("call").collect(engine="streaming").to_series()
            self._searches.clear()
            self._searches[words] = found
        return found

    def table_of(self, entry: int) -> CaseTable:
        return self.tables[self.work.entries[entry]["task"], self.work.entries[entry]["evidence"]]


def take_snapshot(folder: RunFolder, known_texts: pl.DataFrame, version: int) -> Snapshot:
    protocol = folder.read(PROTOCOL)
    rows = read_journal(folder, lambda db: read_rows(db, protocol, known_texts))
    repetitions = repetitions_of(folder, rows)
    wanted = _with_costs(repetitions.wanted, rows.work, protocol)
    has_scores = is_scored(folder)
    withheld = why_no_outcomes(folder)

    by_entry = wanted.partition_by("entry", as_dict=True)
    tables = {}
    for task in protocol["tasks"]:
        for condition in protocol["study"]["evidence"]:
            models = {
                entry["model"]: (place, by_entry.get((place,), wanted.clear()))
                for place, entry in enumerate(rows.work.entries)
                if (entry["task"], entry["evidence"]) == (task["name"], condition)
            }
            tables[task["name"], condition] = case_table(folder, task, condition, models, with_outcomes=not withheld)
    return Snapshot(
        version=version,
        protocol=protocol,
        work=rows.work,
        repetitions=Repetitions(wanted, repetitions.attempts, repetitions.calls),
        texts=rows.texts,
        tables=tables,
        failed=failed_attempts(repetitions),
        progress=run_progress(rows, wanted, leaderboard_scores(folder) if has_scores else {}),
        is_scored=has_scores,
        why_no_outcomes=withheld,
    )


def model_settings(protocol: Mapping[str, Any], task: str, model: str) -> Mapping[str, Any]:
    specs = protocol["study"]["model"] or next(saved["models"] for saved in protocol["tasks"] if saved["name"] == task)
    return next((spec for spec in specs if (spec.get("name") or spec["use"]) == model), {})


def _with_costs(wanted: pl.DataFrame, work: StudyWork, protocol: Mapping[str, Any]) -> pl.DataFrame:
    """As in the report: a model that nobody bills for is charged its time, and one that was not timed has neither."""
    usual_rate = protocol["study"]["scoring"]["hourly_rate_usd"]
    rates = []
    for entry in work.entries:
        rate = model_settings(protocol, entry["task"], entry["model"]).get("hourly_rate_usd", usual_rate)
        rates.append(None if not entry["measured"] else 0 if entry.get("paid") else rate / 3600)
    rate = pl.lit(pl.Series(rates, dtype=pl.Float64).gather(wanted["entry"]))
    return wanted.with_columns(
        cost_usd=pl.col("api_cost_usd") + pl.when(rate == 0).then(0).otherwise(pl.col("machine_seconds") * rate),
        seconds=pl.when(rate.is_not_null()).then("seconds"),
    )
