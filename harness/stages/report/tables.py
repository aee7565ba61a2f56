"""A leaderboard's tables, as cells of text for the page, the terminal and the files alike."""

from collections.abc import Sequence

from harness.outcomes.labels import MULTI_LABEL, UNKNOWN_CLASS
from harness.plugin.scorer import RANKING_VIEW
from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.store.records.fields import Record, grouped, variant_of

Table = list[dict[str, str]]

MOST_COLUMNS = 8


def estimate(board: ShownLeaderboard, score: Record, header: str = "Score") -> dict[str, str]:
    ends = words.interval(score["low"], score["high"])
    return {header: words.score(score["value"]), words.capital(board.interval_name): ends}


def difference(board: ShownLeaderboard, pair: Record, header: str = "Difference") -> dict[str, str]:
    return {
        header: words.score(pair["difference"], signed=True),
        words.capital(board.interval_name): words.interval(pair["low"], pair["high"], signed=True),
        "Adjusted interval": words.interval(pair["adjusted_low"], pair["adjusted_high"], signed=True),
    }


def without_blank_columns(table: Table) -> Table:
    filled = {header for row in table for header, cell in row.items() if cell}
    return [{header: cell for header, cell in row.items() if header in filled} for row in table]


def metric_name(board: ShownLeaderboard, score: Record) -> str:
    """The metric's label, with the settings of its variant."""
    label = board.metrics[score["metric"]]["label"]
    variant = variant_of(score) | ({"alpha": score["alpha"]} if "alpha" in score else {})
    settings = ", ".join(f"{name} {value}" for name, value in variant.items())
    return f"{label} ({settings})" if settings else label


def leaderboard(board: ShownLeaderboard) -> Table:
    frontiers = {"cost": board.frontier("cost"), "time": board.frontier("seconds")}
    if board.has_only_negligible_costs:
        del frontiers["cost"]
    tests = {test["model"]: test for test in board.ranked("permutations")}
    parts = _scores_of(board.parts)
    return without_blank_columns(
        [
            {"Model": row.model}
            | estimate(board, row.score, board.metric["label"])
            | {name: words.score(scores.get(row.model, {}).get("value")) for name, scores in parts.items()}
            | _permutation_cells(tests.get(row.model))
            | {
                "Failed": words.count(row.execution.get("failed")),
                f"Cost {board.cost_unit[1]} (all repetitions)": board.price_in_words(row),
                "Time (one repetition)": words.seconds(row.seconds),
                "Frontier": ", ".join(name for name, models in frontiers.items() if row.model in models),
                "Why no score": row.score["reason"] or "",
            }
            for row in board.rows
        ]
    )


def beside_parts(board: ShownLeaderboard) -> Table:
    """A summary's scores beside those of the tasks that it covers."""
    columns = _scores_of([board, *board.parts])
    return [
        {"Model": row.model}
        | {
            header: cell
            for name, scores in columns.items()
            for score in [scores.get(row.model, dict.fromkeys(["value", "low", "high"]))]
            for header, cell in zip(
                [name, f"{name}, {board.interval_name}"], estimate(board, score).values(), strict=True
            )
        }
        for row in board.rows
        if board.parts
    ]


def _scores_of(boards: Sequence[ShownLeaderboard]) -> dict[str, dict[str, Record]]:
    return {board.task["task"]: {row.model: row.score for row in board.rows} for board in boards}


def chances(board: ShownLeaderboard) -> Table:
    def percent(share: float | None) -> str:
        return "unknown" if share is None else f"{share:.1%}"

    return [
        {
            "Model": row.model,
            "Ranks first": percent(row.frontier_chances["best_probability"]),
            "On the cost frontier": percent(row.frontier_chances["cost_probability"]),
            "On the time frontier": percent(row.frontier_chances["time_probability"]),
        }
        for row in board.rows
        if row.frontier_chances.get("best_probability") is not None
    ]


def timing(board: ShownLeaderboard) -> Table:
    headers = {"median_model_seconds": "Model time, median", "p95_model_seconds": "Model time, 95th percentile"}
    headers |= {"median_seconds": "Whole workflow, median", "p95_seconds": "Whole workflow, 95th percentile"}
    return [
        {"Model": row.model} | {header: words.seconds(row.execution.get(name)) for name, header in headers.items()}
        for row in board.rows
        if row.execution.get("p95_seconds") is not None
    ]


