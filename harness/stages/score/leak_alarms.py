"""The alarms `memorised` and `suspect_field`: signs that a score rests on knowledge of the outcomes."""

from collections.abc import Iterator

from harness.store.leaderboards import Leaderboard
from harness.store.records.decisions import Alarm

SMALLEST_EXCESS_FALL = 0.02
MAX_NAMED = 5


def memorised(board: Leaderboard) -> Iterator[Alarm]:
    for found in board.records["memorisation"]:
        lower_limit = found["excess_fall_low"]
        if lower_limit is None or lower_limit <= 0 or found["excess_fall"] < SMALLEST_EXCESS_FALL:
            continue
        model = found["model"]
        beyond = f", a clearly greater fall than {found['set_against']}'s" if found["set_against"] else ""
        alarm = (
            f"{model} may have memorised these patients: with their measurements slightly nudged, its score goes from "
            f"{found['value']:.3f} to {found['second_value']:.3f}{beyond}. Test it on patients who are new to it."
        )
        yield {**board.tags, "kind": "memorised", "model": model, "alarm": alarm.replace(" -0", " −0")}


def suspect_field(board: Leaderboard) -> Iterator[Alarm]:
    """A release does not name the fields, since few patients may have one."""
    if not board.cohort.get("has_suspects"):
        return
    suspects = board.cohort.get("suspects", {})
    named = [f"{code} (C = {concordance:.2f})" for code, concordance in suspects.items()]
    more = f" and {len(named) - MAX_NAMED:,} more" if named[MAX_NAMED:] else ""
    is_several = len(named) > 1
    it = "them" if is_several else "it"
    fields = ", ".join(named[:MAX_NAMED]) + more if named else "A field of the evidence"
    sentences = [
        f"{fields} {'each predict' if is_several else 'predicts'} the outcome so well alone "
        f"that {'they' if is_several else 'it'} may have been filled in afterwards."
    ]
    for found in board.records["without_suspects"]:
        if found["value"] is not None and found["second_value"] is not None:
            scores = f"{found['second_value']:.3f} in place of {found['value']:.3f}"
            sentences.append(f"Without {it}, {found['model']} scores {scores}.")
    if named:
        sentences.append(f"Leave {it} out with audit.remove, or use audit.allow for a field known at the landmark.")
    yield {**board.tags, "kind": "suspect_field", "model": None, "alarm": " ".join(sentences)}
