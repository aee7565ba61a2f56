"""What a study could detect, in words."""

import math

from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard


def power_sentences(board: ShownLeaderboard) -> list[str]:
    """Empty if no two models were compared on enough events."""
    wording = board.label_type.wording
    sentences = []
    for record in board.records["detectable"]:
        events = words.plural(record["events"], wording.event) + wording.event_qualifier
        if board.task["horizon_days"] and "horizon_days" in board.rows[0].score:
            events += " before the horizon"
        allowing = f", allowing for {record['comparisons']:,} comparisons" if record["comparisons"] > 1 else ""
        sentences += [
            f"With {events}, the smallest difference in {board.metric['label']} between {record['model']} and "
            f"{record['baseline']} that the study could detect is {words.score(record['smallest_difference'])} "
            f"({record['power']:.0%} power{allowing}).",
            f"To detect {record['target_difference']:g} takes about {about(record['events_needed'])} "
            f"{wording.event}s{wording.event_qualifier}.",
        ]
    return sentences


def about(number: int) -> str:
    """Rounded up to two significant digits."""
    step = 10 ** max(0, len(str(number)) - 2)
    return f"{math.ceil(number / step) * step:,}"
