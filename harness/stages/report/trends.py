"""What more repetitions, and more development patients, were worth."""

from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.store.records.fields import Record, grouped

MOST_SENTENCES = 6


def repetition_findings(board: ShownLeaderboard) -> list[str]:
    sentences = []
    for model, points in grouped(board.in_order(board.ranked("repetitions")), "model").items():
        made = max(point["repetitions"] for point in points)
        enough = next((point for point in points if point["enough"]), None)
        if enough is None:
            continue
        if enough["repetitions"] == made:
            sentences.append(f"{model} was still gaining at {made} repetitions.")
            continue
        gap = words.interval(enough["difference_low"], enough["difference_high"], signed=True)
        sentences.append(
            f"With {words.plural(enough['repetitions'], 'repetition')}, {model} is not clearly worse than with "
            f"{made} ({words.score(enough['difference'], signed=True)}, {gap})."
        )
    return sentences[:MOST_SENTENCES]


def shares_of(board: ShownLeaderboard) -> list[float]:
    """Of the development patients. Empty if there is no learning curve."""
    shares = sorted({score["share"] for score in board.ranked("scores", share=None)})
    return shares if len(shares) > 1 else []


def pairs_by_share(board: ShownLeaderboard) -> list[Record]:
    """Each pair of models, from its smallest share to the whole."""
    pairs = [
        pair for share in shares_of(board) for pair in board.comparisons_at(share) if pair["difference"] is not None
    ]
    return sorted(pairs, key=lambda pair: (board.places[pair["model"]], board.places[pair["baseline"]]))


def learning_findings(board: ShownLeaderboard) -> list[str]:
    pairs = pairs_by_share(board)
    wins: dict[tuple[str, ...], list[float]] = {}
    for pair in (pair for pair in pairs if pair["clear"]):
        names = (pair["model"], pair["baseline"])
        wins.setdefault(names if board.sign * pair["difference"] > 0 else names[::-1], []).append(pair["share"])
    sentences = []
    for (winner, loser), shares in wins.items():
        some = f"{words.listed(list(map(words.share, shares)))} of the development patients"
        where = "every share of the development patients" if shares == shares_of(board) else some
        sentences.append(f"{winner} is clearly better than {loser} with {where}.")
    if len(sentences) > MOST_SENTENCES:
        return [*sentences[:MOST_SENTENCES], "The report's table has the other pairs."]
    if pairs and not sentences:
        return ["No two models differ clearly at any share of the development patients."]
    return sentences
