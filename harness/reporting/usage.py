"""Model calls: what they cost, and what a reader must know about them."""

from . import words
from .boards import Board, Record
from .sheets import Table

_COUNTS = {"Calls": "calls", "Cases read in parts": "split_predictions", "Tokens in": "input_tokens"}
_COUNTS |= {"Of them cached": "cache_read_tokens", "Tokens out": "output_tokens"}
_COSTS = {"API cost": "cost_usd", "Without caching": "uncached_cost_usd"}


def usage_table(board: Board) -> Table:
    return [
        {"Model": row.model, "Replied as": spent["models_replied"] or "unknown"}
        | {header: words.count(spent[name]) for header, name in _COUNTS.items()}
        | {header: words.usd(spent[name]) if spent["paid"] else "none" for header, name in _COSTS.items()}
        for row in board.rows
        if (spent := row.execution).get("calls")
    ]


def usage_alarms(board: Board) -> list[str]:
    sentences = []
    for row in board.rows:
        spent = row.execution
        if spent.get("models_replied") and spent["models_replied"] != spent["model_asked"]:
            sentences.append(f"{row.model} asked for {spent['model_asked']}, but {spent['models_replied']} replied.")
        if (unknown := spent.get("unknown_cost_calls")) and not board.parts:
            most = words.usd(spent["unknown_cost_limit_usd"])
            sentences.append(f"The cost of {words.plural(unknown, 'call')} to {row.model} is unknown: at most {most}.")
    return sentences


def spend_line(results: Record) -> str:
    spend = results["spend"]
    if not spend or not (spend["api_cost_usd"] or spend["unknown_cost_calls"]):
        return ""
    line = f"API spend in this run folder: {words.usd(spend['api_cost_usd'])}"
    if spend["unknown_cost_calls"]:
        calls = words.plural(spend["unknown_cost_calls"], "call")
        line += f", and up to {words.usd(spend['unknown_cost_limit_usd'])} for {calls} of unknown cost"
    return f"{line}."
