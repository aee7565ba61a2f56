"""The head, the cache and the file reader. None of this needs torch."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from classes import class_study, sample, samples
from support import ROOT, cli, lines, patients, plugin, score_of, study

import harness
from harness_plugins.baselines import Probe
from harness_plugins.baselines.predictors import Random, TextProbe
from harness_plugins.baselines.vectors import Standardised
from harness_plugins.foundation.precomputed import read_embeddings

SLOW = """
def embed(self, cases):
    time.sleep(0.005 * len(cases))
    with open("embedded", "a") as log:
        log.writelines(case.digest + "\\n" for case in cases)
    return [[case.value("N") or case.value("X") or 0, len(case.text())] for case in cases]
"""
HALF = {"split": {"development": 0.5}, "audit": {"allow": "N"}}


def probe(body=SLOW):
    path = plugin(body)
    path.write_text(
        "from harness_plugins.baselines import Probe\n" + path.read_text().replace("harness.Predictor", "Probe")
    )
    return path


@pytest.mark.slow
def test_tasks_share_embeddings_but_each_pays_for_them():
    results = harness.run(
        **study(task=["os_breast", "ttnt_breast"], plugin=probe(), model="mine", repetitions=3, **HALF)
    )
    assert len(lines("embedded")) == 40
    for spent in results["execution"]:
        assert spent["attempts"] == spent["predictions"]
        assert spent["median_seconds"] >= 0.005
        assert spent["fit_seconds"] >= 0.005 * (40 - spent["predictions"])


@pytest.mark.slow
def test_folds_share_embeddings_and_an_edit_renews_them():
    settings = study(plugin=probe(), model="mine", **HALF | {"split": {"folds": 3}})
    assert score_of(harness.run(**settings), "mine")["value"] > 0.55
    assert len(lines("embedded")) == 40
    probe(SLOW.replace("len(case.text())", "1"))
    harness.run(**settings)
    assert len(lines("embedded")) == 80


@pytest.mark.parametrize(
    "answer", ["[1.0] * len(cases)", "[[1.0]]", "[[np.inf]] * len(cases)", "[[np.nan]] * len(cases)"]
)
def test_what_is_no_embedding_fails(answer):
    results = harness.run(**study(plugin=probe(f"def embed(self, cases): return {answer}"), model="mine", **HALF))
    assert set(results.predictions["status"]) == {"fit_error"}


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["{kind: class, label: TYPE}", "{kind: ordinal, label: TYPE, classes: [A, B]}"])
def test_the_head_follows_the_outcome_kind(outcome):
    settings = class_study(outcome, data=samples(150), model=["mine", "text_probe", "random"])
    results = harness.run(**settings | {"plugin": [*settings["plugin"], probe()]})
    assert results.execution["failed"].sum() == 0
    hits = {model: score_of(results, model, metric="hits")["value"] for model in settings["model"]}
    assert hits["mine"] > 0.75 > 0.65 > hits["random"]


def test_a_development_subject_may_have_several_labels():
    both = [sample(f"both{n}", 1, "A", "B") for n in range(9)]
    settings = class_study(data=samples(90, *both), model="mine", split={"development": 0.6})
    scores = harness.run(**settings | {"plugin": [*settings["plugin"], probe()]}).predictions
    totals = scores.group_by(both=pl.col("subject_id").str.starts_with("both")).agg(
        total=(pl.col("score:A") + pl.col("score:B")).mean()
    )
    assert totals.filter("both")["total"].item() > 1.2 > totals.filter(~pl.col("both"))["total"].item()


def test_a_block_of_noise_is_weighed_down():
    class Noisy(Probe):
        def embed(self, cases):
            return vectors[[int(case.id) for case in cases]]

        def blocks(self):
            return {"noise": slice(2, None)}

    vectors = np.random.default_rng(0).normal(size=(100, 300))
    cases = harness.Cases.over(pl.DataFrame(), [(str(n), str(n), 0) for n in range(100)], {})
    model = Noisy.create(task=harness.Brief(kind="class", classes=("no", "yes")))
    model.fit(cases[:60], pl.DataFrame({"label": np.where(vectors[:60, 0] > 0, "yes", "no")}))
    assert model.learnt()["block_weights"] == {"noise": 0}
    assert np.mean(model.predict_many(cases[60:]).argmax(axis=1) == (vectors[60:, 0] > 0)) > 0.9


def test_ordinal_weights_reach_the_head():
    cases = harness.Cases(harness.Case(str(n), [{"code": "SAME"}]) for n in range(12))
    model = TextProbe.create(task=harness.Brief(kind="ordinal", classes=("low", "mid", "high")))
    model.fit(cases, pl.DataFrame({"label": ["low", "mid", "high"] * 4, "weight": [1.0, 2.0, 5.0] * 4}))
    assert model.predict_many(cases)[0] == pytest.approx([1 / 8, 2 / 8, 5 / 8], abs=1e-5)


def test_random_calls_each_class_as_often():
    cases = harness.Cases.over(pl.DataFrame(), [("", str(n), 0) for n in range(900)], {})
    scores = Random.create(task=harness.Brief(kind="class", classes=("a", "b", "c"))).predict_many(cases)
    assert scores.sum(axis=1) == pytest.approx(1)
    assert np.bincount(scores.argmax(axis=1)) == pytest.approx([300] * 3, abs=45)


def test_scaling_is_learnt_from_development_alone():
    scaler = Standardised(np.float32)
    scaler.fit_transform([[1, 0.1, np.nan], [3, 0.1, np.nan], [np.nan, 0.1, np.nan]])
    assert scaler.transform([[4, 7, 7], [np.nan, 0, 0], [1e9, 0, 0]]).tolist() == [[2, 0, 0], [0, 0, 0], [8, 0, 0]]


@pytest.mark.slow
def test_the_documented_plugin_runs():
    Path("mine.py").write_text(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/how-to/probes.md").read_text(), re.DOTALL)[1]
    )
    assert score_of(harness.run(task="os_breast", plugin="mine.py", model="hashed_words"), "hashed_words")["low"] > 0.5


def vendor(count=90):
    noise = np.random.default_rng(0).normal(size=count)
    return pl.DataFrame({"subject_id": [f"p{n}" for n in range(count)], "e0": np.arange(count) / 8, "e1": noise})


@pytest.mark.slow
def test_a_vendors_file_is_scored_without_a_cost_and_its_gaps_fail():
    patients(90).write_parquet("events.parquet")
    vendor()[10:].reverse().write_csv("vendor.csv")
    cli(
        "prepare",
        "task=os_breast",
        "data=events.parquet",
        "audit.allow=N",
        "out=run",
        "model={use: embeddings, file: vendor.csv}",
    )
    Path("vendor.csv").unlink()
    results = harness.score(out=harness.predict(out="run"))
    for subject, status in results.predictions["subject_id", "status"].rows():
        assert status == ("no_embedding" if int(subject[1:]) < 10 else "accepted")
    assert score_of(results, "embeddings", view="accepted")["low"] > 0.55
    assert results["execution"][0]["failed"] > 0
    assert results["execution"][0]["cost_usd"] is None


def test_every_layout_gives_the_same_vectors():
    table = vendor(5)
    table.with_row_index("").rename({"subject_id": "Subject ID"}).write_csv("a.csv", separator=";", decimal_comma=True)
    table.select("subject_id", embedding=pl.concat_list("e0", "e1")).write_parquet("b.parquet")
    table.select("subject_id", embedding=pl.concat_arr("e0", "e1")).write_parquet("c.parquet")
    table.write_excel("d.xlsx")
    table.select("subject_id", embedding=pl.format("[{}, {}]", "e0", "e1")).write_csv("e.csv")
    table.select("subject_id", e=pl.format("[np.float32({}), np.float32({})]", "e0", "e1")).write_csv("f.csv")
    table.with_row_index("X").with_row_index("...1").with_row_index("Unnamed: 0.1").write_csv("g.csv")
    table.rename({"e0": "X"}).write_csv("h.csv")
    for name in ("a.csv", "b.parquet", "c.parquet", "d.xlsx", "e.csv", "f.csv", "g.csv", "h.csv"):
        read = read_embeddings(Path(name))
        assert read["subject_id"].equals(table["subject_id"])
        assert read.drop("subject_id").to_numpy() == pytest.approx(table.drop("subject_id").to_numpy())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subject_id,e0\np1,1\np1,2", "row 3, column subject_id: the cell repeats"),
        ("subject_id,e0\np1,1\np2,", "row 3, column e0: the cell is empty"),
        ("subject_id,e0\np1,1\np2,high", "row 3, column e0: the cell is not a finite"),
        ('subject_id,e\np1,"[1, 2]"\np2,[1]', "row 3, column e: the cell is empty, or not as long"),
        ('subject_id,e\np1,"[1 ... 2]"', "row 2, column e: the cell was shortened"),
        ("subject_id,e0,target\np1,1,0", "'target' is named like an outcome"),
        ("subject_id,e0,OS_MONTHS\np1,1,2", "'OS_MONTHS' is named like an outcome"),
        ("subject_id\np1", "columns of numbers beside subject_id"),
        ("subject_id,e0\nstranger,1", "names none of the patients"),
    ],
)
def test_a_bad_file_is_refused(text, message):
    Path("vendor.csv").write_text(text)
    with pytest.raises(harness.InputError, match=message):
        harness.run(**study(model={"use": "embeddings", "file": "vendor.csv"}, **HALF))
