import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import stand_in
from classes import TASK, class_study, sample, samples
from sksurv.nonparametric import kaplan_meier_estimator
from support import patients, plugin, row, table, treated

import harness
from harness.outcomes.labels import label_type_of


def scored(**settings):
    return harness.score(out=harness.predict(out=harness.prepare(**class_study(**settings))))


def hits(results, model, **more):
    where = {"model": model, "metric": "hits", "view": "penalised", "group": "all", "share": 1} | more
    return results.scores.filter(**where).row(named=True)


@pytest.mark.slow
def test_a_class_task_runs_and_its_files_score_the_same():
    results = harness.run(**class_study())
    joined = pl.read_csv("run/predictions.csv").join(pl.read_csv("run/answers/labels.csv"), on="subject_id")
    assert joined.columns[6:10] == ["value", "call", "score:A", "score:B"]
    nearest = joined.filter(model="nearest")
    assert hits(results, "nearest")["value"] == pytest.approx((nearest["call"] == nearest["label"]).mean())
    assert "TYPE" not in pl.read_parquet("run/evidence/typed/all.events.parquet")["code"]

    plugin(
        "kinds, ranks_by_default, views = ('class',), True, ('penalised',)\nscore = lambda s, c: c[:, 0]", "r", "Scorer"
    )
    again = harness.score("run/answers/labels.csv", "run/predictions.csv", plugin=["hits.py", "r.py"], bootstrap=50)
    assert hits(again, "nearest") == hits(results, "nearest")


@pytest.mark.parametrize(
    "answer", [[0.5], [0.5, 1.5], [np.nan, 0], {"C": 1}, "C", harness.Scores([0, 1], ["C"]), 0.5, [True, False]]
)
def test_an_invalid_answer_fails(answer):
    with pytest.raises(harness.Failure):
        label_type_of("class", "AB").answers.accept(answer)


@pytest.mark.parametrize("call", [5, [["A"]], {"A": 1, "C": 1}])
def test_a_call_that_is_no_list_of_classes_fails(call):
    with pytest.raises(harness.Failure, match="names a class"):
        label_type_of("class", "AB").answers.accept({"scores": [0, 1], "call": call})


@pytest.mark.parametrize("outcome", ["{kind: class, label: TYPE}", "{kind: ordinal, label: TYPE, classes: [A, B]}"])
def test_a_language_model_answers_with_classes(server, provider, monkeypatch, outcome):
    monkeypatch.setitem(stand_in.TEXTS, "classes", '{"probabilities": {"A": 0.25, "B": 0.75}}')
    server.fault = lambda call: "classes"
    results = scored(outcome=outcome, model=server.model(provider), budget=10, limit=3)
    assert results.predictions["status", "call", "score:A"].rows() == [("accepted", "B", 0.25)] * 3
    assert not any("TYPE" in call.text for call in server.calls)


def test_scores_that_are_all_zero_call_no_class():
    kind = label_type_of("class", "AB").answers
    values = kind.decode(pl.Series([json.dumps(kind.accept(answer)) for answer in ({}, [0, 1e-9])]))
    assert pl.DataFrame(kind.to_columns(values))["value", "call"].rows() == [(None, None), ("B", "B")]


def test_repetitions_average_scores_and_vote_on_calls():
    label_type = label_type_of("class", "ABC")
    kind = label_type.answers
    answers = [
        [[0.9, 0.1, 0], [0, 0.5, 0.1], None],
        [harness.Scores({"A": 1}, call) for call in (["B", "C"], ["B"], [])],
        [None, None, None],
    ]
    texts = pl.Series("value", [a and json.dumps(kind.accept(a)) for case in answers for a in case])
    rows = pl.DataFrame([kind.decode(texts)]).with_columns(case=np.repeat([0, 1, 2], 3))
    cases = rows.group_by("case", maintain_order=True).agg(kind.combine(rows["value"]))
    answers = kind.arrays(cases["value"])
    arrays = label_type.arrays(cases.with_columns(label=pl.Series(["A", "B,C", None])))
    np.testing.assert_allclose(answers["class_scores"], [[0.45, 0.3, 0.05], [1, 0, 0], [np.nan] * 3])
    assert answers["class_calls"].tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]
    assert arrays["truth"].tolist() == [[1, 0, 0], [0, 1, 1], [0, 0, 0]]


