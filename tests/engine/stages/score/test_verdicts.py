"""Situations in which a verdict could be confidently wrong."""

import numpy as np
import polars as pl
import pytest

import harness
from harness.stages.report.findings import findings
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.verdict_text import verdict_text
from harness.stages.score.decisions import with_decisions

PATIENTS = 600
_random = np.random.default_rng(3)
RISK = _random.normal(size=PATIENTS)
DEATH = _random.exponential(1500 * np.exp(-RISK))
LABELS = pl.DataFrame({"subject_id": range(PATIENTS), "days": DEATH.clip(max=2500), "event": 1 * (DEATH < 2500)})


def model(noise, failing=0.0, seed=0, cost=0.0):
    """The risk by day 1,000 as a model sees it through this much noise. It fails on some patients, at random."""
    random = np.random.default_rng(seed)
    seen = (RISK + random.normal(0, noise, PATIENTS)) / (1 + noise**2)
    risk = np.where(random.random(PATIENTS) < failing, np.nan, 1 - np.exp(-np.exp(seen) / 1.5))
    return LABELS.select("subject_id", risk=pl.Series(risk, nan_to_null=True), cost_usd=pl.lit(float(cost)))


def scored(models, ranking="uno_c", **settings):
    rows = pl.concat(frame.with_columns(model=pl.lit(name)) for name, frame in models.items())
    return harness.score(LABELS, rows, horizon_days=1000, bootstrap=100, ranking=ranking, metrics=ranking, **settings)


def board_of(results):
    return ShownLeaderboard.all_of(results)[0]


def alarms(results):
    return [(alarm["kind"], alarm["model"]) for alarm in results["alarms"]]


@pytest.fixture(scope="module")
def clear_lead():
    results = scored({"good": model(0.1), "poor": model(1.5)})
    assert str(verdict_text(board_of(results))).startswith("Choose good. Sure")
    return results


@pytest.mark.parametrize("ranking", ["uno_c", "brier", "time_auc"])
@pytest.mark.parametrize("baseline", [None, "guess"])
def test_failures_that_turn_the_order_round_give_no_choice(ranking, baseline):
    models = {"better": model(0.1, failing=0.1), "worse": model(0.4, seed=1), "guess": model(30, seed=2)}
    results = scored(models, ranking, baseline=baseline)
    (verdict,) = results["verdicts"]
    assert (verdict["first"], verdict["choice"], verdict["no_choice"]) == (["worse"], None, "failures_decide")
    assert verdict["tied"] == ["worse", "better"]
    assert alarms(results) == [("failures_decide", "better")]
    assert str(verdict_text(board_of(results))).startswith("No choice: failures decide the order")
    assert with_decisions(results)["alarms"] == results["alarms"]


def test_a_lead_in_the_penalised_view_alone_is_not_claimed():
    results = scored({"whole": model(0.3), "failing": model(0.35, failing=0.1)})
    assert results.comparisons.filter(view="penalised", metric="uno_c")["clear"].item()
    assert (results["verdicts"][0]["choice"], results["verdicts"][0]["beaten"]) == (None, [])
    assert alarms(results) == [("failures_decide", "failing")]


def test_failures_do_not_shield_a_model_that_is_worse_in_both_views():
    results = scored({"good": model(0.1), "poor": model(2, failing=0.05)})
    assert (results["verdicts"][0]["choice"], results["verdicts"][0]["certainty"]) == ("good", "sure")
    assert not alarms(results)


