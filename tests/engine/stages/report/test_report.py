import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from support import score_of

import harness
from harness.stages.report.table_files import for_spreadsheet


def contest(**models):
    """Score models given as (noise, share of hard cases skipped, cost)."""
    random, days = np.random.default_rng(0), np.arange(1, 201)
    labels = pl.DataFrame({"subject_id": days, "days": days, "event": 1})
    parts = []
    for name, (noise, skipped, cost) in models.items():
        error = random.normal(0, noise, 200)
        rows = labels.select(
            "subject_id",
            days=1000 + days + pl.Series(error),
            model=pl.lit(name),
            cost_usd=min(cost, 9.0),
            seconds=1 / cost,
        )
        parts.append(rows.filter(np.abs(error) <= np.quantile(np.abs(error), 1 - skipped)))
    return harness.score(labels, pl.concat(parts), out="out")


def test_the_default_report(breast, visit):
    page = visit(breast)
    assert page.locator(".leaderboard tbody th").all_inner_texts()[-1] == "random"
    cox = score_of(breast, "cox")
    cells = page.locator(".leaderboard tr", has_text="cox").locator("td").all_inner_texts()
    assert cells[:2] == [f"{cox['value']:.3f}", f"{cox['low']:.3f} to {cox['high']:.3f}"]
    assert "starts at surgery" in page.inner_text(".note")
    assert page.inner_text(".verdict").startswith("forest and cox cannot be told apart")
    assert "891" in page.inner_text(".flow")
    assert [chart.bounding_box()["width"] > 300 for chart in page.locator("figure svg:visible").all()] == [True] * 6
    assert not page.locator(".scores").is_visible()
    page.get_by_text("Every metric, in each view").click()
    assert page.locator(".scores tbody tr:visible").count() == 144
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_charts_are_saved_as_svg_and_pdf(breast):
    charts = {path.name: path.read_text() for path in breast.out.glob("charts/*.svg")}
    names = "cost", "time", "differences", "calibration", "decision", "auc", "thirds"
    assert set(charts) == {f"os_breast_all-{name}.svg" for name in names}
    assert all(ElementTree.fromstring(text).tag.endswith("svg") for text in charts.values())
    assert "(log scale)" in charts["os_breast_all-cost.svg"]
    assert all((breast.out / "charts" / name).with_suffix(".pdf").read_bytes()[:5] == b"%PDF-" for name in charts)


def test_tables_are_saved_as_numbers_and_as_markdown(breast):
    cox, saved = score_of(breast, "cox"), pl.read_csv(breast.out / "tables/os_breast_all-leaderboard.csv")
    columns = ["Uno's C", "95% interval, low", "95% interval, high"]
    assert saved.filter(Model="cox")[columns].row() == tuple(round(cox[name], 3) for name in ("value", "low", "high"))
    assert pl.read_csv(breast.out / "tables/os_breast_all-differences.csv")["Adjusted interval, low"].min() < 0
    assert f"\n| cox | {cox['value']:.3f} | " in (breast.out / "tables/os_breast_all-leaderboard.md").read_text()


def test_units_go_to_the_header():
    header = ["Model", "Cost", "Time", "Share", "Mixed"]
    rows = [["1,000", "$1,200.50", "0.011 ms", "87.0%", "5%"], ["+2", "unknown", "1,500 s", "none", "1,000"]]
    assert for_spreadsheet(header, [*rows, ["a − b", "≥ $2.00", "", "not shown", ""]], {}).to_dict(as_series=False) == {
        "Model": ["1,000", "+2", "a - b"],
        "Cost, USD": ["1200.50", None, ">= $2.00"],
        "Time, seconds": ["0.000011", "1500", None],
        "Share, %": ["87.0", None, "not shown"],
        "Mixed": ["5%", "1,000", None],
    }


def test_the_default_tables_hold_no_number_as_text(breast):
    for path in breast.out.glob("tables/*.csv"):
        assert path.read_bytes().isascii()
        for column in pl.read_csv(path).select(pl.col(pl.String)).drop("Item", strict=False):  # such as 12a
            assert not column.str.contains(r"^[-<>$]*\d").any(), (path.name, column.name)


def test_every_file_that_it_writes_is_listed(breast):
    written = {
        f"{path.parent.name}/{path.name}" for name in ("charts", "tables") for path in breast.out.glob(f"{name}/*")
    }
    assert {*(breast.out / "charts/.written").read_text().split(), "charts/.written"} == written


