import re
from pathlib import Path

import polars as pl
import pytest

import harness
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.pareto import pareto


@pytest.mark.slow
def test_the_first_screen_leads_with_cost_only_if_it_matters(breast, visit):
    page = visit(breast)
    page.set_viewport_size({"width": 1280, "height": 900})
    first = page.locator("figure svg").first
    assert "Score against time" in first.text_content()
    assert first.bounding_box()["y"] + first.bounding_box()["height"] < 900
    assert re.search(r"No cost is large enough to matter.*\$1.00 an hour", page.inner_text(".costs"))
    assert "at $1.00 an hour" in (breast.out / "charts/os_breast_all-cost.svg").read_text()

    labels = pl.DataFrame({"subject_id": range(40), "days": range(1, 41), "event": 1})
    priced = labels.select("subject_id", days=pl.col("days") % 30 + 1, cost_usd=0.05, seconds=2)
    page = visit(harness.score(labels, priced, bootstrap=0, metrics="execution", out="out"))
    assert "Score against cost" in page.locator("figure svg").first.text_content()
    assert not re.search("No cost is|an hour", page.locator("body").text_content())


def test_the_hourly_rate_is_named_by_a_key_that_a_study_takes():
    labels = pl.DataFrame({"subject_id": range(40), "days": range(1, 41), "event": 1})
    timed = labels.select("subject_id", days=pl.col("days") % 30 + 1, seconds=2)
    harness.score(labels, timed, bootstrap=0, metrics="execution", out="out")
    assert "; scoring.hourly_rate_usd sets that." in Path("out/report.html").read_text()


def test_costs_that_count_as_equal_are_drawn_at_one_place():
    labels = pl.DataFrame({"subject_id": range(40), "days": range(1, 41), "event": 1})
    rows = [
        labels.select("subject_id", days=pl.col("days") % (30 + at) + 1, cost_usd=cost, model=pl.lit(f"m{at}"))
        for at, cost in enumerate([1e-9, 1e-6, 0.05])
    ]
    (board,) = ShownLeaderboard.all_of(harness.score(labels, pl.concat(rows), bootstrap=0, metrics="execution"))
    places = sorted(point["x"] for point in pareto(board, "cost")["data"]["values"])
    assert places == pytest.approx([0.001, 0.001, 0.05])
