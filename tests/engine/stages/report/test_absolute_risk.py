"""What the report and the terminal say about calibration and added value."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from risk_support import HORIZON, cohort, curves

import harness
from harness.blind.suppression import aggregates
from harness.stages.report.absolute_risk import added_value_sentences, calibration_sentences
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.verdict_text import verdict_text
from harness.stages.score.decisions import with_decisions


@pytest.fixture(scope="module")
def results():
    labels, log_hazard = cohort(0, size=1500)
    noisy = log_hazard + np.random.default_rng(99).normal(0, 0.8, 1500)
    answers = {
        "low": {"risk": 0.5 * curves(log_hazard)[:, -1]},
        "right": {"risk": curves(noisy / 2 + 0.05)[:, -1]},
        "extreme": {"risk": np.where(np.arange(1500) < 5, np.nan, curves(1.5 * noisy)[:, -1])},
        "ordering": {"risk_score": noisy},
    }
    rows = pl.concat([labels.select("subject_id", model=pl.lit(m), **a) for m, a in answers.items()], how="diagonal")
    return harness.score(labels, rows, horizon_days=HORIZON, bootstrap=100, baseline="right")


def test_each_model_gets_one_plain_sentence(results):
    (board,) = ShownLeaderboard.all_of(results)
    said = {sentence.split()[0]: sentence for sentence in calibration_sentences(board)}
    assert said["low"].startswith("low understates risk by a half")
    assert said["right"].startswith("right is not clearly miscalibrated; on average it predicts 5")
    assert said["extreme"].startswith("extreme gives risks that are too extreme")
    assert said["extreme"].endswith("among the 1,495 patients whom it answered.")
    assert said["ordering"] == "ordering is not judged on this: the model gives no risk."
    assert added_value_sentences(board)[0] == "low adds information that right lacks."


def test_a_miscalibrated_winner_has_that_in_its_verdict_and_in_a_release(results):
    released = with_decisions(aggregates(json.loads(json.dumps(dict(results))), 11))
    assert not any("observed" in score for score in released["scores"])
    for document in (results, released):
        (board,) = ShownLeaderboard.all_of(document)
        assert board.verdict["miscalibrated"] == ["low"]
        assert "Choose low. " in str(verdict_text(board))
        assert ". But low understates risk by a half" in str(verdict_text(board))
        assert calibration_sentences(board)[0].startswith("low understates")


def test_the_default_report_has_the_sentences_the_plot_and_the_decision_curve(breast):
    page = (breast.out / "report.html").read_text()
    for text in ("Are the risks right?", "random is not judged on this", "Treat all", "Treat none", "Observed risk"):
        assert text in page
    curve = breast.table("decision_curve").filter(model="cox", threshold=0.2)
    at_threshold = breast.scores.filter(model="cox", view="penalised", threshold=0.2)
    assert curve["net_benefit"].item() == pytest.approx(at_threshold["value"].item())
    assert pl.read_csv(Path(breast.out, "tables/os_breast_all-risk.csv"))["cox"].dtype == pl.Float64
