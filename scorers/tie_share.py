"""How many of the pairs that a concordance or an AUC counts are tied, and what that costs the score.

Only the cases that the model answered count. The cost is what it would gain by ordering the tied pairs as well as it
orders the others. Tied pairs tend to be the close ones, so it would usually gain less.
"""

from collections.abc import Mapping

import numpy as np

import harness

from .calls import Record, Records, classes_with_both_sides, failed, headline
from .classes import Auc
from .concordance import UnoC
from .ranks import ORDERING, Ranks, ranks_of

NEGLIGIBLE = 1e-6
"""A large sample has a few ties by chance. Below this share of all pairs they count as none, to save two sweeps."""
SHOWN_FROM = 0.01
"""The report has the table once a model ties this share of the pairs."""


class _WithoutCreditForTies(UnoC):
    @property
    def ranks(self) -> Ranks:
        ranks = ranks_of(self.sample)
        return ranks._replace(later_or_tied=ranks.later)


class TieShare(harness.Scorer):
    """The share of the pairs in which a model gave both patients the same answer."""

    kinds = ("time_to_event", "class")
    answer_types = (*ORDERING, "class_scores")
    views = ()
    takes_sampling_weights = True

    def tables(self) -> dict[str, list[Record]]:
        try:
            return {"tied_pairs": [_of_classes(self.sample) if self.sample.classes else _of_survival(self.sample)]}
        except harness.Inestimable:
            return {}

    @classmethod
    def figures(cls, records: Records) -> list[harness.Figure]:
        rows = sorted(records["tied_pairs"], key=lambda row: -row["share"])
        if not rows or rows[0]["share"] < SHOWN_FROM:
            return []
        caption = (
            "A pair of patients with the same answer earns half credit. The cost is what the model would gain by "
            "ordering those pairs as well as it orders the others."
        )
        return [harness.Figure("ties", "Tied pairs", caption, table=list(map(_cells, rows)))]


def _cells(row: Mapping[str, float]) -> dict[str, str]:
    cost = "unknown" if row["cost"] is None else f"{row['cost']:.3f}"
    return {"Model": str(row["model"]), "Pairs tied": f"{row['share']:.1%}", "Cost to the score": cost}


def _record(metric: str, patients: int, share: float, value: float) -> Record:
    cost = max(0.0, share * (value - 0.5) / (1 - share)) if share < 1 - 1e-9 else None
    return {"metric": metric, "patients": patients, "share": share, "cost": cost}


def _of_survival(sample: harness.Sample) -> Record:
    ranks = ranks_of(sample)
    patients = len(ranks.subjects)
    if patients < 2:
        raise harness.Inestimable("no pair was answered")
    others_tied = ranks.later_or_tied - ranks.later - 1
    if others_tied.mean() / patients < NEGLIGIBLE:
        return _record("uno_c", patients, 0.0, 0.5)
    answered = (~np.isnan(sample.order)).astype(np.int32)[None]
    with np.errstate(divide="ignore", invalid="ignore"):
        value, strict = (float(scorer(sample).score(answered)[0]) for scorer in (UnoC, _WithoutCreditForTies))
    if np.isnan(value):
        raise harness.Inestimable("no comparable pair was answered")
    return _record("uno_c", patients, 2 * (value - strict), value)


def _of_classes(sample: harness.Sample) -> Record:
    answered = headline(sample) & ~failed(sample)
    shares = []
    for column in classes_with_both_sides(sample, answered):
        _, level = np.unique(sample.predictions[answered, column], return_inverse=True)
        weights = sample.weights[answered]
        is_member = sample.truth[answered, column]
        members = np.bincount(level, weights * is_member)
        others = np.bincount(level, weights * ~is_member)
        shares.append(members @ others / (members.sum() * others.sum()))
    if not shares:
        raise harness.Inestimable("every answered patient has the same class")
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(Auc(sample).score(answered.astype(np.int32)[None])[0])
    return _record("auc", int(answered.sum()), float(np.mean(shares)), value)
