"""A Cox model of the time to censoring, which all the models of a leaderboard share, and the test of it.

Its covariates are of two kinds, each tested at half the level. The leading principal components of the models' orders
get a likelihood ratio test. The commonest fields of the evidence each get a score test, with Bonferroni's correction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

import harness

from .at_horizon import Floats
from .censoring_weights import censoring_as_outcome
from .ranks import ranks_of
from .regression import CoxFit

CENSORED_PER_COVARIATE = 10
MOST_COVARIATES = 5
"""Of each kind."""
MOST_SUBJECTS = 10_000
"""A larger test set is fitted on an evenly spaced part of it, and its evidence is not read."""
MOST_ROWS = 1_000_000
"""Nor is evidence of more rows."""
MOST_FIELDS = 30
FEWEST_HOLDERS = 0.1
"""The share of the subjects who must have a number, or be on each side of a category."""
SIGNIFICANCE_LEVEL = 0.05


class CensoringModel(NamedTuple):
    covariates: int
    p_value: float
    relative_hazard: Floats


def censoring_model(samples: Sequence[harness.Sample]) -> CensoringModel:
    from scipy.special import chdtrc

    first = samples[0]
    outcomes = first.weighting
    if outcomes.has_entry or np.ptp(outcomes.sampling):
        raise harness.Inestimable("there is no such test under delayed entry, or on a sample of the patients")
    if not all(sample.labels.equals(first.labels) for sample in samples):
        raise harness.Inestimable("the models were not all given the same patients")
    fitted = slice(None, None, -(-first.labels.height // MOST_SUBJECTS))
    censoring = harness.Weighting(censoring_as_outcome(outcomes, first.horizon_days)[fitted])
    most = min(MOST_COVARIATES, int(censoring.event.sum()) // CENSORED_PER_COVARIATE)
    if not most:
        raise harness.Inestimable(f"fewer than {CENSORED_PER_COVARIATE} patients were censored before the horizon")

    covariates = _components_of_orders(samples, most)
    fit = _fit(covariates[fitted], censoring)
    without = _fit(np.zeros((len(censoring.days), 1)), censoring)
    p_value = float(chdtrc(covariates.shape[1], max(0, 2 * (fit.log_likelihood - without.log_likelihood))))

    fields = _commonest_fields(first)
    if fields.size:
        of_fields = chdtrc(1, _score_tests(fields, censoring))
        p_value = min(1.0, 2 * p_value, 2 * len(of_fields) * float(of_fields.min()))
        strongest = [field for field in np.argsort(of_fields)[:most] if of_fields[field] < SIGNIFICANCE_LEVEL]
        covariates = np.column_stack([covariates, fields[:, strongest]])
        fit = _fit(covariates, censoring)
    return CensoringModel(covariates.shape[1], p_value, np.exp((covariates @ fit.coefficients).clip(-30, 30)))


def _fit(covariates: Floats, censoring: harness.Weighting) -> CoxFit:
    try:
        return CoxFit(covariates, censoring, np.inf)
    except harness.Inestimable:
        raise harness.Inestimable("the model of censoring has no finite fit") from None


def _components_of_orders(samples: Sequence[harness.Sample], most: int) -> Floats:
    """Of the normal scores of each subject's place in each model's order. A failure gets the middle."""
    from scipy.special import ndtri

    normal_scores = np.zeros((samples[0].labels.height, len(samples)))
    for column, ranks in enumerate(map(ranks_of, samples)):
        normal_scores[ranks.subjects, column] = ndtri((ranks.later + ranks.later_or_tied) / (2 * len(ranks.subjects)))
    variances, axes = np.linalg.eigh(normal_scores.T @ normal_scores / len(normal_scores))
    if variances[-1] <= 1e-6:
        raise harness.Inestimable("no model tells the patients apart")
    return np.asarray(normal_scores @ axes[:, variances > 1e-6][:, -most:])


def _commonest_fields(sample: harness.Sample) -> Floats:
    """By subject and field: a latest number's centred rank, or 1 for a latest category. What is missing is 0."""
    subjects = sample.labels.height
    cases = sample.cases() if subjects <= MOST_SUBJECTS else harness.Cases()
    if not cases or sum(case.row_count for case in cases) > MOST_ROWS:
        return np.empty((subjects, 0))
    number = pl.col("numeric_value")
    latest = cases.events.unique(["case", "code"], keep="last")
    values = latest.select(
        "case",
        "code",
        category=pl.when(number.is_null()).then(pl.col("text_value").fill_null("")),
        value=((number.rank() - 0.5) / number.count() - 0.5).over("code").fill_null(1),
    )
    holders = pl.col("case").list.len()
    is_common = holders >= FEWEST_HOLDERS * subjects
    category_varies = holders <= (1 - FEWEST_HOLDERS) * subjects
    varies = pl.when(pl.col("category").is_null()).then(pl.col("value").list.n_unique() > 1).otherwise(category_varies)
    common = values.group_by("code", "category").agg("case", "value").filter(is_common, varies)
    common = common.sort(holders, "code", "category", descending=[True, False, False]).head(MOST_FIELDS)
    fields = np.zeros((subjects, common.height))
    for column, (rows, own) in enumerate(common.select("case", "value").iter_rows()):
        fields[rows, column] = own
    return fields


def _score_tests(fields: Floats, censoring: harness.Weighting) -> Floats:
    """Each field's chi-squared in a Cox model of its own. For a category it is the log-rank test."""
    sets = harness.RiskSets(censoring.days, censoring.event)
    ones = np.ones(len(fields))
    at_risk = sets.sum_at_risk(ones)
    censored = sets.sum_of_events(ones)
    means = sets.sum_at_risk(fields) / at_risk[:, None]
    variances = sets.sum_at_risk(fields**2) / at_risk[:, None] - means**2
    information = (censored * (at_risk - censored) / np.maximum(at_risk - 1, 1)) @ variances
    return np.asarray((censoring.event @ fields - censored @ means) ** 2 / np.maximum(information, 1e-9))
