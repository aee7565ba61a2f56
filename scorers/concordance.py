"""Uno's and Harrell's concordance, as scikit-survival defines them.

An event at time t is compared with every subject observed for longer, and with those censored at t. The pair
earns 1 if the event had the shorter prediction, a half if the two predictions are within 1e-8, and 0 otherwise,
or if either prediction is missing. C is the weighted mean of that credit.

Under delayed entry, the other subject must have entered before t. An event is also compared with each earlier
competing event, since that subject will never have it. With either, Uno's weights are those of `harness.Weighting`.

Uno H, Cai T, Pencina MJ, D'Agostino RB, Wei LJ. Statistics in Medicine 30 (2011), 1105–1117.
Wolbers M, Blanche P, Koller MT, Witteman JCM, Gerds TA. Biostatistics 15 (2014), 526–539.
"""

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

import harness

from .ranks import DECIMALS, ORDERING, Ranks, ranks_of

if TYPE_CHECKING:
    from .sweep import Sweep

Floats = NDArray[np.float64]

_LARGE = 5000
"""From this many subjects on, the influence is likely to be wanted, and its sums give the score too."""


class _Pairs:
    """Which pairs count, and their fixed weights. The models that share a weighting share these too."""

    def __init__(self, outcomes: harness.Weighting, end: float) -> None:
        from .sweep import Steps

        self.counted = outcomes.event & (outcomes.days < end)
        self.at_risk = Steps.over_risk_sets(outcomes.days, outcomes.event, outcomes.entry, self.counted)
        self.competing = Steps.over_earlier(outcomes.days, outcomes.competing, self.counted & outcomes.competing.any())
        self.count = self.at_risk.pairs + self.competing.pairs
        self.censoring_weights: Floats | None = None


_pairs: WeakKeyDictionary[harness.Weighting, dict[float, _Pairs]] = WeakKeyDictionary()
"""By the day before which events count."""


class Concordance(harness.Scorer):
    answer_types = ORDERING
    views = ("accepted", "penalised", "fallback")
    chance = 0.5
    perfect = 1.0
    bounds = (0, 1)
    takes_sampling_weights = True
    is_weighted: ClassVar[bool] = False

    @property
    def end(self) -> float:
        """Events before this day start pairs."""
        return np.inf

    @property
    def ranks(self) -> Ranks:
        return ranks_of(self.sample)

    def score(self, counts: NDArray[np.int32]) -> Floats:
        from .tallies import by_subject

        if not self._pairs.count:
            raise harness.Inestimable("there are no comparable pairs")
        weighting = self.sample.weighting
        groups = weighting.censoring_groups() if self.is_weighted else []
        if len(weighting.days) >= _LARGE and (counts == 1).all() and not groups:
            credit, total = self._totals
            return np.full(len(counts), credit / total).round(DECIMALS)
        at_risk, competing = self._sweeps
        if weighting.is_plain:
            drawn = by_subject(counts)
            credit, total = at_risk.run(self._fixed_weights, drawn, drawn)
            return np.asarray(credit / total)
        subjects = weighting.drawn(counts)
        of_day = weighting.event_weights(counts) if self.is_weighted else np.ones(subjects.shape)
        ones = np.ones(len(subjects))
        if groups:
            by_group = [at_risk.run(weight, subjects * of_day, subjects * own[:, None]) for own, weight in groups]
            sums = np.sum(by_group, axis=0)
        else:
            sums = at_risk.run(ones, subjects * of_day**2, subjects)
        if competing:
            sums += competing.run(ones, subjects * of_day, subjects * of_day)
        return np.asarray(sums[0] / sums[1]).round(DECIMALS)

    def influence(self) -> Floats:
        credit, total = self._totals
        gradient = np.array([1, -credit / total]) / total
        at_risk, *competing = self._by_subject
        with_competing = sum(sums @ np.tile(gradient, 2) for sums in competing)
        influence = at_risk @ np.tile(gradient, 2) + with_competing
        if self._is_refitted:
            by_day_weight = 2 * at_risk[:, :2] @ gradient + with_competing
            influence += self.sample.weighting.influence_through_weights(by_day_weight, np.inf)
        return np.asarray(influence)

    def trials(self) -> float:
        return int(self._pairs.counted.sum())

    def details(self) -> dict[str, float]:
        return {"pairs": self._pairs.count, "events": int(self._pairs.counted.sum())}

    @property
    def _is_refitted(self) -> bool:
        return self.is_weighted and not self.sample.weighting.is_plain

    @cached_property
    def _by_subject(self) -> list[Floats]:
        """Each subject's sums over their pairs with those at risk, and over any with competing events."""
        weighting = self.sample.weighting
        at_risk, competing = self._sweeps
        subjects = weighting.sampling
        if not self._is_refitted:
            sums = [at_risk.by_subject(subjects * self._fixed_weights, subjects)]
            return [*sums, competing.by_subject(subjects, subjects)] if competing else sums
        of_day = weighting.event_weights(None)[:, 0]
        sums = [at_risk.by_subject(subjects * of_day**2, subjects)]
        return [*sums, competing.by_subject(subjects * of_day, subjects * of_day)] if competing else sums

    @cached_property
    def _totals(self) -> Floats:
        """The credit earned and the credit possible."""
        return np.asarray(sum(np.ones(len(sums)) @ sums for sums in self._by_subject))[:2]

    @cached_property
    def _pairs(self) -> _Pairs:
        known = _pairs.setdefault(self.sample.weighting, {})
        if self.end not in known:
            known[self.end] = _Pairs(self.sample.weighting, self.end)
        return known[self.end]

    @cached_property
    def _sweeps(self) -> tuple["Sweep", "Sweep | None"]:
        from .sweep import Sweep

        pairs = self._pairs
        ranks = self.ranks
        return Sweep(pairs.at_risk, ranks), Sweep(pairs.competing, ranks) if pairs.competing.pairs else None

    @cached_property
    def _fixed_weights(self) -> Floats:
        """Of the pairs that each subject's event starts."""
        weighting = self.sample.weighting
        pairs = self._pairs
        weights = np.ones(len(weighting.days))
        if self.is_weighted:
            if pairs.censoring_weights is None:
                pairs.censoring_weights = weighting.censoring_weights(weighting.days[pairs.counted])
            weights[pairs.counted] = pairs.censoring_weights**2
        return weights


class UnoC(Concordance):
    """Uno's C: events before the horizon, weighted for censoring."""

    label = "Uno's C"
    meaning = (
        "Uno's C is how often, of two patients, the one whose event came first was given the worse outlook. "
        "It allows for patients who left follow-up early. Guessing scores 0.5 and a perfect order 1."
    )
    ranks_by_default = True
    is_weighted = True

    @property
    def end(self) -> float:
        return self.sample.horizon_days

    def details(self) -> dict[str, float]:
        return super().details() | {"horizon_days": self.sample.horizon_days}


class HarrellC(Concordance):
    """Harrell's C: all follow-up, unweighted."""

    label = "Harrell's C"
    meaning = "Harrell's C counts the same kind of pairs over all follow-up, with no allowance for censoring."
