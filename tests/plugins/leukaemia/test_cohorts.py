import re
import shlex
from pathlib import Path

import leukaemia_support as stand_in
import numpy as np
import polars as pl
import pytest
import yaml
from leukaemia_support import ENSEMBL, IDS, SYMBOLS, accuracy, cohort, counts, run, write
from support import ROOT

import harness
from harness.inputs.yaml_files import parse_overrides

PAGE = ROOT / "docs/how-to/leukaemia.md"


def plan(data):
    return harness.plan(task="all_subtype", data=data, split={"development": 0})["cohorts"][0]


@pytest.mark.slow
def test_the_default_run_scores_the_labelled_and_predicts_the_rest():
    results = harness.run(task="all_subtype", scoring={"bootstrap": 0})
    labels = pl.read_csv("runs/all_subtype/answers/labels.csv")["label"]
    expected = {"BCR::ABL1": 37, "T-ALL": 33, "KMT2A-r": 10, "TCF3::PBX1": 5, None: 43}
    assert dict(labels.value_counts().iter_rows()) == expected
    for model in ("logistic", "forest"):
        assert accuracy(results, model) > 0.8
        assert results.predictions.filter(model=model, status="accepted")["subject_id"].n_unique() == 128


def test_both_orientations_give_the_same_evidence():
    data = cohort(counts(), SYMBOLS)
    pl.DataFrame(counts(), SYMBOLS, orient="row").insert_column(0, pl.Series("", IDS)).write_csv("turned.csv")
    first = run(data, "forest", split={"folds": 2}).predictions
    assert first.equals(run(data | {"use": "turned.csv"}, "forest", split={"folds": 2}, out="turned").predictions)


def test_labels_are_matched_by_id_and_the_rest_is_noted():
    data = cohort(counts(), SYMBOLS)
    write("labels.csv", 'Cohort\nsite;Sample ID;Subtype\nx;s2;"Ph, HeH"\ny;s1;DUX4\nx;s0;NA\ny;z;no such subtype\n')
    assert plan(data)["notes"][:2] == [
        "9 of the 12 samples are not in the labels file, and count as unknown.",
        "1 of the 4 rows of the labels file match no sample.",
    ]
    harness.prepare(task="all_subtype", data=data, split={"development": 0}, out="run")
    labels = pl.read_csv("run/answers/labels.csv").drop_nulls()
    assert dict(labels["subject_id", "label"].iter_rows()) == {"s1": "DUX4-r", "s2": "BCR::ABL1,high hyperdiploid"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,subtype\ns0,Ph\nS-1,Ph\n", "has 'S-1' and the data have 's1'"),
        ("id,subtype\np0,Ph\n", "names none of the samples"),
        ("id,subtype\ns0,Ph\ns0,DUX4\n", "row 3, column id: 's0' repeats"),
        ("id,subtype\ns0,Ph+\n", r"row 2, column subtype: 'Ph\+' is not a known subtype"),
        ("id,kind\ns0,Ph\n", "columns subtype"),
        ("subtype\nPh\n", "expected a column of sample ids"),
    ],
)
def test_bad_labels_are_refused(text, message):
    data = cohort(counts(), SYMBOLS)
    write("labels.csv", text)
    with pytest.raises(harness.InputError, match=message):
        plan(data)


def test_without_labels_every_sample_is_predicted_and_none_scored():
    results = run(cohort(np.log2(counts()), ENSEMBL)["use"], stand_in.allium(), split={})
    assert sorted(results.predictions["subject_id", "call"].rows()) == sorted(zip(IDS, stand_in.TRUTH, strict=True))
    assert results.scores.filter(metric="accuracy")["value"].count() == 0


@pytest.mark.slow
def test_the_documented_commands_run():
    page = PAGE.read_text()
    write("scores.csv", re.search(r"```csv\n(.*?)```", page, re.DOTALL)[1])
    cohort(counts(), SYMBOLS)
    Path("matrix.csv").rename("counts.csv")
    write("probabilities.csv", ",Ph,DUX4,Pred\n" + "".join(f"{id},0.9,0.1,Ph\n" for id in IDS))
    commands = [line for line in re.findall(r"^harness (run .*data=.*)", page, re.MULTILINE) if "allcop" not in line]
    assert len(commands) == 4
    for number, command in enumerate(commands):
        study = parse_overrides([*shlex.split(command, comments=True)[1:], "scoring.bootstrap=0", f"out={number}"])
        assert harness.run(**study).execution["failed"].sum() == 0


def test_the_documented_study_runs(monkeypatch):
    study = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])
    cohort(counts(), SYMBOLS)
    Path("matrix.csv").rename("counts.csv")
    study["model"][0]["python"] = stand_in.allsorts(monkeypatch)["python"]
    header = "sample\tPrediction\tConfidence\tML_DUX4\tML_Ph-pos\tNN_Ph-pos\tNN_DUX4\n"
    write("predictions.tsv", header + "".join(f"{id}\tDUX4\tcandidate\t1\t0\t0.2\t0.8\n" for id in IDS))
    results = run(study["data"], study["model"])
    assert (accuracy(results, "allsorts"), accuracy(results, "allcatchr")) == (1, 1 / 3)
    assert set(results.predictions.filter(model="allcatchr")["score:DUX4-r"]) == {0.9}


def test_a_matrix_with_a_column_of_subtypes_is_not_taken_for_a_labels_file():
    table = pl.DataFrame(counts(), SYMBOLS, orient="row").insert_column(0, pl.Series("id", IDS))
    table.with_columns(subtype=pl.Series(stand_in.TRUTH)).write_csv("both.csv")
    with pytest.raises(harness.InputError, match="holds both expression and subtypes"):
        plan("both.csv")
