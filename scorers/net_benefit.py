"""Net benefit, and the decision curve.

A patient is treated if their risk is above the threshold p. Each treated patient who has the event earns 1, and each
other costs p / (1 − p). The score is the weighted mean of that, in which a failure can never help. The form by
Kaplan-Meier among the treated, where it can, is given beside it.

Vickers AJ, Cronin AM, Elkin EB, Gonen M. BMC Medical Informatics and Decision Making 8 (2008), 53.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

import harness

from .at_horizon import AtHorizon, Counts, Floats, worst_for_failures
from .over_time_figures import Records
from .risk_figures import decision_figure

NAME = "net_benefit"
DEFAULT_THRESHOLDS = (0.1, 0.2, 0.5)
CURVE_POINTS = 45


class NetBenefit(AtHorizon):
    """Net benefit at each of `scoring.thresholds`, and the decision curve."""

    label = "Net benefit"
    meaning = (
        "Net benefit is the share of patients who are rightly treated when all above a threshold of risk are, "
        "less those treated in vain, counted at the threshold's odds. Treating nobody scores 0."
    )

    def __init__(self, sample: harness.Sample, threshold: float) -> None:
        super().__init__(sample)
        self.threshold = threshold

    @classmethod
    def variants(cls, scoring: harness.Scoring) -> list[dict[str, Any]]:
        is_wanted = not scoring.metrics or NAME in scoring.metrics
        thresholds = scoring.thresholds or (DEFAULT_THRESHOLDS if is_wanted else ())
        return [{"threshold": threshold} for threshold in dict.fromkeys(thresholds)]

    def score(self, counts: Counts) -> Floats:
        return self.weighting.mean(self._benefits, self.horizon, counts)

    def influence(self) -> Floats:
        return self.weighting.influence_on_mean(self._benefits, self.horizon)

    def details(self) -> dict[str, float]:
        details = super().details()
        risks = self.sample.predictions
        treated = risks > self.threshold
        if treated.any() and not np.isnan(risks).any():
            with suppress(harness.Inestimable):
                among = self.weighting.of(treated).mean(self._benefits[treated], self.horizon)[0]
                details["kaplan_meier"] = self.weighting.shares(self.horizon) @ treated * among
        return details

    @classmethod
    def across(cls, samples: Mapping[str, harness.Sample]) -> dict[str, Records]:
        records = []
        for model, sample in samples.items():
            with suppress(harness.Inestimable):
                records += [{"model": model, **point} for point in _decision_curve(sample)]
        return {"decision_curve": records}

    @classmethod
    def figures(cls, records: Mapping[str, Records]) -> list[harness.Figure]:
        return [decision_figure(records)] if records["decision_curve"] else []

    @cached_property
    def _benefits(self) -> Floats:
        treated = worst_for_failures(self.sample.predictions, self.happened) > self.threshold
        return treated * (self.happened - (1 - self.happened) * self.threshold / (1 - self.threshold))


def _decision_curve(sample: harness.Sample) -> Records:
    """Up to four times the overall risk, beyond which few patients lie, and past each chosen threshold."""
    weights = sample.weighting.weights(sample.horizon_days)
    happened = sample.weighting.cases(sample.horizon_days).astype(np.float64)
    overall = float(weights @ happened)
    if not overall:
        return []
    highest = max([min(4 * overall, 0.9), *sample.scoring.thresholds])
    thresholds = np.linspace(0, highest, CURVE_POINTS + 1)[1:].round(6)
    passed = np.searchsorted(thresholds, worst_for_failures(sample.predictions, happened))

    def treated(weights: Floats) -> Floats:
        return np.cumsum(np.bincount(passed, weights, CURVE_POINTS + 1)[:0:-1], dtype=np.float64)[::-1]

    odds = thresholds / (1 - thresholds)
    benefits = treated(weights * happened) - odds * treated(weights * (1 - happened))
    return [
        {"threshold": threshold, "net_benefit": benefit, "treat_all": treat_all}
        for threshold, benefit, treat_all in zip(thresholds, benefits, overall - odds * (1 - overall), strict=True)
    ]
