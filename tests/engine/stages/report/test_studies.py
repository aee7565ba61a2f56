import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from classes import class_study, sample, samples
from support import ROOT, plugin

import harness
from harness.cli.output.results import show_results
from harness.config.study import Study
from harness.config.study_file import gather
from harness.stages.report.cautions import caution_sentences
from harness.stages.report.cohort_flow import class_steps
from harness.stages.report.findings import findings
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.overview import Overview
from harness.stages.report.trends import repetition_findings
from harness.stages.report.verdict_text import verdict_text
from harness.stages.score.decisions import with_decisions

SURVIVAL_WORDS = re.compile(r"\bevents?\b|censor|predicted time|median of", re.IGNORECASE)
AT_ALPHA = """
kinds, needs_labels, label = ("class",), False, "Size"

def __init__(self, sample, alpha):
    self.alpha = alpha

@classmethod
def variants(cls, scoring):
    return [{"alpha": alpha} for alpha in scoring.alpha]

def score(self, counts):
    return np.full(len(counts), self.alpha)
"""


def all_leaderboards(results):
    """The decisions are made again, because some tests edit the results."""
    return ShownLeaderboard.all_of(with_decisions(results))


def scored(**settings):
    out = harness.predict(out=harness.prepare(**class_study(**settings)))
    return all_leaderboards(harness.score(out=out))[0]


def contest(noises, repetitions=1, **settings):
    random, days = np.random.default_rng(0), np.arange(1, 201)
    labels = pl.DataFrame({"subject_id": days, "days": days, "event": 1})
    rows = [
        labels.select(
            "subject_id", days=9000 + days + pl.Series(random.normal(0, noise, 200)), model=pl.lit(name)
        ).with_columns(repetition=repetition + 1, cost_usd=0.5)
        for name, noise in noises.items()
        for repetition in range(repetitions)
    ]
    return harness.score(labels, pl.concat(rows), **{"bootstrap": 200} | settings)


@pytest.mark.slow
def test_a_class_report_speaks_of_classes_groups_and_variants(visit, capsys):
    data = samples(90, *(sample(f"m{n}", 1, "A", "B") for n in range(3)), *(sample(f"u{n}", 1) for n in range(4)))
    settings = class_study(data=data, scoring={"bootstrap": 50, "metrics": "hits", "alpha": [0.1, 0.2]})
    results = harness.run(**settings | {"plugin": [*settings["plugin"], plugin(AT_ALPHA, "size", "Scorer")]})
    show_results(results, None, reported=False)
    page, printed = visit(results), capsys.readouterr().out
    assert not SURVIVAL_WORDS.search(page.locator("body").text_content() + printed)
    flow = dict(pl.read_csv("run/tables/typed_all-flow.csv").with_columns(pl.col("Step").str.strip_chars()).rows())
    assert (flow["Class A"], flow["Class B"], flow["With no known class, scored apart"]) == (63, 33, 4)
    assert flow["Left for calibration by a fitted model"] == results["cohorts"][0]["calibration"]
    groups = pl.read_csv("run/tables/typed_all-groups.csv").filter(Model="cut", Group="unknown")
    assert {(4, "Size (alpha 0.1)", 0.1), (4, "Size (alpha 0.2)", 0.2)} <= set(
        groups["Patients", "Metric", "Score"].rows()
    )
    assert re.search(r"Size \(alpha 0.2\), accepted +\d+ +0.200 +0.200", printed)
    assert re.search(r"Size \(alpha 0.1\), accepted +4 unknown +0.100 +0.100", printed)


def test_test_patients_of_no_known_class_are_not_ranked():
    data = samples(30, *(sample(f"u{n}", 1) for n in range(5))).with_columns(side=pl.col("subject_id").str.head(1))
    harness.run(**class_study(data=data, split={"by": "side", "development": ["s"]}))
    assert "No test patient has a single known class" in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    ("permutations", "said"),
    [(0, "that takes permutations=39"), (19, "that takes permutations=39"), (39, "so it is better than guessing")],
)
def test_with_unwidened_intervals_only_permutations_show_better_than_chance(permutations, said):
    scoring = class_study()["scoring"] | {"conventions": 2}
    board = scored(split={"folds": 2}, permutations=permutations, scoring=scoring)
    text = " ".join(findings(board))
    assert board.rows[0].score["low"] > 0.6
    assert "conditional 95% interval" in text
    assert said in text
    assert ("not yet shown to beat guessing" in verdict_text(board).why) == (permutations < 39)