def test_skipping_hard_cases_does_not_help_and_the_frontier_is_marked(visit):
    results = contest(picky=(40, 0.6, 2.0), steady=(30, 0, 1.0), cheap=(90, 0, 0.01))
    assert score_of(results, "picky", "accepted")["value"] > score_of(results, "steady", "accepted")["value"]
    page = visit(results)
    assert page.locator(".leaderboard tbody th").all_inner_texts() == ["steady", "cheap", "picky"]
    assert page.locator(".leaderboard td:last-child").all_inner_texts() == ["cost, time", "cost", "time"]
    assert "It is better than cheap, allowing for the 3 comparisons" in page.inner_text(".findings")
    assert "picky failed on 120 of 200 cases" in " ".join(page.locator(".alarm").all_inner_texts())
    assert "Failures decide the order" in page.inner_text(".verdict")
    assert "missing" in page.inner_text(".failures")


def test_says_when_the_data_show_nothing(visit):
    page = visit(contest(a=(9000, 0, 1.0), b=(9000, 0, 0.1)))
    assert "do not show that it is better than guessing" in page.inner_text(".findings")
    assert "cannot tell it apart" in page.inner_text(".findings")
    assert page.inner_text(".verdict").startswith("No choice")


def test_names_stay_text(visit):
    name = "<img src=x>&'\"{{7*7}}"
    page = visit(contest(**{name: (30, 0, 1.0), "</svg><b id=b>": (90, 0, 0.1), "=1+1|x": (99, 0, 0.1)}))
    assert page.locator(".leaderboard tbody th").first.inner_text() == name
    assert page.locator("img, #b").count() == 0
    (table,) = Path("out/tables").glob("*-leaderboard.csv")
    assert "'=1+1|x" in pl.read_csv(table)["Model"]
    assert r"| \<img src=x\>\&'" in table.with_suffix(".md").read_text()
    assert r"| =1+1\|x |" in table.with_suffix(".md").read_text()


def test_a_chart_tells_long_names_apart_and_names_what_it_cannot_draw():
    hub = [f"probe/sentence-transformers/{name}-MiniLM-L12-v2" for name in ("all", "paraphrase-multilingual")]
    twins = [f"{'long' * 5}{name}{'long' * 5}" for name in "ab"]
    contest(**dict.fromkeys([*hub, *twins], (30, 0, 1.0)), instant=(30, 0, np.inf))
    chart = Path("out/charts/outcome_all-time.svg").read_text()
    assert all(f">{name} (" in chart for name in ("all-MiniLM-L12-v2", "paraphrase-mu…-MiniLM-L12-v2", *twins))
    assert "Not drawn, at zero time: instant" in chart


def test_a_model_keeps_its_colour_whatever_its_rank():
    def strokes(**models):
        contest(**models)
        chart = Path("out/charts/outcome_all-auc.svg").read_text()
        return re.findall(r'<path transform[^>]* stroke="(#\w+)" stroke-width="1.5"', chart)

    first, second = strokes(a=(10, 0, 1.0), b=(90, 0, 1.0))
    assert strokes(a=(90, 0, 1.0), b=(10, 0, 1.0)) == [second, first] != [first, second]


@pytest.mark.slow
def test_simulated_results_are_marked_everywhere(visit):
    results = harness.run(task=["ttnt_lung", "os_lung"], model=["cox", "random"])
    page = visit(results)
    assert "SIMULATED" in page.inner_text("#board-1")
    assert "SIMULATED" not in page.inner_text("section:has(#board-2)")
    assert "starts at study entry" in page.inner_text("section:has(#board-2)")
    assert {"SIMULATED" in path.read_text() for path in results.out.glob("*/ttnt*.[scm][vsd]*")} == {True}
    assert results.scores.filter(task="ttnt_lung")["simulated"].all()
    assert results.predictions.filter(task="ttnt_lung")["subject_id"].str.starts_with("simulated").all()


@pytest.mark.slow
def test_a_handful_of_patients_makes_no_winner(visit):
    labels = pl.DataFrame({"subject_id": [1, 2, 3], "days": [1, 2, 3], "event": 1})
    rows = pl.DataFrame({"subject_id": [1, 2, 3] * 2, "days": [1, 2, 3, 3, 2, 1], "model": list("aaabbb")})
    findings = visit(harness.score(labels, rows, out="out")).inner_text(".findings")
    assert "cannot tell it apart from b" in findings
    assert "do not show that it is better than guessing" in findings
