import gzip
import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from support import cli, score_of

import harness

LABELS = "subject_id,days,event\na,10,1\nb,20,1\nc,30,1\nd,40,0\n"
CLASSES = "subject_id,label\na,yes\nb,no\nc,no\n"


def score(predictions, labels=LABELS, **settings):
    Path("labels.csv").write_text(labels)
    Path("predictions.csv").write_text(predictions)
    return harness.score("labels.csv", "predictions.csv", horizon_days=99, **settings)


@pytest.mark.parametrize(
    ("row", "kind"), [("", "missing"), ("b,\n", "missing"), ("b,-4\n", "invalid"), ("b,soon\n", "invalid")]
)
def test_a_subject_without_a_valid_prediction_is_a_failure(row, kind):
    results = score(f"subject_id,days\na,1\n{row}c,3\nd,4\n", fallback_days=3)
    views = [score_of(results, "model", view) for view in ("accepted", "penalised", "fallback")]
    assert [(view["value"], view["evaluated"], view["pairs"]) for view in views] == [
        (1, 3, 3),
        (0.5, 4, 6),
        (5.5 / 6, 4, 6),
    ]
    assert results["failures"][0]["kind"] == kind


@pytest.mark.parametrize(
    ("predictions", "labels", "message"),
    [
        ("subject_id,days\na,1\nz,2\n", LABELS, "predictions.csv, row 3, column subject_id: 'z' is unknown"),
        ("subject_id,days\na,1\n\na,2\n", LABELS, "row 4, column subject_id: 'a' is a duplicate"),
        ("subject_id,days\na,1\n", LABELS + "a,5,0\n", "labels.csv, row 6, column subject_id: 'a' is a duplicate"),
        ("subject_id,days\na,1\n", LABELS + "e,5,2\n", r"row 6, column event: '2' must be 1 \(event\) or 0"),
        ("subject_id,days\na,1\n", LABELS + "e,-5,1\n", "is negative"),
        ("subject_id,days,event,value\na,1,1,5\n", LABELS, "days may be the outcome"),
        ("subject_id,guess\na,1\n", LABELS, "no column named days"),
        ("subject_id,call\na,yes\n", CLASSES, "predictions.csv: no column named days.*score:CLASS for each"),
        ("subject_id,score:yes\na,1\n", CLASSES, "only one score: column"),
    ],
)
def test_bad_files_name_the_place_and_cause(predictions, labels, message):
    with pytest.raises(harness.InputError, match=message):
        score(predictions, labels)


def test_repetitions_combine_by_their_median_and_frames_are_read():
    guesses = {
        "subject_id": list("aaabcd"),
        "repetition": [1, 2, 3, 1, 1, 1],
        "days": [1, 2, 900, 3, 4, 5],
        "model": "m",
    }
    labels = pl.read_csv(LABELS.encode())
    assert score_of(harness.score(labels, pd.DataFrame(guesses)), "m")["value"] == 1
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_a_runs_own_files_give_its_scores_again(breast):
    files = f"labels={breast.out}/answers/labels.csv", f"predictions={breast.out}/predictions.csv"
    cli("score", *files, "out=again")
    assert json.loads(Path("again/results.json").read_text())["scores"] == breast["scores"]
    assert "leaderboard" in Path("again/report.html").read_text()


def test_never_overwrites_the_users_predictions():
    with pytest.raises(harness.InputError, match="would be overwritten"):
        score("subject_id,days\na,1\n", out=".")
    assert Path("predictions.csv").read_text() == "subject_id,days\na,1\n"


def test_text_stays_text_in_a_spreadsheet():
    score("subject_id,days,model\n=1+1,1,@cmd\n-5,2,@cmd\n", "subject_id,days,event\n=1+1,1,1\n-5,2,1\n", out="out")
    written = pl.read_csv("out/predictions.csv")
    assert (set(written["subject_id"]), set(written["model"])) == ({"'=1+1", "-5"}, {"'@cmd"})


@pytest.mark.slow
def test_a_named_condition_is_scored_on_its_own_subjects():
    run = harness.run(task="ttnt_lung", data={"subjects": 60}, evidence=["all", "ehr+radiology"], model="random")
    again = harness.score(run.out / "answers/labels.csv", run.out / "predictions.csv", horizon_days=365)
    assert again["scores"] == run["scores"]


@pytest.mark.slow
def test_classes_are_counted_and_the_positive_one_is_named():
    score("subject_id,score:yes,score:no\na,.9,.1\nb,.2,.8\nc,.4,.6\n", CLASSES)
    shown = cli("score", "labels=labels.csv", "predictions=predictions.csv").stdout
    assert "3 eligible: " in shown
    assert "By class: yes: 1; no: 2" in shown
    assert "The positive class is no" in shown


def test_a_packed_table_is_not_blamed_on_its_encoding():
    Path("labels.csv.gz").write_bytes(gzip.compress(LABELS.encode()))
    with pytest.raises(harness.InputError, match="not read as a table; unpack it"):
        harness.score("labels.csv.gz", pl.DataFrame({"subject_id": ["a"], "days": [1]}))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("subject_id,days,event,entry_days\na,10,1,2\n", "'entry_days' looks like 'entry'"),
        ("subject_id,days,event,tstart\na,10,1,2\n", "'tstart' looks like 'entry'"),
        ("subject_id,days,event,Competing event\na,10,0,1\n", "'Competing event' looks like 'competing'"),
        ("subject_id,days,event\na,10,2\n", "1 in a column named competing"),
    ],
)
def test_an_entry_or_a_competing_event_is_never_ignored(labels, message):
    with pytest.raises(harness.InputError, match=message):
        score("subject_id,days\na,1\n", labels)


def test_unread_risks_and_a_horizon_in_years_are_pointed_out(caplog):
    labels = pl.DataFrame({"subject_id": [1, 2, 3], "days": [400, 900, 2000], "event": 1})
    harness.score(labels, labels.select("subject_id", **{"risk:365": 0.5}), bootstrap=0)
    assert not caplog.text
    harness.score(labels, labels.select("subject_id", risk_365=0.2, **{"risk:5": 0.5}), bootstrap=0)
    assert "risk_365 is not read" in caplog.text
    assert "The horizon is day 5" in caplog.text
