import json
import shutil
from pathlib import Path

import pytest
from support import ROOT

import harness


def test_a_stored_folder_keeps_its_models_settings_days_and_coefficients():
    shutil.copytree(ROOT / "tests/format_1/described_0.3.0", "run")
    saved = json.loads(Path("run/results.json").read_text())
    results = harness.score(out="run")
    assert results["model_settings"] == saved["model_settings"]
    assert (saved["model_settings"][0]["variables"], saved["model_settings"][0]["first_day"]) == (
        ["age", "marker"],
        "2027-01-04",
    )
    assert results["model_coefficients"] == [pytest.approx(term) for term in saved["model_coefficients"]]
