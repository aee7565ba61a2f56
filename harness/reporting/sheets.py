"""A leaderboard's tables, as cells of text for the page, the terminal and the files alike."""

from collections.abc import Sequence

from . import words
from .boards import RANKING_VIEW, Board, Record, grouped, is_clear

Table = list[dict[str, str]]

APART = ("multi-label", "unknown")
MOST_COLUMNS = 8


def estimate(board: Board, score: Record, header: str = "Score") -> dict[str, str]:
    ends = words.interval(score["low"], score["high"])
    return {header: words.score(score["value"]), words.capital(board.interval): ends}


def difference(board: Board, pair: Record, header: str = "Difference") -> dict[str, str]:
    return {
        header: words.score(pair["difference"], signed=True),
        words.capital(board.interval): words.interval(pair["low"], pair["high"], signed=True),
        "Adjusted interval": words.interval(pair["adjusted_low"], pair["adjusted_high"], signed=True),
    }


def without_blank_columns(table: Table) -> Table:
    filled = {header for row in table for header, cell in row.items() if cell}
    return [{header: cell for header, cell in row.items() if header in filled} for row in table]


def metric_name(board: Board, score: Record) -> str:
    """With its variant, whose fields stand between `metric` and `view`."""
    fields = list(score)
    variant = dict.fromkeys([*fields[fields.index("metric") + 1 : fields.index("view")], *{"alpha"} & set(fields)])
    settings = ", ".join(f"{name} {score[name]}" for name in variant)
    return str(board.metrics[score["metric"]]["label"]) + (settings and f" ({settings})")


def leaderboard(board: Board) -> Table:
    frontiers = {"cost": board.frontier("cost"), "time": board.frontier("seconds")}
    nulls, parts = {null["model"]: null for null in board.ranked("permutations")}, _scores_of(board.parts)
    return without_blank_columns(
        [
            {"Model": row.model}
            | estimate(board, row.score, board.metric["label"])
            | {name: words.score(scores.get(row.model, {}).get("value")) for name, scores in parts.items()}
            | _null(nulls.get(row.model))
            | {
                "Failed": words.count(row.execution.get("failed")),
                f"Cost {board.cost_unit[1]}": board.price_in_words(row),
                "Time each": words.seconds(row.seconds),
                "Frontier": ", ".join(name for name, models in frontiers.items() if row.model in models),
                "Why no score": row.score["reason"] or "",
            }
            for row in board.rows
        ]
    )


def beside_parts(board: Board) -> Table:
    """A summary's scores beside those of the tasks that it covers."""
    columns = _scores_of([board, *board.parts])
    return [
        {"Model": row.model}
        | {
            header: cell
            for name, scores in columns.items()
            for score in [scores.get(row.model, dict.fromkeys(["value", "low", "high"]))]
            for header, cell in zip([name, f"{name}, {board.interval}"], estimate(board, score).values(), strict=True)
        }
        for row in board.rows
        if board.parts
    ]


def _scores_of(boards: Sequence[Board]) -> dict[str, dict[str, Record]]:
    return {board.task["task"]: {row.model: row.score for row in board.rows} for board in boards}


def chances(board: Board) -> Table:
    headers = {"best": "Ranks first", "cost": "On the cost frontier", "time": "On the time frontier"}
    return [
        {"Model": row.model}
        | {
            header: "unknown" if (share := row.chances[f"{name}_probability"]) is None else f"{share:.1%}"
            for name, header in headers.items()
        }
        for row in board.rows
        if row.chances.get("best_probability") is not None
    ]


def timing(board: Board) -> Table:
    headers = {"median_model_seconds": "Model time, median", "p95_model_seconds": "Model time, 95th percentile"}
    headers |= {"median_seconds": "Whole workflow, median", "p95_seconds": "Whole workflow, 95th percentile"}
    return [
        {"Model": row.model} | {header: words.seconds(row.execution.get(name)) for name, header in headers.items()}
        for row in board.rows
        if row.execution.get("p95_seconds") is not None
    ]


