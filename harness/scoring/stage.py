"""Scores every entry with every scorer, and assembles the results."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..folder import CALIBRATION, FORMAT, PREDICTIONS, RESULTS, RunFolder, write_csv
from ..progress import Progress
from ..protocol import versions
from ..registry import Registry
from ..results import Results
from ..study import Study
from .board import Board, Record
from .contest import Contest
from .estimates import resample
from .metrics import choose_metrics
from .pairs import pairs_of
from .permutations import nulls_of
from .predictions import predictions_of
from .tables import LISTS, tables_of


def score_all(
    contests: list[Contest],
    study: Study,
    registry: Registry,
    folder: RunFolder | None,
    progress: Progress,
    extra: Mapping[str, Any] | None = None,
) -> Results:
    """`extra` goes into the results as it is."""
    lists: dict[str, list[Record]] = defaultdict(list, {name: [] for name in LISTS})
    boards = [
        Board(c, choose_metrics(c.kind.name, c.ranking, c.scoring, registry), pairs_of(c, study.baseline))
        for c in contests
    ]
    family = sum(len(board.pairs) for board in boards)
    curve_family = sum(len(board.shares) for board in boards for pair in board.pairs if not pair.among)
    for board in boards:
        contest = board.contest
        with progress.step(f"Scoring {contest.task}", study.scoring.bootstrap) as advance:
            resample(board.estimates, contest.labels.height, study.scoring.bootstrap, study.seed, advance)
            records = [
                *(("scores", record) for record in board.scores()),
                *(("comparisons", record) for record in board.comparisons(family, curve_family)),
                *(("permutations", record) for record in nulls_of(board)),
                *tables_of(board),
            ]
        lists["cohorts"].append(contest.cohort)
        lists["tasks"].append(contest.record())
        for name, record in records:
            lists[name].append(record | {"simulated": contest.cohort["simulated"]})
    lists["metrics"] = list({m.name: m.about() for board in boards for m in board.metrics if m.views}.values())

    settings = study.scoring.model_dump() | {"reference": Path(study.scoring.reference).name}
    settings |= {"seed": study.seed, "baseline": study.baseline}
    document = {"format": FORMAT, **lists, "spend": contests[0].spend, "scoring": settings, "packages": versions()}
    document |= extra or {}
    predictions = predictions_of(contests)
    if folder:
        folder.discard_results()
        write_csv(predictions, folder / PREDICTIONS)
        if calibrated := [contest for contest in contests if 0 in contest.held]:
            write_csv(predictions_of(calibrated, "calibration"), folder / CALIBRATION)
        folder.write(RESULTS, document)
    return Results(document, predictions, folder.path if folder else None)
