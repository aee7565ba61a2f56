"""Days, risk scores, risks and curves, from plugins, commands and files."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sksurv.metrics import concordance_index_ipcw
from sksurv.util import Surv
from support import journal, patients, plugin, score_of, study

import harness
from harness.outcomes.labels import TimeToEvent

ACCEPT = TimeToEvent().answers.accept
RATE = "rate = (1 + case.value('N')) / 40000\n    days = np.arange(1, 4000)"


def cohort(size=120):
    random = np.random.default_rng(3)
    risk = random.normal(size=size)
    days = np.ceil(random.exponential(900 * np.exp(-risk)))
    labels = pl.DataFrame({"subject_id": range(size), "days": days, "event": random.random(size) < 0.7})
    return labels, risk + random.normal(size=size)


def scored(labels, settings=None, **columns):
    settings = {"horizon_days": 1000} if settings is None else settings
    return harness.score(labels, labels.select("subject_id").with_columns(**columns), bootstrap=0, **settings)


def uno(labels, risk):
    outcomes = Surv.from_arrays(labels["event"].to_numpy(), labels["days"].to_numpy())
    return concordance_index_ipcw(outcomes, outcomes, risk, 1000)[0]


def run(answers, **settings):
    files = [plugin(f"def predict(self, case):\n    {RATE}\n    return {text}", name) for name, text in answers.items()]
    out = harness.prepare(**study(plugin=files, model=list(answers), scoring={"bootstrap": 0}) | settings)
    return harness.score(out=harness.predict(out=out))


def test_every_answer_type_in_a_file_gives_the_same_concordance():
    labels, risk = cohort()
    by_day = {f"risk:{day}": 1 - np.exp(-day / 2000 * np.exp(risk / 3)) for day in (200, 1000, 1500)}
    forms = [{"risk_score": risk}, {"risk_score": 1e-12 * risk}, {"risk": by_day["risk:1000"]}, by_day]
    for columns in [*forms, {"risk:1000": by_day["risk:1000"]}, {"days": np.exp(-risk)}]:
        assert score_of(scored(labels, **columns), "model")["value"] == pytest.approx(uno(labels, risk))


def test_an_infinite_median_is_later_than_every_finite_one():
    labels, risk = cohort()
    days = np.where(risk < -1, np.inf, 1e6 * np.exp(-risk))
    results = scored(labels, days=days)
    assert results["execution"][0]["failed"] == 0
    assert score_of(results, "model")["value"] == pytest.approx(uno(labels, np.maximum(risk, -1)))

    answer = "(float('inf') if case.value('N') < 9 else 1 / rate)"
    results = run({"alone": answer, "with_risk": f"{answer}, harness.Risk(0.5)", "capped": f"min({answer}, 1e9)"})
    assert results.predictions["value"].is_infinite().sum() == 18
    again = harness.score("run/answers/labels.csv", "run/predictions.csv", bootstrap=0)
    assert len({score_of(each, model)["value"] for each in (results, again) for model in ("alone", "capped")}) == 1


def test_plugins_give_any_type_and_their_file_scores_the_same():
    answers = {
        "in_days": "1 / rate",
        "score": "harness.RiskScore(np.log(rate))",
        "risk": "harness.Risk(1 - np.exp(-rate * self.task.horizon_days))",
        "curve": "harness.Curve(days, np.exp(-rate * days))",
    }
    results = run(answers)
    assert len({round(score_of(results, model)["value"], 12) for model in answers}) == 1
    rows = results.predictions.filter(subject_id="p9")
    assert rows["risk"].drop_nulls().to_list() == pytest.approx([1 - np.exp(-0.4565)] * 2)
    curve = rows.filter(model="curve").row(0, named=True)
    assert curve["value"] == pytest.approx(np.exp(-np.arange(1826) / 4000).sum())
    assert curve["risk:913"] == pytest.approx(1 - np.exp(-913 / 4000), abs=1e-5)
    assert journal("SELECT max(length(value)) FROM attempts")[0][0] < 180
    again = harness.score("run/answers/labels.csv", "run/predictions.csv", bootstrap=0)
    assert again.scores["value"].to_list() == pytest.approx(results.scores["value"].to_list())


def test_at_another_horizon_a_curve_is_read_again_and_a_risk_only_orders(caplog):
    answers = {"risk": "harness.Risk(rate)", "curve": "harness.Curve(days, np.exp(-rate * days))"}
    results = run(answers, scoring={"bootstrap": 0, "horizon_days": 2100})
    rows = results.predictions.filter(subject_id="p9")
    assert rows["risk"].to_list() == [None, pytest.approx(1 - np.exp(-2100 / 4000), abs=1e-3)]
    assert score_of(results, "risk")["value"] == score_of(results, "curve")["value"]
    assert "risk gives no risk by day 2100" in caplog.text
    beyond = harness.score(out="run", horizon_days=5000)
    assert "risk" not in beyond.predictions.columns
    assert beyond.execution["failed"].to_list() == [0, 0]


def test_repetitions_combine_by_the_median():
    scorer = "answer_types = ('curve',)\ndef score(self, counts): return self.sample.predictions[: len(counts), 4]"
    model = "def predict(self, case): return harness.Curve([9, 99], [1, 1 - self.repetition**2 / 10])"
    files = [plugin(scorer, "middle_risk", "Scorer"), plugin(model)]
    out = harness.predict(out=harness.prepare(**study(plugin=files, model="mine", repetitions=3)))
    assert score_of(harness.score(out=out, bootstrap=0), "mine", "accepted", "middle_risk")["value"] == 0.4


def test_an_answer_that_lacks_the_models_usual_risk_has_failed():
    results = run({"shy": "(1 / rate, harness.Risk(rate)) if case.value('N') > 3 else 1 / rate"})
    assert results.table("failures")["kind", "repetitions"].rows() == [("invalid", 4)]
    assert "lacks part" in results["failures"][0]["first_error"]


def test_a_failure_falls_back_in_each_type():
    labels, risk = cohort()
    known = np.where(np.arange(120) < 10, np.nan, risk)
    expected = uno(labels, np.where(np.isnan(known), np.nanmedian(known), known))
    assert score_of(scored(labels, risk_score=known), "model", "fallback")["value"] == pytest.approx(expected)
    risks = 1 / (1 + np.exp(-known))
    assert "scoring.fallback_risk" in score_of(scored(labels, risk=risks), "model", "fallback")["reason"]
    results = scored(labels, {"horizon_days": 1000, "fallback_risk": 0.5}, risk=risks)
    assert score_of(results, "model", "fallback")["value"] == pytest.approx(uno(labels, np.nan_to_num(known)))


def test_a_batch_is_one_object_and_a_bad_row_fails_alone():
    survival = np.array([[0.9, 0.5], [0.5, 0.9], [1, np.nan], [0.8, 0.1]])
    first, rising, unknown, last = harness.Curve([10, 20], survival)
    assert [ACCEPT(curve, 40)["days"] for curve in (first, last)] == pytest.approx([29, 20])
    for curve in (rising, unknown):
        with pytest.raises(harness.Failure, match="never rise"):
            ACCEPT(curve, 40)
    assert [ACCEPT(risk) for risk in harness.Risk(np.array([0.1, 1]))] == [{"risk": 0.1}, {"risk": 1}]
    assert ACCEPT(harness.Curve([40], [0.75]), 40) == {"risk": 0.25}
    assert ACCEPT(json.loads(json.dumps(ACCEPT(first, 40))), 40) == ACCEPT(first, 40)


@pytest.mark.parametrize(
    "answer",
    [
        *(harness.Risk(value) for value in (1.2, -0.1, np.nan, "0.5", True, [0.1, 0.2])),
        *(harness.RiskScore(value) for value in (np.inf, np.nan, None)),
        *(harness.Curve(*parts) for parts in [([2, 1], [1, 0]), ([1], [1, 0]), ([], []), ("a", "b"), ([1], [2])]),
        harness.Curve([1, 2], [[1, 0], [1, 0]]),
        *[(100, 0.3), (), {}, {"probability": 0.1}, {"curve": [0.1] * 10}, -np.inf],
    ],
)
def test_an_impossible_answer_is_invalid(answer):
    with pytest.raises(harness.Failure) as raised:
        ACCEPT(answer, 40)
    assert raised.value.kind == "invalid"


def test_a_command_gives_any_type():
    Path("system.py").write_text(
        "import json, sys\nfor line in sys.stdin:\n    step = json.loads(line)\n"
        "    answers = dict.fromkeys(step.get('cases', []), json.loads(sys.argv[1]))\n"
        "    print(json.dumps({'answers': answers}), flush=True)\n"
    )
    forms = [{"risk_score": -2}, {"days": "Inf", "risk": 0.25}, {"days": [826, 2000], "survival": [0.5, 0]}]
    models = [
        {"use": "command", "name": f"m{n}", "run": [sys.executable, "system.py", json.dumps(form)]}
        for n, form in enumerate(forms)
    ]
    results = harness.score(out=harness.predict(out=harness.prepare(**study(model=models, data=patients(3)))))
    found = results.predictions["value", "risk_score", "risk"].unique(maintain_order=True).rows()
    assert found == [(None, -2, None), (np.inf, None, 0.25), (1326, None, 0.5)]


def test_a_file_says_its_horizon_or_is_asked_for_it():
    labels, risk = cohort()
    risks = 1 / (1 + np.exp(-risk))
    with pytest.raises(harness.InputError, match=r"by which day\? .*scoring.horizon_days"):
        scored(labels, {}, risk=risks)
    stated = [{"risk": risks, "horizon_days": 700}, {"risk:700": risks}]
    for columns in [*stated, {"risk:70": risks / 2, "risk:700": risks, "risk:70000": 1}]:
        assert scored(labels, {}, **columns)["tasks"][0]["horizon_days"] == 700


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"risk": 35}, "row 1, column risk: .* divide percentages by 100"),
        ({"risk:100": 0.9, "risk:1000": 0.6}, "give 1 minus the survival"),
        ({"risk:5y": 0.2}, "column risk:5y: must name one day"),
    ],
)
def test_a_file_of_something_else_than_risks_is_refused(columns, message):
    with pytest.raises(harness.InputError, match=message):
        scored(cohort()[0], **columns)