def test_a_failure_is_a_miss_or_the_commonest_class():
    study = class_study(model="odd", retries=0)
    body = "kinds = ('class',)\ndef predict(self, case):\n    return 'A' if case.value('X') < 0 else 'neither'"
    results = harness.run(**study | {"plugin": [*study["plugin"], plugin(body, "odd")]})
    joined = results.predictions.join(pl.read_csv("run/answers/labels.csv"), on="subject_id")
    assert 0 < joined["call"].null_count() < joined.height
    assert hits(results, "odd")["value"] == pytest.approx(joined["call"].eq_missing(joined["label"]).mean())
    assert hits(results, "odd", view="fallback")["value"] == pytest.approx((joined["label"] == "A").mean())


def test_calibration_holds_back_half_from_a_fit_and_tests_odd_samples_apart():
    odd = [*(sample(f"m{n}", 1, "a", "B") for n in range(9)), *(sample(f"u{n}", 1) for n in range(7))]
    results = scored(data=samples(60, *odd), scoring={"alpha": 0.1, "bootstrap": 0, "metrics": "hits"})
    cohort, (nearest, cut) = results["cohorts"][0], results["seen"]
    assert cohort["groups"] == {"multi-label": 9, "unknown": 7}
    assert hits(results, "cut")["eligible"] == 60 - cohort["development"] == cut["tested"] - 16
    assert hits(results, "cut", group="multi-label")["eligible"] == 9
    assert len(cut["calibrating"]) == cohort["development"] == nearest["fits"][0]["seen"] + len(nearest["calibrating"])
    assert len(nearest["calibrating"]) == cohort["calibration"] == (cohort["development"] + 1) // 2
    assert pl.read_parquet("run/evidence/typed/splits.parquet").filter(role="calibration")["label"].count() == 0
    assert results.scores.filter(group="unknown", metric="hits").is_empty()


def test_calibration_can_be_turned_off():
    results = scored(split={"calibration": 0}, scoring={"alpha": 0.1, "bootstrap": 0, "metrics": "hits"})
    assert results["seen"][0]["fits"][0]["seen"] == results["cohorts"][0]["development"]
    assert set(results.scores["metric"]) == {"hits"}


@pytest.mark.slow
def test_folds_are_stratified_and_a_permutation_scores_chance():
    results = scored(split={"folds": 5, "repeats": 2}, permutations=19)
    rows = results.predictions.filter(model="nearest", permutation=0)
    rows = rows.join(pl.read_csv("run/answers/labels.csv"), on="subject_id")
    assert set(rows.group_by("repeat", "fold", "label").len()["label", "len"].rows()) == {("A", 8), ("B", 4)}
    null = results.table("permutations").filter(model="nearest", metric="hits").row(named=True)
    assert (null["p_value"], null["permutations"]) == (0.05, 19)
    assert null["null_mean"] == pytest.approx(0.5, abs=0.08)
    assert null["value"] == hits(results, "nearest")["value"]


def test_no_test_label_reaches_a_permuted_fit_under_holdout():
    harness.prepare(**class_study(permutations=5))
    splits = pl.read_parquet("run/evidence/typed/splits.parquet").filter(role="development")
    labels = splits.group_by("permutation").agg(kept=pl.col("label").sort(), given="label")
    assert (labels["kept"].n_unique(), labels["given"].n_unique()) == (1, 6)


def test_a_learning_curve_takes_nested_stratified_shares():
    results = scored(data=samples(300), split={"shares": [0.1, 0.5], "repeats": 3})
    splits = pl.read_parquet("run/evidence/typed/splits.parquet").filter(role="development")
    whole = dict(splits.filter(share=1)["label"].value_counts().rows())
    for (share, repeat), part in splits.filter(pl.col("share") < 1).group_by("share", "repeat"):
        assert dict(part["label"].value_counts().rows()) == {name: round(share * n) for name, n in whole.items()}
        assert set(part["case_id"]) <= set(splits.filter(share=0.5, repeat=repeat)["case_id"])
    assert len({round(hits(results, "cut", share=share)["value"], 12) for share in (0.1, 0.5, 1)}) == 1
    pairs = results.comparisons.filter(metric="hits", view="penalised")
    assert sorted(pairs["share", "family"].rows()) == [(0.1, 2), (0.5, 2), (1, 1)]


