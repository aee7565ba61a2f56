"""Model calls: what they cost, and what a reader must know about them."""

from . import words
from .boards import Board, Record


def usage_table(board: Board, *, brief: bool = False) -> tuple[list[str], list[list[str]]]:
    header = ["Model", "Replied as", "Calls", "Cases read in parts", "Tokens in", "Of them cached", "Tokens out"]
    counts = ("calls", "split_predictions", "input_tokens", "cache_read_tokens", "output_tokens")
    rows = [
        [row.model, spent["models_replied"] or "unknown", *(words.count(spent[name]) for name in counts)]
        + [words.usd(spent[name]) if spent["paid"] else "none" for name in ("cost_usd", "uncached_cost_usd")]
        for row in board.rows
        if (spent := row.execution).get("calls")
    ]
    header, *rows = (
        [line[0], line[2], *line[-2:]] if brief else line for line in [[*header, "API cost", "Without caching"], *rows]
    )
    return header, rows


def usage_alarms(board: Board) -> list[str]:
    sentences = []
    for row in board.rows:
        spent = row.execution
        if spent.get("models_replied") and spent["models_replied"] != spent["model_asked"]:
            sentences.append(f"{row.model} asked for {spent['model_asked']}, but {spent['models_replied']} replied.")
        if unknown := spent.get("unknown_cost_calls"):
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
