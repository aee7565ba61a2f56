import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from sksurv.metrics import concordance_index_censored, concordance_index_ipcw
from sksurv.nonparametric import CensoringDistributionEstimator
from sksurv.util import Surv

import harness
from harness_scorers.concordance import HarrellC, UnoC

# Few distinct values, so that times tie; and chains of predictions on either side of the 1e-8 tolerance.
near = st.builds(lambda base, step: base + step * 5e-9, st.sampled_from([1e-7, 1.0, 2.0, 700.0]), st.integers(0, 5))
subject = st.tuples(st.integers(1, 8), st.booleans(), near | st.floats(0.1, 1000))
cohorts = st.lists(subject, min_size=2, max_size=25)
horizons = st.sampled_from([2, 4.5, 7, 8, 100])


def frame(rows):
    return pl.DataFrame(rows, {"days": pl.Float64, "event": pl.Boolean, "prediction": pl.Float64}, orient="row")


def scorer(kind, rows, horizon=100, reference=None):
    reference = rows if reference is None else reference
    return kind(harness.Sample(rows, rows["prediction"].to_numpy(), reference, horizon, pl.DataFrame(), None, 1))


def value(scorer, counts=None):
    counts = np.ones(scorer.sample.labels.height) if counts is None else counts
    try:
        with np.errstate(invalid="ignore"):
            return scorer.score(np.array([counts], dtype=np.int32))[0]
    except harness.Inestimable:
        return np.nan


def outcomes(rows):
    return Surv.from_arrays(rows["event"].to_numpy(), rows["days"].to_numpy())


def oracle(function, *arguments):
    try:
        with np.errstate(invalid="ignore"):
            return function(*arguments)[0]
    except (ValueError, ZeroDivisionError):
        return np.nan


def same(expected):
    return pytest.approx(expected, abs=1e-12, rel=0, nan_ok=True)


@pytest.mark.slow
@settings(max_examples=400)
@given(cohorts, st.none() | cohorts, horizons)
def test_uno_equals_scikit_survival_and_is_null_where_that_raises(rows, others, horizon):
    rows, reference = frame(rows), frame(others or rows)
    risk = -rows["prediction"].to_numpy()
    if ((rows["days"] < horizon).sum()) < 2:  # scikit-survival refuses a single subject before the horizon
        return
    expected = oracle(concordance_index_ipcw, outcomes(reference), outcomes(rows), risk, horizon)
    assert value(scorer(UnoC, rows, horizon, reference)) == same(expected)


@given(cohorts)
def test_harrell_equals_scikit_survival(rows):
    rows = frame(rows)
    event, days, prediction = (rows[name].to_numpy() for name in ("event", "days", "prediction"))
    assert value(scorer(HarrellC, rows)) == same(oracle(concordance_index_censored, event, days, -prediction))


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(st.tuples(subject, st.booleans(), st.integers(0, 3)), min_size=2, max_size=20), horizons)
def test_penalised_resample_equals_a_brute_force_count(drawn, horizon):
    rows = [(days, event, np.nan if failed else guess) for (days, event, guess), failed, _ in drawn]
    rows += [(20, True, 5.0), (30, False, 9.0)]  # keeps the censoring curve above zero
    counts = [count for *_, count in drawn] + [1, 1]
    curve = CensoringDistributionEstimator().fit(outcomes(frame(rows)))
    credit = total = pairs = 0
    for (days, event, guess), times in zip(rows, counts, strict=True):
        for (other_days, other_event, other_guess), other_times in zip(rows, counts, strict=True):
            if event and days < horizon and (other_days > days or (other_days == days and not other_event)):
                weight = times * other_times / curve.predict_proba([days])[0] ** 2
                credit += weight * (0.5 if abs(guess - other_guess) <= 1e-8 else float(guess < other_guess))
                total, pairs = total + weight, pairs + 1
    uno = scorer(UnoC, frame(rows), horizon)
    assert value(uno, counts) == same(credit / total if total else np.nan)
    assert uno.details()["pairs"] == pairs


def test_a_block_of_resamples_equals_scikit_survival_on_the_drawn_rows():
    random = np.random.default_rng(0)
    days, guess = random.integers(1, 400, 1500), random.integers(1, 300, 1500)
    rows = frame(list(zip(days.tolist(), (random.random(1500) < 0.6).tolist(), (guess + days).tolist(), strict=True)))
    draws = random.integers(0, 1500, (5, 1500))
    counts = np.array([np.bincount(draw, minlength=1500) for draw in draws], dtype=np.int32)
    expected = [
        concordance_index_ipcw(outcomes(rows), outcomes(rows[draw]), -rows[draw]["prediction"].to_numpy(), 300)[0]
        for draw in draws
    ]
    assert scorer(UnoC, rows, 300).score(counts) == same(expected)


@pytest.mark.parametrize(
    ("rows", "reference", "reason"),
    [
        ([(1, False, 1), (2, False, 2)], None, "no comparable pairs"),
        ([(1, True, 1), (2, True, 2), (2, False, 3)], None, "censoring curve is zero"),
        ([(5, True, 1), (6, False, 2)], [(1, True, 1), (2, True, 1)], "beyond the censoring reference"),
        ([(5, True, 1), (6, False, 2)], [(9, False, 1), (8, False, 1)], "reference has no events"),
    ],
)
def test_names_why_there_is_no_value(rows, reference, reason):
    with pytest.raises(harness.Inestimable, match=reason):
        scorer(UnoC, frame(rows), 100, reference and frame(reference)).score(np.ones((1, len(rows)), dtype=np.int32))
