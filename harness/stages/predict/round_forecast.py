"""How many rounds of batches a budget takes. A call holds its worst case until it is collected, and uses far less."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

from harness.store.budget import committed

SHARE_BESIDE_ORDINARY_CALLS = 0.5
"""Batches hold at most this share of what is left of the budget, while other paid models have work."""


def count_rounds(calls: int, reserved_usd: float, used_usd: float, room_usd: float, share: float) -> int | None:
    """For equal calls that reserve and use so much in all. `None` if the budget ends first."""
    rounds = 0
    left = calls
    while left:
        if room_usd < reserved_usd / calls:
            return None
        sent = min(left, max(1, int(room_usd * share * calls / reserved_usd)))
        room_usd -= sent * used_usd / calls
        left -= sent
        rounds += 1
    return rounds


def describe_rounds(work: Sequence[Mapping[str, Any]], spend: Mapping[str, Any], budget: float | None) -> str | None:
    """`work` is from `forecast`, and `spend` from the ledger. `None` if no paid call is left for a batch."""
    paid = [line for line in work if line.get("paid") and line["high_usd"]]
    batched = [line for line in paid if line.get("batch")]
    if not batched:
        return None
    reserved = sum(line["high_usd"] for line in batched)
    share = SHARE_BESIDE_ORDINARY_CALLS if len(batched) < len(paid) else 1
    for_one_round = committed(spend) + reserved / share
    enough = f"budget={ceil(for_one_round)} sends all in one round"
    if budget is None:
        return f"Each call in a batch holds its highest cost until it is collected: {enough}, and less takes more."
    if budget >= for_one_round:
        return "The budget holds all the batches in one round. Repairs, retries and long records take more."
    used = sum(line.get("expected_usd", line["low_usd"]) for line in paid)
    room = budget - committed(spend)
    if any(line.get("in_batches") for line in work):  # most of what they hold comes back
        room += spend["unknown_cost_limit_usd"] * max(0, 1 - used / reserved)
    rounds = count_rounds(sum(line["calls"] for line in batched), reserved, used, room, share)
    if rounds is None:
        outcome = "This budget is likely to end before the batches do"
    else:
        how_sure = "about" if all("expected_usd" in line for line in paid) else "at least"
        outcome = f"With this budget the batches take {how_sure} {max(2, rounds):,} rounds, of up to 24 hours each"
    return (
        f"{outcome}, since each call holds its highest cost until it is collected. {enough}, and only what is used "
        "is paid for. A lower max_output_tokens needs less."
    )
