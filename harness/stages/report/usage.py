"""Model calls: their tokens and what they cost."""

from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.tables import Table
from harness.store.records.fields import Record

_COUNTS = {"Calls": "calls", "Cases read in parts": "split_predictions", "Tokens in": "input_tokens"}
_COUNTS |= {"Of them cached": "cache_read_tokens", "Tokens out": "output_tokens"}
_COSTS = {"API cost": "cost_usd", "Without caching": "uncached_cost_usd"}


def usage_table(board: ShownLeaderboard) -> Table:
    table = []
    for row in board.rows:
        record = row.execution
        if record.get("calls"):
            counts = {header: words.count(record[name]) for header, name in _COUNTS.items()}
            costs = {header: words.usd(record[name]) if record["paid"] else "none" for header, name in _COSTS.items()}
            table.append({"Model": row.model, "Replied as": record["models_replied"] or "unknown", **counts, **costs})
    return table


def spend_line(results: Record) -> str:
    spend = results["spend"]
    if not spend or not (spend["api_cost_usd"] or spend["unknown_cost_calls"]):
        return ""
    line = f"API spend in this run folder: {words.usd(spend['api_cost_usd'])}"
    if spend["unknown_cost_calls"]:
        calls = words.plural(spend["unknown_cost_calls"], "call")
        line += f", and up to {words.usd(spend['unknown_cost_limit_usd'])} for {calls} of unknown cost"
    return f"{line}."