def _null(null: Record | None) -> dict[str, str]:
    headers = "With shuffled labels", "Their middle 95%", "p"
    if not null:
        return dict.fromkeys(headers, "")
    spread = words.interval(null["null_low"], null["null_high"])
    return dict(zip(headers, [words.score(null["null_mean"]), spread, words.significant(null["p_value"])], strict=True))


def execution(board: Board) -> Table:
    return [
        {
            "Model": row.model,
            "Predictions": words.count(spent["predictions"]),
            "Attempts": words.count(spent["attempts"]),
            "Total cost": words.usd(spent["cost_usd"]),
            "Predictions a second": words.significant(rate) if (rate := spent["predictions_per_second"]) else "unknown",
            "Hourly rate": "API prices" if spent.get("paid") else words.usd(spent["hourly_rate_usd"]),
            "Fitting (not in the cost)": "none" if spent["fit_seconds"] == 0 else words.seconds(spent["fit_seconds"]),
        }
        for row in board.rows
        if "attempts" in (spent := row.execution)
    ]


def comparisons(board: Board) -> Table:
    return [
        {"Comparison": f"{pair['model']} − {pair['baseline']}"}
        | difference(board, pair)
        | {"Clear": "yes" if is_clear(pair) else "no", "Resamples without a score": words.count(pair["inestimable"])}
        for pair in board.comparisons
    ]


def failures(board: Board) -> Table:
    return without_blank_columns(
        [
            {"Model": row.model, "Kind": failure["kind"], "Failed repetitions": words.count(failure["repetitions"])}
            | {"First error": failure["first_error"] or ""}
            for row in board.rows
            for failure in row.failures
        ]
    )


def scores(board: Board) -> Table:
    """Every metric and view, for the group `all`."""
    nulls = {(null["model"], metric_name(board, null), null["view"]): null for null in board.records["permutations"]}
    return without_blank_columns(
        [
            {"Model": score["model"], "Metric": (metric := metric_name(board, score)), "View": score["view"]}
            | estimate(board, score)
            | _null(nulls.get((score["model"], metric, score["view"])))
            | {"Eligible": words.patients(score["eligible"]), "Evaluated": words.patients(score["evaluated"])}
            | {"Comparable pairs": "" if score.get("pairs") is None else words.count(score["pairs"])}
            | {"Resamples without a score": words.count(score["inestimable"]), "Why no score": score["reason"] or ""}
            for score in board.in_order([s for s in board.records["scores"] if (s["group"], s["share"]) == ("all", 1)])
        ]
    )


def other_groups(board: Board) -> Table:
    """The patients who are scored apart from `all`: those with several classes, or none that is known."""
    return [
        {"Model": score["model"], "Group": score["group"], "Patients": words.patients(score["eligible"])}
        | {"Metric": metric_name(board, score), "View": score["view"]}
        | estimate(board, score)
        for group in APART
        for score in _in_one_view(board, group)
    ]


def other_metrics(board: Board, groups: Sequence[str] = ("all",)) -> Table:
    """A row for each of a class task's scores that the leaderboard lacks, and a column for each of its best models."""
    models, rows = [row.model for row in board.rows[:MOST_COLUMNS]], []
    for group in () if board.timed else groups:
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


def _in_one_view(board: Board, group: str) -> list[Record]:
    """A group's scores, each in the ranking view if its metric has it."""
    scores = [s for s in board.records["scores"] if (s["group"], s["share"]) == (group, 1) and s["value"] is not None]
    views = {score["metric"]: score["view"] for score in reversed(scores)}
    views |= {score["metric"]: RANKING_VIEW for score in scores if score["view"] == RANKING_VIEW}
    return board.in_order([score for score in scores if score["view"] == views[score["metric"]]])
