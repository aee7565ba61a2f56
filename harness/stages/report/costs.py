"""What a reader must know about a leaderboard's costs: whether they matter, and which hourly rate set them."""

from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.store.leaderboards import NEGLIGIBLE_COST_USD
from harness.store.records.fields import grouped


def cost_sentences(board: ShownLeaderboard) -> list[str]:
    sentences = []
    if board.has_only_negligible_costs:
        limit = f"{100 * NEGLIGIBLE_COST_USD:g} cents"
        sentences.append(f"No cost is large enough to matter: each known one is under {limit} a prediction.")
    rates = hourly_rates(board)
    if rates:
        sentences.append(f"{rates}; scoring.hourly_rate_usd sets that.")
    rows = [row for part in board.tasks_covered for row in part.rows]
    batched = list(dict.fromkeys(row.model for row in rows if row.execution.get("batched_calls")))
    if batched:
        sentences.append(
            f"{words.listed(batched)} answered in batches, so no time is known. Ordinary calls may cost twice as much."
        )
    return sentences


def hourly_rates(board: ShownLeaderboard) -> str:
    """Such as `Machine time is charged at $1.00 an hour`. Empty if no model's cost comes from its time."""
    records = [row.execution for part in board.tasks_covered for row in part.rows]
    charged = [record for record in records if record.get("machine_seconds") and record.get("hourly_rate_usd")]
    by_rate = grouped(charged, "hourly_rate_usd")
    if not by_rate:
        return ""
    rates = []
    for rate, own in by_rate.items():
        models = words.listed(list(dict.fromkeys(record["model"] for record in own)))
        rates.append(f"{words.usd(rate)} an hour" + (f" for {models}" if len(by_rate) > 1 else ""))
    return f"Machine time is charged at {', and '.join(rates)}"
