"""The Brier score, its scaled form, and its mean over time.

Graf E, Schmoor C, Sauerbrei W, Schumacher M. Statistics in Medicine 18 (1999), 2529–2545.
Kattan MW, Gerds TA. Diagnostic and Prognostic Research 2 (2018), 7.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .at_horizon import AtHorizon, Counts, Floats, worst_for_failures


def _squared_errors(risks: Floats, happened: Floats) -> Floats:
    return (happened - worst_for_failures(risks, happened)) ** 2


class Brier(AtHorizon):
    """The Brier score: the mean squared error of the risks by the horizon."""

    label = "Brier score"
    meaning = (
        "The Brier score is the mean squared gap between the predicted risk and what happened by the horizon. "
        "Lower is better: 0 is perfect, and a risk of 50% for everyone scores 0.25."
    )
    higher_is_better = False
    bounds = (0.0, 1.0)

    def score(self, counts: Counts) -> Floats:
        return self.weighting.mean(self._errors, self.horizon, counts)

    def influence(self) -> Floats:
        return self.weighting.influence_on_mean(self._errors, self.horizon)

    @cached_property
    def _errors(self) -> Floats:
        return _squared_errors(self.sample.predictions, self.happened)


class Ipa(Brier):
    """The index of prediction accuracy: 1 minus the Brier score over that of the overall risk."""

    label = "Scaled Brier score (IPA)"
    meaning = (
        "The scaled Brier score is the share by which a model cuts the Brier score of giving everyone the overall "
        "risk. That scores 0, and a perfect model 1."
    )
    higher_is_better = True
    chance = 0.0
    bounds = (-np.inf, 1.0)

    def score(self, counts: Counts) -> Floats:
        self.require_events()
        risk = self.weighting.mean(self.happened, self.horizon, counts)
        return np.where(risk < 1 - 1e-12, 1 - super().score(counts) / (risk * (1 - risk)), np.nan)

    def influence(self) -> Floats:
        brier = self.weighting.mean(self._errors, self.horizon)
        risk = self.weighting.mean(self.happened, self.horizon)
        variance = risk * (1 - risk)
        linearised = (brier * (1 - 2 * risk) / variance * self.happened - self._errors) / variance
        return self.weighting.influence_on_mean(linearised, self.horizon)


class IntegratedBrier(AtHorizon):
    """The mean Brier score from day 0 to the horizon, by trapezoids over each tenth of it."""

    answer_types = ("curve",)
    label = "Integrated Brier score"
    meaning = "The integrated Brier score is its mean over the days up to the horizon. It needs a whole curve."
    higher_is_better = False
    bounds = (0.0, 1.0)

    def score(self, counts: Counts) -> Floats:
        return np.asarray(sum(self.weighting.mean(errors, day, counts) for errors, day in self._terms()))

    def influence(self) -> Floats:
        return np.asarray(sum(self.weighting.influence_on_mean(errors, day) for errors, day in self._terms()))

    def _terms(self) -> Iterator[tuple[Floats, float]]:
        """Each day's errors, times that day's share of the area. The score on day 0 is 0."""
        steps = self.sample.predictions.shape[1]
        for step, risks in enumerate(self.sample.predictions.T, 1):
            day = self.horizon if step == steps else self.horizon * step / steps
            share = (0.5 if step == steps else 1) / steps
            yield share * _squared_errors(risks, self.weighting.cases(day).astype(np.float64)), day
