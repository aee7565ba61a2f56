"""What a reader must know about a leaderboard's costs: whether they matter, and which hourly rate set them."""

from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.store.records import grouped

NEGLIGIBLE_COST_USD = 0.001


def cost_sentences(board: ShownLeaderboard) -> list[str]:
    sentences = []
    if board.has_only_negligible_costs:
        sentences.append(
            f"No cost is large enough to matter: every known cost is under {words.usd(1000 * NEGLIGIBLE_COST_USD)} "
            "per thousand predictions."
        )
    rates = hourly_rates(board)
    if rates:
        sentences.append(f"{rates} (scoring.hourly_rate_usd, or a model's own).")
    return sentences


def hourly_rates(board: ShownLeaderboard) -> str:
    """Such as `Machine time is charged at $1.00 an hour`. Empty if no model's cost comes from its time."""
    records = [row.execution for part in board.tasks_covered for row in part.rows]
    charged = [record for record in records if record.get("machine_seconds") and record.get("hourly_rate_usd")]
    by_rate = grouped(charged, "hourly_rate_usd")
    if not by_rate:
        return ""
    usual, *others = sorted(by_rate, key=lambda rate: -len(by_rate[rate]))
    rates = [f"{words.usd(usual)} an hour"]
    for rate in others:
        models = list(dict.fromkeys(record["model"] for record in by_rate[rate]))
        rates.append(f"{words.usd(rate)} for {words.listed(models)}")
    return f"Machine time is charged at {', and '.join(rates)}"
