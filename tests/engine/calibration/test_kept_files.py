"""`tests/format_1` holds calibrations of simulated scores, as release 0.2.0 saved them. Never write them again."""

from pathlib import Path

import pytest
from support import ROOT

import harness

SAVED = ROOT / "tests/format_1"
SCORES = "a,0.41,0.42,0,0,Ph\nb,0.26,0.9,0.45,0,DUX4\nc,0.1,0,0,0,\nd,,,,,\n"


@pytest.mark.parametrize(
    ("file", "call", "sets", "classes"),
    [
        ("scores.json", "predicted_class", ["BCR::ABL1,HLF", "DUX4-r,high hyperdiploid,HLF", "HLF"], 4),
        ("allsorts.json", "Pred", ["BCR::ABL1,DUX4-r", "DUX4-r,high hyperdiploid", ""], 24),
    ],
)
def test_a_kept_calibration_gives_the_same_sets(file, call, sets, classes):
    Path("new.csv").write_text(f"id,Ph,DUX4,High hyperdiploid,HLF,{call}\n{SCORES}")
    made = harness.apply(SAVED / file, data="new.csv", to="sets.csv")
    assert made["set"].to_list()[:3] == sets
    assert made["status", "size"].row(3) == ("missing", classes)