def test_learning_curves_and_permutations_are_reported():
    results = harness.run(**class_study(split={"shares": [0.25, 0.5], "repeats": 2}, permutations=5))
    ranked = {"metric": "hits", "view": "penalised", "model": "nearest"}
    curve = pl.read_csv("run/tables/typed_all-learning.csv").filter(Model="nearest")
    assert curve["Share, %"].to_list() == [25, 50, 100]
    assert curve["hits"].to_list() == pytest.approx(results.scores.filter(**ranked).sort("share")["value"], abs=5e-4)
    gaps = pl.read_csv("run/tables/typed_all-learning-differences.csv")
    sign = 1 if gaps["Comparison"][0] == "nearest - cut" else -1
    assert list(sign * gaps["Difference"]) == pytest.approx(
        results.comparisons.filter(**ranked).sort("share")["difference"], abs=5e-4
    )
    assert Path("run/charts/typed_all-learning-differences.pdf").exists()
    shuffled = pl.read_csv("run/tables/typed_all-leaderboard.csv").filter(Model="nearest")["With shuffled labels"]
    assert shuffled.item() == round(results.table("permutations").filter(**ranked)["null_mean"].item(), 3)


def test_with_a_baseline_only_what_was_compared_is_claimed():
    noises = {"best": 25, "fair": 60, "base": 150, "poor": 5000}
    (board,) = all_leaderboards(contest(noises, baseline="base"))
    text = " ".join(findings(board))
    assert "It is better than base, allowing for the 3 comparisons made. It was not compared with fair or poor." in text
    assert "best and fair are clearly better; poor is clearly worse" in text
    assert verdict_text(board)[:2] == ("Choose best", "Fairly sure")
    assert verdict_text(all_leaderboards(contest(noises, baseline="best"))[0])[:2] == ("Choose best", "Sure")


def test_what_was_not_compared_is_not_said_of_the_cheapest():
    results = dict(contest({"best": 60, "base": 70, "poor": 5000}, baseline="base"))
    results["execution"][1]["cost_per_prediction_usd"] = 0.01
    (board,) = all_leaderboards(results)
    assert "base costs least: $0.010 per prediction. best was not compared with poor." in " ".join(findings(board))
    assert str(verdict_text(board)).startswith("Choose base, which costs less. Not sure")


def test_a_model_that_may_be_guessing_is_not_offered_to_spend_less():
    results = dict(contest({"best": 60, "cheap": 70}))
    results["execution"][1]["cost_per_prediction_usd"] = 0.01
    (board,) = all_leaderboards(results | {"tasks": [results["tasks"][0] | {"cross_validated": True}]})
    assert verdict_text(all_leaderboards(results)[0]).choice == "Choose cheap, which costs less"
    assert verdict_text(board).choice == "best and cheap cannot be told apart"


def test_a_few_resamples_are_never_sure():
    (board,) = all_leaderboards(contest({"best": 25, "poor": 500}, bootstrap=5))
    assert verdict_text(board)[:2] == ("Choose best", "Not sure")
    assert caution_sentences(board) == ["With only 5 resamples, the intervals cannot be relied on."]


def test_a_tie_is_called_one():
    labels = pl.DataFrame({"subject_id": range(200), "days": range(1, 201), "event": 1})
    guesses = labels.select("subject_id", days=pl.col("days") + 100 * (pl.col("days") % 2))
    rows = pl.concat(guesses.with_columns(model=pl.lit(name)) for name in ("one", "two"))
    (board,) = all_leaderboards(harness.score(labels, rows, bootstrap=50))
    assert str(verdict_text(board)) == "one and two cannot be told apart: they have the same score."
    assert "These data cannot tell one apart from two" in " ".join(findings(board))
    assert "apart" not in " ".join(findings(board, beside_verdict=True))


def test_says_why_an_interval_above_chance_is_not_enough():
    labels = pl.DataFrame({"subject_id": range(30), "days": range(1, 31), "event": [1] * 6 + [0] * 24})
    (board,) = all_leaderboards(harness.score(labels, labels.drop("event"), bootstrap=50))
    assert board.rows[0].score["low"] > 0.5
    assert verdict_text(board).why.endswith("better than guessing, on so few events")


def test_folds_without_a_fitted_model_count_as_a_holdout():
    settings = {"model": "cut", "split": {"folds": 2}}
    results = dict(harness.score(out=harness.predict(out=harness.prepare(**class_study(**settings)))))
    (board,) = all_leaderboards(results | {"tasks": [results["tasks"][0] | {"fitted": False}]})
    assert board.task["cross_validated"]
    assert not re.search("conditional|permutations", " ".join([*findings(board), *caution_sentences(board)]))


