"""The decisions that `results.json` saves."""

import json
import shutil
from pathlib import Path

import numpy as np
from hypothesis import given, strategies as st

import harness
from harness.stages.score.frontier import undominated


def test_the_default_run_saves_its_verdict(breast):
    (verdict,) = json.loads((breast.out / "results.json").read_text())["verdicts"]
    assert verdict["first"] == ["forest"]
    assert (verdict["tied"], verdict["beaten"]) == (["forest", "cox"], ["text_probe", "random"])
    assert (verdict["choice"], verdict["no_choice"], verdict["certainty"]) == (None, "too_close", "not sure")
    assert not verdict["costs_matter"]
    beats_chance = {rank["model"]: rank["beats_chance"] for rank in breast["ranks"]}
    assert beats_chance == {"forest": True, "cox": True, "text_probe": True, "random": False}
    for pair in breast["comparisons"]:
        assert pair["clear"] == (not pair["reason"] and pair["adjusted_low"] * pair["adjusted_high"] > 0)


def test_the_report_words_the_saved_verdict_and_makes_none_of_its_own(breast):
    shutil.copytree(breast.out, "run")
    results = json.loads(Path("run/results.json").read_text())
    results["verdicts"][0] |= {"choice": "forest", "no_choice": None, "certainty": "fairly sure"}
    Path("run/results.json").write_text(json.dumps(results))
    assert "Fairly sure" in harness.report(out="run").read_text()


@given(st.lists(st.tuples(st.integers(0, 3), st.one_of(st.none(), st.integers(0, 3))), min_size=1, max_size=6))
def test_the_frontier_equals_its_definition(points):
    known = [point for point in points if point[1] is not None]
    expected = [
        np.nan if cost is None else not any(s >= score and c <= cost and (s, c) != (score, cost) for s, c in known)
        for score, cost in points
    ]
    scores, costs = np.array(points, dtype=float).T
    np.testing.assert_array_equal(undominated(scores[:, None], costs)[:, 0], expected)
