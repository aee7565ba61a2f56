import json
import runpy
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import vl_convert
from scipy.stats import betabinom
from score_tables import CLASSES, allium_table, kth_true_score, score_table, scored, sets_at
from support import ROOT, cli, plugin

from harness_scorers.conformal import Conformal
from harness_scorers.conformal.pool import BROKEN, Pool, check_transfer, leave_one_cohort_out
from harness_scorers.conformal.rule import thresholds

SINGLE = pl.col("known_class").is_in(CLASSES)
FAILING = """
kinds = ("class",)

def predict(self, case):
    scores = [case.value("SCORE//" + name) for name in self.task.classes]
    if scores[2] < %s:
        raise harness.Failure("refusal", final=True)
    return scores
"""


def value(results, metric, group="all", view="penalised"):
    return results.scores.filter(metric=metric, group=group, view=view)["value"].item()


def figures(results):
    return {figure.name.removeprefix("conformal-"): figure for figure in Conformal.figures(results)}


def test_the_report_gives_the_threshold_beside_its_sets():
    threshold = kth_true_score(score_table().filter(dataset="north"))
    shown = {(row["Sets"], row["Threshold"]) for row in figures(scored())["sets"].table if row["Threshold"]}
    assert shown == {("Conformal", f"{threshold:g}")}


def missed(table, sets):
    return np.mean(
        [np.mean([n not in sets[id] for n in known.split(",")]) for id, known in table["id", "known_class"].rows()]
    )


def test_scores_and_tables_agree_with_sets_made_by_hand():
    table, results = score_table(), scored()
    sets = sets_at(table, kth_true_score(table.filter(dataset="north")))
    single, several = table.filter(SINGLE, dataset="south"), table.filter(known_class="A,B")
    calls = {id: [call] for id, call in table["id", "predicted_class"].rows()}
    for group, rows in (("all", single), ("multi-label", several)):
        assert value(results, "conformal_fnr", group) == pytest.approx(missed(rows, sets))
        assert value(results, "fnr", group) == pytest.approx(missed(rows, calls))
    unknown = [len(sets[id]) for id in table.filter(known_class="")["id"]]
    assert value(results, "set_size", "unknown") == pytest.approx(np.mean(unknown))

    def records(name, rule="overall"):
        return results.table(f"conformal_{name}").filter(group="all", rule=rule)

    own = [sets[id] for id in single["id"]]
    shares = [np.mean([min(len(set), 2) == size for set in own]) for size in range(3)]
    assert records("sets")["empty", "single", "larger"].row(0) == pytest.approx(shares)
    assert dict(records("members")["set", "subjects"].rows()) == Counter(map(",".join, own))
    pairs = Counter(pair for set in own for pair in combinations(set, 2))
    assert {(one, other): n for one, other, n in records("pairs")["class", "other", "sets"].rows()} == pairs
    for rule, threshold in (("half", 0.5), ("one_minus_alpha", 0.9)):
        assert records("sets", rule)["fnr"].item() == pytest.approx(missed(single, sets_at(table, threshold)))
    for name, fnr in records("classes")["class", "fnr"].rows():
        assert fnr == pytest.approx(missed(single.filter(known_class=name), sets))
    assert results.table("conformal_sweep").filter(alpha=0.3)["fnr"].item() == pytest.approx(
        missed(single, sets_at(table, kth_true_score(table.filter(dataset="north"), 3)))
    )
    means = results.table("class_score_means").filter(pl.col("class") == "B", scored="C")
    assert means["mean"].item() == pytest.approx(table.filter(known_class="B")["C"].mean())

    written = pl.read_csv("run/sets.csv").filter(rule="overall")
    tested = pl.concat([single, several, table.filter(known_class="")])["id"]
    assert dict(written["subject_id", "set"].rows()) == {id: ",".join(sets[id]) for id in tested}


def test_a_rare_class_is_flagged_as_always_included():
    table, results = score_table(), scored()
    cuts = dict(results.table("set_thresholds").filter(rule="per_class")["class", "threshold"].rows())
    assert cuts == {n: kth_true_score(table.filter(dataset="north", known_class=n)) for n in "ABC"} | {"rare": 0}
    notes = {row["Class"]: row["Note"] for row in figures(results)["thresholds"].table}
    assert notes == dict.fromkeys("ABC", "") | {"rare": "always included: needs 9 patients"}


