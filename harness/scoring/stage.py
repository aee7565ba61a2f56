"""Scores every entry with every scorer, and assembles the results."""

from collections import defaultdict
from pathlib import Path

import polars as pl

from ..errors import InputError
from ..folder import FORMAT, PREDICTIONS, RESULTS, RunFolder, write_csv
from ..progress import Progress
from ..protocol import versions
from ..registry import Registry
from ..results import Results
from ..scorer import Scorer
from ..study import Scoring
from .board import LISTS, Board, Record
from .contest import Contest
from .estimates import resample
from .pairs import pairs_of


def choose_scorers(kind: str, ranking: str, scoring: Scoring, registry: Registry) -> dict[str, type[Scorer]]:
    """The ranking metric first, then the others. Scorers that only give tables always run."""
    serving = registry.serving("scorer", kind)
    chosen = [*scoring.metrics, *(item.name for item in serving if not (scoring.metrics and item.value.views))]
    scorers = {name: registry.find("scorer", name, kind) for name in [ranking, *chosen]}
    if "penalised" not in scorers[ranking].views:
        raise InputError(f"{ranking} cannot rank models: it has no penalised view, so failing could help")
    return scorers


def score_all(
    contests: list[Contest],
    scoring: Scoring,
    seed: int,
    registry: Registry,
    folder: RunFolder | None,
    progress: Progress,
) -> Results:
    lists: dict[str, list[Record]] = defaultdict(list, {name: [] for name in LISTS})
    pairs = [pairs_of(contest) for contest in contests]
    family = sum(map(len, pairs))
    metrics: dict[str, type[Scorer]] = {}
    for contest, compared in zip(contests, pairs, strict=True):
        scorers = choose_scorers(contest.kind.name, contest.ranking, scoring, registry)
        metrics |= scorers
        board = Board(contest, scorers, compared)
        with progress.step(f"Scoring {contest.task}", scoring.bootstrap) as advance:
            resample(board.distinct(), contest.labels.height, scoring.bootstrap, seed, advance)
        about = {"task": contest.task, "ranking": contest.ranking, "horizon_days": contest.horizon_days}
        lists["cohorts"].append(contest.cohort)
        lists["tasks"].append(about | contest.about)
        for name, record in (*board.scores(), *board.comparisons(family), *board.tables()):
            lists[name].append(record | {"simulated": contest.cohort["simulated"]})
    lists["metrics"] = [_about(name, scorer) for name, scorer in metrics.items() if scorer.views]

    settings = scoring.model_dump() | {"reference": Path(scoring.reference).name, "seed": seed}
    document = {"format": FORMAT, **lists, "spend": contests[0].spend, "scoring": settings, "packages": versions()}
    predictions = _predictions(contests)
    if folder:
        folder.discard_report()
        write_csv(predictions, folder / PREDICTIONS)
        folder.write(RESULTS, document)
    return Results(document, predictions, folder.path if folder else None)


def _about(name: str, scorer: type[Scorer]) -> Record:
    return {
        "metric": name,
        "label": scorer.label or name,
        "meaning": scorer.meaning,
        "higher_is_better": scorer.higher_is_better,
        "chance": scorer.chance,
    }


def _predictions(contests: list[Contest]) -> pl.DataFrame:
    frames = []
    for contest in contests:
        for entry in contest.entries:
            tags = [tag for tag in ("repeat", "fold") if tag in entry.repetitions.columns]
            frames.append(
                entry.repetitions.sort("repeat", "subject_id", "repetition").select(
                    pl.lit(contest.task).alias("task"),
                    pl.lit(entry.model).alias("model"),
                    pl.lit(entry.evidence).alias("evidence"),
                    *("subject_id", "repetition", "status", "value", *tags),
                )
            )
    frame = pl.concat(frames)
    split_varies = frame["repeat"].n_unique() > 1 or ("fold" in frame.columns and frame["fold"].count())
    return frame if split_varies else frame.drop("repeat", "fold", strict=False)
