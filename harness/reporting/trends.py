"""What more repetitions, and more development patients, were worth."""

from . import words
from .boards import FEWEST_EVENTS, Board, Record, grouped, is_clear

MOST_SENTENCES = 6


def repetition_findings(board: Board) -> list[str]:
    sentences = []
    for model, points in grouped(board.in_order(board.ranked("repetitions")), "model").items():
        *fewer, whole = sorted(points, key=lambda point: point["repetitions"])
        if not fewer or any(point["difference_low"] is None for point in fewer) or board.events < FEWEST_EVENTS:
            continue
        if board.row(model).all_failed:
            continue
        worse = [p for p in fewer if board.sign * p["difference_high" if board.sign > 0 else "difference_low"] < 0]
        enough = next(p for p in [*fewer, whole] if not worse or p["repetitions"] > worse[-1]["repetitions"])
        if enough is whole:
            sentences.append(f"{model} was still gaining at {whole['repetitions']} repetitions.")
            continue
        gap = words.interval(enough["difference_low"], enough["difference_high"], signed=True)
        sentences.append(
            f"With {words.plural(enough['repetitions'], 'repetition')}, {model} is not clearly worse than with "
            f"{whole['repetitions']} ({words.score(enough['difference'], signed=True)}, {gap})."
        )
    return sentences[:MOST_SENTENCES]


def shares_of(board: Board) -> list[float]:
    """Of the development patients. Empty if there is no learning curve."""
    shares = sorted({score["share"] for score in board.ranked("scores", group="all")})
    return shares if len(shares) > 1 else []


def pairs_by_share(board: Board) -> list[Record]:
    """Each pair of models, from its smallest share to the whole."""
    pairs = [pair for share in shares_of(board) for pair in board.pairs(share) if pair["difference"] is not None]
    return sorted(pairs, key=lambda pair: (board.place(pair["model"]), board.place(pair["baseline"])))


def learning_findings(board: Board) -> list[str]:
    pairs = pairs_by_share(board)
    wins: dict[tuple[str, ...], list[float]] = {}
    for pair in filter(is_clear, pairs):
        names = (pair["model"], pair["baseline"])
        wins.setdefault(names if board.sign * pair["difference"] > 0 else names[::-1], []).append(pair["share"])
    sentences = []
    for (winner, loser), shares in wins.items():
        some = f"{words.listed(list(map(words.share, shares)))} of the development patients"
        where = "every share of the development patients" if shares == shares_of(board) else some
        sentences.append(f"{winner} is clearly better than {loser} with {where}.")
    if len(sentences) > MOST_SENTENCES:
        return [*sentences[:MOST_SENTENCES], "The report's table has the other pairs."]
    return sentences or ["No two models differ clearly at any share of the development patients."] * bool(pairs)
