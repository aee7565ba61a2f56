"""`tests/format_1/risk_run` is a run of invented patients as 0.3.0 wrote it, but for relative paths.

Its journal holds curves, and its labels have competing events and delayed entry.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import ROOT

import harness


def test_it_is_reported_and_scored_as_it_was():
    shutil.copytree(ROOT / "tests/format_1/risk_run", "run")
    saved = json.loads(Path("run/results.json").read_text())
    answers = pl.read_csv("run/predictions.csv")
    assert "Competing event" in harness.report(out="run").read_text()
    results = harness.score(out="run")
    assert_frame_equal(results.predictions.select(answers.columns), answers, check_dtypes=False)
    for score in saved["scores"]:
        assert any({key: new.get(key) for key in score} == pytest.approx(score) for new in results["scores"]), score
