"""Whether a model knows anything that the study's baseline does not.

On the test patients whom both answered, a Cox model of the outcome on the baseline's answers is compared with one on
both models' answers, by a likelihood ratio with one degree of freedom. On a weighted sample the ratio is divided by
its design effect: the added coefficient's sandwich variance over its model-based one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import harness

from .at_horizon import Floats
from .over_time_figures import Records
from .regression import CoxFit, cloglog

FEWEST_EVENTS = 10


class AddedValue(harness.Scorer):
    """With a `baseline`: the likelihood ratio test of what each model adds to it."""

    answer_types = ("risk", "risk_score", "days")
    views = ()
    takes_sampling_weights = True

    @classmethod
    def across(cls, samples: Mapping[str, harness.Sample]) -> dict[str, Records]:
        name = next(iter(samples.values())).baseline
        if name is None or name not in samples:
            return {}
        others = {model: sample for model, sample in samples.items() if model != name}
        tests = [{"model": model, "baseline": name, **_test(sample, samples[name])} for model, sample in others.items()]
        return {"added_value": tests}


def _test(model: harness.Sample, baseline: harness.Sample) -> dict[str, Any]:
    from scipy.special import chdtrc

    both = ~np.isnan(model.predictions) & ~np.isnan(baseline.predictions)
    weighting = model.weighting if both.all() else model.weighting.of(both)
    events = int(weighting.cases(model.horizon_days).sum())
    record: dict[str, Any] = {"chi_squared": None, "p_value": None, "patients": int(both.sum()), "events": events}
    try:
        if events < FEWEST_EVENTS:
            raise harness.Inestimable(f"there are fewer than {FEWEST_EVENTS} events among those whom both answered")
        known = _terms(baseline, both, weighting.sampling)
        alone = CoxFit(known, weighting, model.horizon_days)
        added = _terms(model, both, weighting.sampling)[:, 0]
        together = CoxFit(np.column_stack([known, added]), weighting, model.horizon_days)
    except harness.Inestimable as error:
        return record | {"reason": str(error)}
    chi_squared = max(0.0, 2 * (together.log_likelihood - alone.log_likelihood))
    if chi_squared and (weighting.sampling != 1).any():
        chi_squared /= together.design_effects[-1]
    return record | {"chi_squared": chi_squared, "p_value": chdtrc(1, chi_squared), "reason": None}


def _terms(sample: harness.Sample, subjects: NDArray[np.bool_], sampling: Floats) -> Floats:
    """A risk's complementary log-log. Other answers have no set scale, so they give the normal scores of their order.

    A baseline also gets their own scale, so that another model does not seem to add to it by reshaping it.
    """
    from scipy.special import ndtri

    answers = sample.predictions[subjects]
    if sample.answer_type == "risk":
        return cloglog(answers)[:, None]
    if sample.answer_type == "days":
        answers = -np.log(np.minimum(answers, answers[np.isfinite(answers)].max(initial=1) * 2))
    _, which = np.unique(answers, return_inverse=True)
    counts = np.bincount(which, sampling)
    normal_scores = ndtri((np.cumsum(counts) - counts / 2) / counts.sum())[which]
    scaled = answers / (np.abs(answers).max() or 1)
    return np.column_stack([normal_scores, (scaled - scaled.mean()) / (scaled.std() or 1)])