def _permutation_cells(test: Record | None) -> dict[str, str]:
    headers = "With shuffled labels", "Their middle 95%", "p"
    if not test:
        return dict.fromkeys(headers, "")
    spread = words.interval(test["null_low"], test["null_high"])
    return dict(zip(headers, [words.score(test["null_mean"]), spread, words.significant(test["p_value"])], strict=True))


def execution(board: ShownLeaderboard) -> Table:
    table = []
    for row in board.rows:
        record = row.execution
        if "attempts" not in record:
            continue
        throughput = record["predictions_per_second"]
        fitting = "none" if record["fit_seconds"] == 0 else words.seconds(record["fit_seconds"])
        cells = {
            "Model": row.model,
            "Predictions": words.count(record["predictions"]),
            "Attempts": words.count(record["attempts"]),
            "Total cost": words.usd(record["cost_usd"]),
            "Predictions a second": words.significant(throughput) if throughput else "unknown",
            "Hourly rate": "API prices" if record.get("paid") else words.usd(record["hourly_rate_usd"]),
            "Fitting (not in the cost)": fitting,
        }
        table.append(cells)
    return table


def comparisons(board: ShownLeaderboard) -> Table:
    return [
        {"Comparison": f"{pair['model']} − {pair['baseline']}"}
        | difference(board, pair)
        | {"Clear": "yes" if pair["clear"] else "no", "Resamples without a score": words.count(pair["inestimable"])}
        for pair in board.comparisons
    ]


def failures(board: ShownLeaderboard) -> Table:
    return without_blank_columns(
        [
            {"Model": row.model, "Kind": failure["kind"], "Failed repetitions": words.count(failure["repetitions"])}
            | {"First error": failure["first_error"] or ""}
            for row in board.rows
            for failure in row.failures
        ]
    )


def scores(board: ShownLeaderboard) -> Table:
    """Every metric and view, for the group `all`."""
    tests = {(test["model"], metric_name(board, test), test["view"]): test for test in board.records["permutations"]}
    return without_blank_columns(
        [
            {"Model": score["model"], "Metric": metric_name(board, score), "View": score["view"]}
            | estimate(board, score)
            | _permutation_cells(tests.get((score["model"], metric_name(board, score), score["view"])))
            | {"Eligible": words.patients(score["eligible"]), "Evaluated": words.patients(score["evaluated"])}
            | {"Comparable pairs": "" if score.get("pairs") is None else words.count(score["pairs"])}
            | {"Resamples without a score": words.count(score["inestimable"]), "Why no score": score["reason"] or ""}
            for score in board.in_order([s for s in board.records["scores"] if (s["group"], s["share"]) == ("all", 1)])
        ]
    )


def other_groups(board: ShownLeaderboard) -> Table:
    """The patients who are scored apart from `all`: those with several classes, or none that is known."""
    return [
        {"Model": score["model"], "Group": score["group"], "Patients": words.patients(score["eligible"])}
        | {"Metric": metric_name(board, score), "View": score["view"]}
        | estimate(board, score)
        for group in (MULTI_LABEL, UNKNOWN_CLASS)
        for score in _in_one_view(board, group)
    ]


def other_metrics(board: ShownLeaderboard, groups: Sequence[str] = ("all",)) -> Table:
    """A row for each of a class task's scores that the leaderboard lacks, and a column for each of its best models."""
    models = [row.model for row in board.rows[:MOST_COLUMNS]]
    rows = []
    for group in groups if board.label_type.shows_all_metrics_first else ():
        scores = [s for s in _in_one_view(board, group) if (group, s["metric"]) != ("all", board.task["ranking"])]
        for name, own in grouped(({**s, "name": metric_name(board, s)} for s in scores), "name").items():
            cells = {score["model"]: words.score(score["value"]) for score in own}
            patients = words.patients(own[0]["eligible"]) + ("" if group == "all" else f" {group}")
            row = {
                "Metric": name if own[0]["view"] == RANKING_VIEW else f"{name}, {own[0]['view']}",
                "Patients": patients,
            }
            rows.append(row | {f"{model} " if model in row else model: cells.get(model, "none") for model in models})
    return rows


def _in_one_view(board: ShownLeaderboard, group: str) -> list[Record]:
    """A group's scores, each in the ranking view if its metric has it."""
    scores = [s for s in board.records["scores"] if (s["group"], s["share"]) == (group, 1) and s["value"] is not None]
    views = {score["metric"]: score["view"] for score in reversed(scores)}
    views |= {score["metric"]: RANKING_VIEW for score in scores if score["view"] == RANKING_VIEW}
    return board.in_order([score for score in scores if score["view"] == views[score["metric"]]])