def test_subgroups_are_scored_apart():
    results = scored(subgroups=["site", {"by": "X", "cuts": 1}])
    groups = results.scores.filter(model="cut", metric="hits", view="penalised")
    assert groups["group"].to_list() == ["all", "site: South", "site: north", "X: under 1", "X: 1 and over"]
    whole, *sites = groups[:3].select(pl.col("value") * pl.col("eligible"))["value"]
    assert whole == pytest.approx(sum(sites))
    with pytest.raises(harness.InputError, match="did you mean"):
        scored(subgroups="sight")


def test_bad_labels_are_refused():
    with pytest.raises(harness.InputError, match="patient 'z' has a label that is none of A, B: 'C'"):
        scored(outcome="{kind: class, label: TYPE, classes: [A, B]}", data=samples(9, sample("z", 1, "C")))
    copied = pl.concat([samples(), samples().filter(code="TYPE").with_columns(code=pl.lit("KIND"))])
    with pytest.raises(harness.InputError, match="KIND: its value separates A from the rest"):
        scored(data=copied)


def test_weighted_quartiles_have_the_kaplan_meier_shares():
    data = pl.concat([patients(400), table([row(f"p{n}", 0, "X", n) for n in range(400)])])
    settings = class_study(data=data, split={"development": 0.5}, audit={"allow": "*"})
    Path("typed.yaml").write_text((TASK % "{kind: ordinal, quantiles: 4}").replace("landmark", "#"))
    cohort = harness.run(**settings)["cohorts"][0]
    ours = pl.read_parquet("run/evidence/typed/splits.parquet").filter(role="development")
    harness.prepare(task="os_breast", data=data, split={"development": 0.5}, audit={"allow": "*"}, out="times")
    times = pl.read_parquet("times/evidence/os_breast/splits.parquet").filter(role="development")
    days, survival = kaplan_meier_estimator(times["event"], times["days"])
    places = [np.argmax(survival <= level) for level in (0.75, 0.5, 0.25)]
    assert cohort["cuts_days"] == days[places].tolist()
    shares = ours.group_by("label").agg(pl.col("weight").sum() / times.height).sort("label")["weight"]
    np.testing.assert_allclose(shares, -np.diff([1, *survival[places], 0]))
    assert cohort["excluded"]["censored before the last class"] == 400 - cohort["eligible"] > 50

    recent = table([line for n in range(5) for line in (*treated(f"r{n}"), row(f"r{n}", 9, "LAST_CONTACT"))])
    sites = pl.concat([data.with_columns(site=pl.lit("old")), recent.with_columns(site=pl.lit("new"))])
    with pytest.raises(harness.InputError, match="follow-up ends on day 9, before the last cut point"):
        harness.plan(**settings | {"data": sites, "split": {"by": "site", "development": "old"}})
    with pytest.raises(harness.InputError, match="is not reached"):
        harness.plan(**settings | {"data": data.with_columns(pl.col("code").replace("MEDS_DEATH", "LAST_CONTACT"))})


ATTACHED = """
kinds = ("class",)

class Options(harness.Options):
    file: Path

@classmethod
def attachment(cls, options):
    import polars as pl
    return pl.read_csv(options.file)

@classmethod
def measured(cls, options):
    return False

def predict(self, case):
    assert self.attached.columns == ["case_id", "said"]
    return self.attached.filter(case_id=case.id)["said"].item()
"""


def test_an_attachment_is_rekeyed_and_its_time_unknown():
    study = class_study(model={"use": "read", "file": "said.csv"})
    study["plugin"].append(plugin(ATTACHED, "read"))
    for said, expected in ((lambda n: "AB"[n % 3 == 0], 1), (lambda n: "BA"[n % 3 == 0], 0)):
        pl.DataFrame([(f"s{n}", said(n)) for n in range(70)], ["subject_id", "said"], orient="row").write_csv(
            "said.csv"
        )
        results = harness.run(**study)
        assert hits(results, "read")["value"] == expected
    assert results.execution["cost_usd", "median_seconds"].row(0) == (None, None)