def test_multi_label_subjects_can_calibrate():
    table = score_table()
    results = scored(split={"by": "dataset", "development": "north", "calibrate_on": "all"})
    north, south = (table.filter(pl.col("known_class") != "", dataset=site) for site in ("north", "south"))
    truth = np.array([[name in known.split(",") for name in CLASSES] for known in north["known_class"]])
    expected = missed(south, sets_at(table, thresholds(north[CLASSES].to_numpy(), truth, [0.1])[0]))
    assert value(results, "conformal_fnr") == pytest.approx(expected)
    assert results.table("conformal_sets").filter(group="all", rule="overall")["fnr"].item() == pytest.approx(expected)


def test_a_failure_is_a_miss_and_the_full_set_and_counts_against_the_calibration():
    table = score_table()
    results = scored(plugin=plugin(FAILING % 0.015), model="mine")
    failing = pl.col("C") < 0.015
    zeroed = table.with_columns(pl.when(failing).then(-1).otherwise(pl.col(CLASSES)).name.keep())
    threshold = kth_true_score(zeroed.filter(dataset="north"))
    assert 0 < threshold < kth_true_score(table.filter(dataset="north"))
    sets, single = sets_at(zeroed, threshold), table.filter(SINGLE, dataset="south")
    assert single.filter(failing).height
    assert value(results, "conformal_fnr") == pytest.approx(missed(single, sets))
    assert value(results, "conformal_fnr", view="accepted") == pytest.approx(missed(single.filter(~failing), sets))
    sizes = [4 if score < 0.015 else len(sets[id]) for id, score in single["id", "C"].rows()]
    assert value(results, "set_size") == pytest.approx(np.mean(sizes))


@pytest.mark.parametrize(
    ("alpha", "below", "cause"), [(0.001, 0, "takes 999 calibration patients"), (0.1, 0.1, "failed or scored 0")]
)
def test_an_alpha_out_of_reach_gives_full_sets_and_an_alarm(alpha, below, cause):
    score_table()
    results = scored(plugin=plugin(FAILING % below), model="mine", scoring={"alpha": alpha, "bootstrap": 0})
    assert value(results, "set_size") == 4
    assert cause in figures(results)["sets"].alarm


def test_the_alarm_names_every_model_without_a_threshold_and_a_class_that_is_never_scored():
    score_table().with_columns(C=0.0).write_csv("scores.csv")
    made = figures(scored(model=["random", "scores", {"use": "scores", "name": "twin"}], split={"folds": 2}))
    assert made["sets"].alarm.startswith("scores, twin have no threshold at alpha 0.1, so every set holds every class")
    assert made["sets"].alarm.endswith("as all those of C did.")
    assert {row["model"] for row in made["pairs"].chart["data"]["values"]} == {"random"}


def test_no_alpha_is_marked_best_if_none_gives_a_single_class():
    score_table().with_columns(A=0.0, B=0.0).write_csv("scores.csv")
    assert not scored().table("conformal_splits")["most_single"].any()


def test_each_fold_is_served_by_its_own_calibration():
    table, results = score_table(), scored(split={"folds": 3})
    folds = table.join(results.predictions.select("fold", id="subject_id"), on="id")
    sets = {}
    for fold in (1, 2, 3):
        sets |= sets_at(folds.filter(fold=fold), kth_true_score(folds.filter(pl.col("fold") != fold)))
    assert value(results, "conformal_fnr") == pytest.approx(missed(table.filter(SINGLE), sets))
    assert dict(pl.read_csv("run/sets.csv").filter(rule="overall")["subject_id", "size"].rows()) == {
        id: len(set) for id, set in sets.items()
    }
    assert results["conformal_splits"][0]["calibration"] + results["conformal_splits"][0]["tested"] == 360


@pytest.mark.parametrize("weak", [None, "east"])
def test_only_an_unlike_cohort_raises_the_alarm(weak):
    table = score_table(count=600, sites=("north", "south", "east"), weak=weak)
    results = scored(split={"development": 0.5})
    checks = results.table("conformal_transfer")
    sets = sets_at(table, kth_true_score(table.filter(pl.col("dataset") != "east")))
    assert checks.filter(cohort="east")["fnr"].item() == pytest.approx(
        missed(table.filter(SINGLE, dataset="east"), sets)
    )
    assert checks.filter(verdict=BROKEN)["cohort"].to_list() == ([weak] if weak else [])
    assert ("does not transfer" in figures(results)["transfer"].alarm) == bool(weak)


