"""The alarms `reversed` and `too_good`."""

import json

import numpy as np
import polars as pl
import pytest

import harness
from harness.blind.suppression import aggregates
from harness.plugin.registry import Registry
from harness.stages.score.alarms import alarms_of

COUNT = 200
IDS = [f"p{n:03}" for n in range(COUNT)]


def raised(results):
    return {(alarm["kind"], alarm["model"]) for alarm in results["alarms"]}


def scored(labels, columns_by_model, **scoring):
    parts = [pl.DataFrame({"subject_id": IDS, "model": name, **own}) for name, own in columns_by_model.items()]
    labels = pl.DataFrame({"subject_id": IDS, **labels})
    return harness.score(labels=labels, predictions=pl.concat(parts), scoring={"bootstrap": 100} | scoring)


@pytest.fixture(scope="module")
def survival():
    random = np.random.default_rng(0)
    risk = random.normal(size=COUNT)
    death, leaving = random.exponential(1000 * np.exp(-risk)), random.uniform(0, 3000, COUNT)
    is_refused = random.random(COUNT) < 0.5
    days = {
        "honest": np.exp(-risk),
        "guess": random.random(COUNT),
        "hazard": np.exp(risk),
        "lookup": death,
        "refuser": np.exp(-risk),
        "refusing_lookup": death,
    }
    for name in ("refuser", "refusing_lookup"):
        days[name] = pl.Series(days[name]).set(pl.Series(is_refused), None)
    labels = {"days": np.minimum(death, leaving), "event": death < leaving}
    return scored(labels, {name: {"days": days[name]} for name in days})


def test_a_risk_given_as_days_is_reversed_and_a_lookup_is_too_good(survival):
    implausible = raised(survival) - {("failures_decide", "refusing_lookup")}
    assert implausible == {("reversed", "hazard"), ("too_good", "lookup"), ("too_good", "refusing_lookup")}


def test_failures_that_sink_a_score_are_not_taken_for_a_reversal(survival):
    assert survival.scores.filter(model="refuser", metric="uno_c", view="penalised")["high"].item() < 0.4
    assert ("reversed", "refuser") not in raised(survival)


def test_a_release_raises_the_same_alarms(survival):
    released = aggregates(json.loads(json.dumps(dict(survival))), 11)
    assert alarms_of(released, Registry()) == [a for a in survival["alarms"] if a["kind"] != "failures_decide"]


@pytest.mark.parametrize(
    ("separations", "expected"),
    [
        ({"lookup": 50, "honest": 1, "swapped": -1}, {("too_good", "lookup"), ("reversed", "swapped")}),
        ({"lookup": 50, "weak": 0, "guess": 0}, {("too_good", "lookup")}),
        ({"perfect": 50, "nearly": 2.5, "guess": 0}, set()),
        ({"perfect": 50, "guess": 0}, set()),
    ],
)
def test_a_perfect_classifier_is_doubted_only_where_the_others_find_the_task_hard(separations, expected):
    random = np.random.default_rng(1)
    is_b = random.random(COUNT) < 0.4
    scores = {
        name: 1 / (1 + np.exp(gap / 2 - gap * is_b - random.normal(size=COUNT))) for name, gap in separations.items()
    }
    columns = {name: {"score:a": 1 - score, "score:b": score} for name, score in scores.items()}
    assert raised(scored({"label": np.where(is_b, "b", "a")}, columns, ranking="accuracy")) == expected
