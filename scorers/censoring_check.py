"""Whether censoring depends on the risks that the models see, and the scores under weights that allow for it.

The covariates are the leading principal components of the normal scores of the models' orders. A Cox model of the
time to censoring on them is tested against one without, by a likelihood ratio.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import harness

from .at_horizon import Floats
from .brier import Brier, IntegratedBrier, Ipa
from .censoring_weights import CovariateWeighting, censoring_as_outcome
from .concordance import UnoC
from .over_time import TimeAuc
from .over_time_figures import Records
from .ranks import ORDERING, ranks_of
from .regression import CoxFit

CENSORED_PER_COVARIATE = 10
MOST_COVARIATES = 5
MOST_SUBJECTS_TO_FIT = 10_000
"""More would only find a dependence too slight to move a score."""
SIGNIFICANCE_LEVEL = 0.05
_WEIGHTED: dict[str, type[harness.Scorer]] = {
    "uno_c": UnoC,
    "time_auc": TimeAuc,
    "brier": Brier,
    "ipa": Ipa,
    "integrated_brier": IntegratedBrier,
}


class CensoringModel(NamedTuple):
    chi_squared: float
    covariates: int
    p_value: float
    relative_hazard: Floats


class CensoringCheck(harness.Scorer):
    """Tests whether censoring depends on risk. If it does, scores again under weights that allow for that."""

    answer_types = ORDERING
    views = ()

    @classmethod
    def across(cls, samples: Mapping[str, harness.Sample]) -> dict[str, Records]:
        first = next(iter(samples.values()))
        try:
            fit = censoring_model(list(samples.values()))
        except harness.Inestimable as error:
            return {"censoring_tests": [{"chi_squared": None, "covariates": 0, "p_value": None, "reason": str(error)}]}
        test = {"chi_squared": fit.chi_squared, "covariates": fit.covariates, "p_value": fit.p_value, "reason": None}
        scores: Records = []
        if fit.p_value < SIGNIFICANCE_LEVEL:
            weighting = CovariateWeighting(first.labels, fit.relative_hazard, first.horizon_days)
            for model, sample in samples.items():
                scores += ({"model": model, **score} for score in _scores_under(weighting, sample))
        return {"censoring_tests": [test], "censoring_scores": scores}

    @classmethod
    def figures(cls, records: Mapping[str, Records]) -> list[harness.Figure]:
        if not records["censoring_scores"]:
            return []
        title = "Scores that allow for censoring that depends on risk"
        return [harness.Figure("censoring", title, _caption(records["censoring_tests"][0]), table=_table(records))]


def censoring_model(samples: Sequence[harness.Sample]) -> CensoringModel:
    from scipy.special import chdtrc

    first = samples[0]
    outcomes = first.weighting
    if outcomes.has_entry or np.ptp(outcomes.sampling):
        raise harness.Inestimable("there is no such test under delayed entry, or on a sample of the patients")
    if not all(sample.labels.equals(first.labels) for sample in samples):
        raise harness.Inestimable("the models were not all given the same patients")
    fitted = slice(None, None, -(-first.labels.height // MOST_SUBJECTS_TO_FIT))
    censoring = harness.Weighting(censoring_as_outcome(outcomes, first.horizon_days)[fitted])
    most = min(MOST_COVARIATES, int(censoring.event.sum()) // CENSORED_PER_COVARIATE)
    if not most:
        raise harness.Inestimable(f"fewer than {CENSORED_PER_COVARIATE} patients were censored before the horizon")

    normal_scores = np.column_stack([_normal_scores(sample) for sample in samples])
    variances, axes = np.linalg.eigh(normal_scores.T @ normal_scores / len(normal_scores))
    covariates = normal_scores @ axes[:, variances > 1e-6][:, -most:]
    if not covariates.size:
        raise harness.Inestimable("no model tells the patients apart")
    try:
        fit = CoxFit(covariates[fitted], censoring, np.inf)
    except harness.Inestimable:
        raise harness.Inestimable("the model of censoring has no finite fit") from None
    without = CoxFit(np.zeros((len(censoring.days), 1)), censoring, np.inf)
    chi_squared = max(0.0, 2 * (fit.log_likelihood - without.log_likelihood))
    count = covariates.shape[1]
    relative_hazard = np.exp((covariates @ fit.coefficients).clip(-30, 30))
    return CensoringModel(chi_squared, count, float(chdtrc(count, chi_squared)), relative_hazard)


def _normal_scores(sample: harness.Sample) -> Floats:
    """Of each subject's place in the model's order. A failure gets the middle."""
    from scipy.special import ndtri

    ranks = ranks_of(sample)
    scores = np.zeros(sample.labels.height)
    scores[ranks.subjects] = ndtri((ranks.later + ranks.later_or_tied) / (2 * len(ranks.subjects)))
    return scores


def _scores_under(weighting: CovariateWeighting, sample: harness.Sample) -> Iterator[dict[str, Any]]:
    """With failures penalised, as the mean over the repeats of the split."""
    repeats = [each for each in sample.repeats or [sample] if each.labels.equals(sample.labels)]
    everyone = np.ones((1, sample.labels.height), np.int32)
    for metric, scorer in _WEIGHTED.items():
        answer_type = next((name for name in scorer.answer_types if name in sample.answers), None)
        if answer_type is None:
            continue
        changed: dict[str, Any] = {"answer_type": answer_type, "find_weighting": lambda: weighting}
        reweighted = [replace(each, predictions=each.answers[answer_type], **changed) for each in repeats]
        with suppress(harness.Inestimable), np.errstate(divide="ignore", invalid="ignore"):
            yield {"metric": metric, "value": np.mean([scorer(each).score(everyone)[0] for each in reweighted])}


def _table(records: Mapping[str, Records]) -> list[dict[str, str]]:
    adjusted = {(score["metric"], score["model"]): score["value"] for score in records["censoring_scores"]}
    rows = []
    for metric, scorer in _WEIGHTED.items():
        usual = [s for s in records["scores"] if harness.on_leaderboard(s, metric) and s["value"] is not None]
        for score in sorted(usual, key=lambda score: score["value"], reverse=scorer.higher_is_better):
            value = adjusted.get((metric, score["model"]))
            if value is not None:
                cells = {"Usual weights": f"{score['value']:z.3f}", "Allowing for it": f"{value:z.3f}"}
                cells["Change"] = f"{value - score['value']:+z.3f}"
                names = {"Metric": scorer.label, "Model": score["model"]}
                rows.append(names | {name: cell.replace("-", "−") for name, cell in cells.items()})
    return rows


def _caption(test: Mapping[str, Any]) -> str:
    p_value = "p < 0.001" if test["p_value"] < 0.001 else f"p = {test['p_value']:.3f}"
    return (
        f"The models' answers predict who leaves follow-up early ({p_value}). The usual weights assume that nothing "
        "does. Here each patient is weighted by their own chance of staying, from a Cox model on those answers."
    )