def test_cohorts_of_one_size_are_checked_in_the_order_of_their_names():
    names, truth = [f"plate {n:02}" for n in range(60)], np.tile([True, False], (300, 1))
    checks = leave_one_cohort_out(Pool(truth * 0.9, truth, truth, pl.Series(names[::-1] * 5)), [0.1])
    assert [check["cohort"] for check in checks] == names[:50]


def test_the_transfer_check_keeps_its_level():
    random, checks = np.random.default_rng(0), []
    for _ in range(2000):
        checks.append(check_transfer(random.random(200), np.sort(random.random(39))[3], 0.1, 39))
    assert np.mean([check["verdict"] == BROKEN for check in checks]) < 0.015
    expected = betabinom.sf([round(check["fnr"] * 200) - 1 for check in checks[:20]], 200, 4, 36)
    assert [check["p_value"] for check in checks[:20]] == pytest.approx(expected)


@pytest.mark.slow
def test_every_chart_draws_and_none_names_a_sample():
    score_table()
    made = figures(scored(model=[{"use": "scores", "name": name} for name in "abcde"]))
    charts = {name: figure.chart for name, figure in made.items() if figure.chart}
    assert set(charts) == {"fnr", "sizes", "scores", "heat-map", "members", "pairs"}
    for chart in charts.values():
        assert "role-mark" in vl_convert.vegalite_to_svg(chart, allowed_base_urls=[])
    assert {row["Model"] for row in made["sets"].table} == set("abcd")
    assert "sample-" not in repr(made)


def test_a_split_with_no_development_part_says_why_it_has_no_sets():
    score_table()
    results = scored(split={"development": 0})
    assert "no calibration patients" in results.scores.filter(metric="set_size")["reason"][0]
    assert figures(results) == {}


@pytest.mark.slow
def test_the_papers_validation_is_reproduced():
    settings = "split.by=dataset split.development=SJC-DS-1009 scoring.alpha=0.075,0.1,0.15 out=run"
    cli("run", "task=all_subtype", f"data={allium_table()}", "model=scores", *settings.split())
    results = json.loads(Path("run/results.json").read_text())
    scores = pl.DataFrame(results["scores"], infer_schema_length=None).filter(group="all", view="penalised")
    assert set(scores["evaluated"]) == {257}
    for metric, digits, expected in (
        ("fnr", 4, [0.0895]),
        ("conformal_fnr", 4, [0.035, 0.0389, 0.0661]),
        ("set_size", 2, [1.53, 1.31, 1.11]),
    ):
        assert scores.filter(metric=metric).sort("alpha")["value"].round(digits).to_list() == expected
    larger = [
        r for r in results["conformal_classes"] if (r["group"], r["rule"], r["class"]) == ("all", "overall", "PAX5alt")
    ]
    # The paper's 31, 20 and 10 leave out the samples that are truly PAX5alt.
    assert [(r["in_larger_sets"], r["wrongly_in_larger_sets"]) for r in larger] == [(38, 31), (26, 20), (11, 10)]
    assert "does not transfer" in Path("run/report.html").read_text()


@pytest.mark.slow
def test_the_example_prints_the_documented_table(capsys):
    runpy.run_path(ROOT / "examples/conformal/reproduce.py")["main"](str(allium_table()))
    printed = capsys.readouterr().out
    assert printed.partition("\n\n")[0] in (ROOT / "docs/methods/papers.md").read_text()
    assert "| 0.15 | 0.439309 | 6.61% | 1.105 | 42.31% | 34 / 78 / 14 | 31.1% |" in printed
    assert printed.count("does not transfer") == 3


def test_the_confusion_matrix_and_the_errors_cover_the_headlines_subjects():
    single = score_table(sites=("north", "south", "west")).filter(SINGLE, pl.col("dataset") != "north").height
    results = scored()
    assert results.table("confusion")["subjects"].sum() == results.table("errors")["subjects"].sum() == single