def test_the_first_screen_puts_an_alarm_only_where_it_was_raised_and_failures_first():
    def section(task, evidence, *said, failed=0):
        row = SimpleNamespace(model="m", execution={"failed": failed, "predictions": 9})
        cautions = [{"kind": "some_failed", "model": "m", "count": failed}] if failed else []
        records = {"alarms": [], "cautions": cautions}
        board = SimpleNamespace(task={"task": task}, evidence=evidence, parts=(), records=records, row=lambda _: row)
        return SimpleNamespace(board=board, alarms=said)

    failure = "m failed on 2 of 9 cases, which count against it."
    sections = [section("os", "all", "few"), section("os", "ehr"), section("ttnt", "ehr", "few", failure, failed=2)]
    assert Overview(sections).alarms == [(failure, sections[2:]), ("few", sections[:1]), ("few", sections[2:])]


def test_empty_classes_take_one_line():
    steps = class_steps({"classes": {"A": 0, "B": 7, "C": None, "D": 0}})
    assert list(steps) == [("Class B", 7), ("Class C", None), ("2 other classes", 0)]


def test_says_when_more_repetitions_stop_paying():
    results = contest({"steady": 0, "noisy": 150}, repetitions=3, out="out")
    steady, noisy = repetition_findings(all_leaderboards(results)[0])
    assert steady == "With 1 repetition, steady is not clearly worse than with 3 (+0.000, −0.020 to +0.020)."
    assert noisy.startswith("With 2 repetitions, noisy is not clearly worse than with 3")
    (twice,) = all_leaderboards(contest({"noisy": 150}, repetitions=2))
    assert repetition_findings(twice) == ["noisy was still gaining at 2 repetitions."]
    table = pl.read_csv(next(Path("out/tables").glob("*-repetitions.csv")))
    assert table["Cost per prediction, USD"].to_list() == [0.5, 1, 1.5] * 2


def test_the_main_study_differs_from_the_keyless_one_only_in_its_models_and_images():
    main, keyless = (Study(**gather(ROOT / f"examples/main_study{end}.yaml", {})) for end in ("", "_keyless"))
    assert {name for name, value in main if value != getattr(keyless, name)} == {"data", "model", "plugin", "out"}
    assert len(main.task) * len(main.evidence) * (len(main.model) - 1) == 48
    assert [model.use.split("/")[0] for model in main.model] == ["openai", "google", "anthropic", "probe", "cox"]
    assert main.baseline == main.model[3].label


@pytest.mark.slow
def test_the_keyless_main_study_answers_on_the_first_screen(visit):
    smaller = {"evidence": ["ehr", "all"], "model": ["random", {"use": "text_probe", "name": "probe"}, "cox"]}
    results = harness.run(ROOT / "examples/main_study_keyless.yaml", scoring={"bootstrap": 100}, **smaller)
    page = visit(results)
    cards = page.locator(".card").all()
    assert [card.locator("small").inner_text() for card in cards] == ["Evidence: ehr"] * 3
    assert "cox and probe cannot be told apart" in cards[0].inner_text()
    for chart in (card.locator("svg") for card in cards):
        assert "Score against time" in chart.text_content()
        assert chart.bounding_box()["y"] + chart.bounding_box()["height"] < page.viewport_size["height"]
    assert "No cost is large enough to matter" in page.inner_text(".costs")
    assert page.locator("#contents td a").count() == 18
    assert {path.stem for path in results.out.glob("charts/*.pdf")} == {
        p.stem for p in results.out.glob("charts/*.svg")
    }

    assert not page.locator(".leaderboard").first.is_visible()
    page.get_by_role("link", name="Headline for breast").click()
    page.locator(".leaderboard").first.wait_for()
    own = results.scores.filter(model="cox", evidence="ehr", metric="uno_c", view="penalised", group="all")
    values = dict(own["task", "value"].rows())
    cells = page.locator(".leaderboard").first.locator("tr", has_text="cox").locator("td").all_inner_texts()
    assert [cells[0], *cells[2:4]] == [
        f"{values[task]:.3f}" for task in ("headline_breast", "os_breast", "ttnt_breast")
    ]
    share = results.table("frontier").filter(task="headline_lung", evidence="all", model="random")["time_probability"]
    assert f"random ({share.item():.0%})" in (results.out / "charts/headline_lung_all-time.svg").read_text()
    assert ">chance<" not in (results.out / "charts/headline_all_all-time.svg").read_text()
    assert "AGE: under 65" in (results.out / "charts/os_lung_all-subgroups.svg").read_text()
    links = page.eval_on_selector_all(".files a", "all => all.map(each => each.getAttribute('href'))")
    assert all((results.out / link).exists() for link in links)
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
