"""Whether censoring depends on the patient, and the scores under weights that allow for it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

import harness

from .brier import Brier, IntegratedBrier, Ipa
from .censoring_model import SIGNIFICANCE_LEVEL, censoring_model
from .censoring_weights import CovariateWeighting
from .concordance import UnoC
from .over_time import TimeAuc
from .over_time_figures import Records
from .ranks import ORDERING

_WEIGHTED: dict[str, type[harness.Scorer]] = {
    "uno_c": UnoC,
    "time_auc": TimeAuc,
    "brier": Brier,
    "ipa": Ipa,
    "integrated_brier": IntegratedBrier,
}


class CensoringCheck(harness.Scorer):
    """Tests whether censoring depends on the patient. If it does, scores again under weights that allow for that."""

    answer_types = ORDERING
    views = ()
    takes_sampling_weights = True

    @classmethod
    def across(cls, samples: Mapping[str, harness.Sample]) -> dict[str, Records]:
        first = next(iter(samples.values()))
        try:
            fit = censoring_model(list(samples.values()))
        except harness.Inestimable as error:
            return {"censoring_tests": [{"covariates": 0, "p_value": None, "reason": str(error)}]}
        test = {"covariates": fit.covariates, "p_value": fit.p_value, "reason": None}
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
        title = "Scores that allow for who leaves follow-up"
        return [harness.Figure("censoring", title, _caption(records["censoring_tests"][0]), table=_table(records))]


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
        f"Some kinds of patient leave follow-up sooner than others ({p_value}), although the usual weights assume "
        "that none do. Here each patient is weighted by their own chance of staying, from a Cox model."
    )