@pytest.mark.parametrize(
    ("costs", "choice", "costs_matter"),
    [
        ((2e-9, 4e-9), None, False),
        ((4e-9, 2e-9), None, False),
        ((9e-4, 0), None, False),
        ((0.05, 0.04), None, True),
        ((0.05, 0.001), "second", True),
        ((0.001, 0.05), "first", True),
    ],
)
def test_a_small_lead_gives_no_choice_unless_a_cost_that_matters_settles_it(costs, choice, costs_matter):
    results = scored({"first": model(0.5, cost=costs[0]), "second": model(0.5, seed=1, cost=costs[1])})
    (verdict,) = results["verdicts"]
    assert (verdict["choice"], verdict["tied"], verdict["certainty"]) == (choice, ["first", "second"], "not sure")
    assert verdict["costs_matter"] == costs_matter
    text = str(verdict_text(board_of(results)))
    assert text.startswith(f"Choose {choice}, which costs less" if choice else "first and second cannot be told apart")
    if not costs_matter:
        assert [rank["on_cost_frontier"] for rank in results["ranks"]] == [True, False]
        assert all(each["cost_probability"] == each["best_probability"] for each in results["frontier"])


def test_nothing_is_claimed_against_a_reversed_model():
    backwards = model(0.1).with_columns(risk=1 - pl.col("risk"))
    results = scored({"backwards": backwards, "fair": model(0.8), "guess": model(30, seed=2)})
    (verdict,) = results["verdicts"]
    assert (verdict["choice"], verdict["no_choice"], verdict["flagged"]) == (None, "reversed", ["backwards"])
    assert (verdict["tied"], verdict["beaten"]) == (["fair", "backwards"], ["guess"])
    assert not any(pair["clear"] for pair in results["comparisons"] if "backwards" in pair.values())
    assert "backwards" not in " ".join(findings(board_of(results)))


def test_a_lookup_of_the_outcomes_is_not_chosen():
    lookup = model(0).with_columns(risk=np.exp(-DEATH / 1000))
    results = scored({"lookup": lookup, "fair": model(0.8)})
    assert str(verdict_text(board_of(results))) == "No choice: the score of lookup is too good to be believed."
    assert (results["verdicts"][0]["choice"], results["verdicts"][0]["certainty"]) == (None, None)


@pytest.mark.parametrize(("patients", "folds"), [(25, 1), (70, 5)])
def test_a_wide_interval_does_not_let_a_lookup_pass(patients, folds):
    labels = LABELS.head(patients)
    lookup = labels.select("subject_id", days=pl.Series(DEATH[:patients]), fold=pl.col("subject_id") % folds)
    results = harness.score(labels, lookup, bootstrap=50, metrics="uno_c")
    assert results["scores"][0]["low"] < 0.9
    assert results["verdicts"][0]["no_choice"] == "too_good"


@pytest.mark.parametrize(
    ("kind", "named", "choice", "certainty"),
    [
        ("memorised", "good", None, None),
        ("suspect_field", None, "good", "not sure"),
        ("dependent_censoring", None, "good", "not sure"),
        ("ties", "poor", "good", "sure"),
    ],
)
def test_what_other_alarms_do_to_a_clear_lead(clear_lead, kind, named, choice, certainty):
    alarm = {"task": "outcome", "evidence": "all", "kind": kind, "model": named, "alarm": ""}
    decided = with_decisions({**clear_lead, "alarms": [alarm]})
    assert (decided["verdicts"][0]["choice"], decided["verdicts"][0]["certainty"]) == (choice, certainty)
    assert verdict_text(board_of(decided)).sureness.lower() == (certainty or "")


@pytest.mark.parametrize(
    ("interrupted", "limit_usd", "choice"),
    [("first", 100, "second"), ("second", 1, "second"), ("second", 30, None), ("second", 0, None)],
)
def test_calls_of_unknown_cost_count_at_their_most_for_the_cheaper_model(interrupted, limit_usd, choice):
    """As after Ctrl-C, when some were in flight. $30 over 600 patients would close the gap."""
    results = dict(scored({"first": model(0.5, cost=0.05), "second": model(0.5, seed=1, cost=0.001)}))
    unknown = {"unknown_cost_calls": 8, "unknown_cost_limit_usd": limit_usd}
    results["execution"] = [line | unknown if line["model"] == interrupted else line for line in results["execution"]]
    assert with_decisions(results)["verdicts"][0]["choice"] == choice
