import numpy as np
import polars as pl
import pytest
from hypothesis import given, strategies as st
from sksurv.nonparametric import kaplan_meier_estimator

import harness
from harness.outcomes.kaplan_meier import default_horizon
from harness.outcomes.weighting import event_free_curve


def test_restricted_mean_is_the_area_to_the_horizon():
    curves = [[0.5, 0.25], [1, 1]]
    assert harness.restricted_mean([10, 20], curves, 40).tolist() == [10 + 5 + 5, 40]
    assert harness.restricted_mean([10, 20], curves, 14).tolist() == [12, 14]
    assert harness.restricted_mean([10, 20], curves[0], 4) == 4
    with pytest.raises(ValueError, match="increasing"):
        harness.restricted_mean([20, 10], curves, 40)


@given(st.lists(st.tuples(st.integers(1, 30), st.booleans()), min_size=2, max_size=30), st.integers(1, 40))
def test_kaplan_meier_mean_sums_scikit_survivals_curve_day_by_day(rows, horizon):
    days, event = map(np.array, zip(*rows, strict=True))
    times, survival = kaplan_meier_estimator(event, days)
    expected = sum(np.append(1, survival)[np.searchsorted(times, day, side="right")] for day in range(horizon))
    curve = event_free_curve(pl.DataFrame({"days": days, "event": event}))
    assert harness.restricted_mean(*curve, horizon) == pytest.approx(expected)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=60))
def test_default_horizon_is_the_last_time_with_a_tenth_at_risk(days):
    assert default_horizon(days) == max(t for t in days if 10 * sum(d >= t for d in days) >= len(days))
