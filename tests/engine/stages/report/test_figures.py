import json
from pathlib import Path

import polars as pl
import pytest
from support import ROOT, cli, plugin

import harness
from harness.stages.report import saved_figures

CHART = {"data": {"values": [{"x": "<b id=b>"}]}, "mark": "bar", "encoding": {"x": {"field": "x"}}}
LABELS = pl.DataFrame({"subject_id": range(40), "days": range(1, 41), "event": 1})


def figures(name, body, kinds=("time_to_event",)):
    source = f"views, kinds = (), {kinds}\n@classmethod\ndef figures(cls, records):\n    return {body}"
    return plugin(source, name, "Scorer")


def report(*plugins):
    return harness.score(LABELS, LABELS.drop("event"), plugin=list(plugins), bootstrap=50, out="out")


@pytest.mark.slow
def test_a_figure_is_shown_as_text_and_saved(visit):
    table = '[{"<b id=b>": "=1+1", "Rows": str(len(records["execution"]) + len(records["absent"]))}]'
    mine = figures("mine", f'[harness.Figure("../up", "<b id=b>", "<b id=b>", {CHART}, {table}, "<b id=b>Look")]')
    page = visit(report(mine, figures("other_kind", "[harness.Figure('no', 'Not here', 'x')]", ("class",))))
    assert page.locator("#b").count() == 0
    assert "<b id=b>Look" in page.inner_text(".alarm").splitlines()
    assert "Not here" not in page.inner_text("body")
    (saved,) = Path("out/tables").glob("*_up.csv")
    assert pl.read_csv(saved).rows() == [("'=1+1", 1)]
    assert {path.suffix for path in Path("out/charts").glob("*_up.*")} == {".svg", ".pdf"}
    assert "<b id=b>Look" in cli("report", "out=out").stdout


@pytest.mark.parametrize(
    "body",
    [
        "1 / 0",
        "[{}]",
        "[harness.Figure('bad', 'Bad', chart={'mark': 'nothing'})]",
        f"[harness.Figure('bad', 'Bad', chart={CHART | {'data': {'url': 'rows.json'}}})]",
        f"[harness.Figure('bad', 'Bad', chart={CHART | {'mark': {'type': 'image', 'url': 'logo.png'}}})]",
        f"[harness.Figure('bad', 'Bad', chart={CHART | {'mark': {'type': 'bar', 'fill': 'url(paint.svg#a)'}}})]",
    ],
)
def test_a_fault_costs_only_that_scorers_figures(body):
    report(figures("faulty", body), figures("sound", "[harness.Figure('fine', 'Still here', table=[{'a': '1'}])]"))
    page = Path("out/report.html").read_text()
    assert "The figures of faulty are missing" in page
    assert "Still here" in page
    assert not list(Path("out/charts").glob("*bad*"))


def test_each_chart_keeps_its_own_clip_paths(visit):
    clipped = CHART | {"mark": {"type": "bar", "clip": True}}
    page = visit(report(figures("mine", f"[harness.Figure(name, name, chart={clipped}) for name in 'ab']")))
    ids = page.eval_on_selector_all("clipPath", "all => all.map(each => each.id)")
    used = page.eval_on_selector_all("[clip-path]", "all => all.map(each => each.getAttribute('clip-path'))")
    assert len(set(ids)) == len(ids) >= 2
    assert used == [f"url(#{name})" for name in ids]


def test_what_does_not_fit_the_page_is_linked(monkeypatch):
    monkeypatch.setattr(saved_figures, "MAX_BYTES", 0)
    report(figures("mine", "[harness.Figure('long', 'Long', table=[{'n': str(n)} for n in range(999)])]"))
    page = Path("out/report.html").read_text()
    assert "<svg" not in page
    assert 'class="leaderboard"' in page
    assert "999 further rows" in page
    assert pl.read_csv(next(Path("out/tables").glob("*-long.csv"))).height == 999


def rewritten(change):
    document = json.loads(Path("out/results.json").read_text())
    Path("out/results.json").write_text(json.dumps(change(document)))
    return cli("report", "out=out")


@pytest.mark.slow
def test_a_released_report_keeps_counts_back_and_lists_its_assurances(visit):
    def release(document):
        counts = ("subjects", "eligible", "events", "development", "test", "test_events", "unused")
        cohort = document["cohorts"][0] | dict.fromkeys(counts) | {"excluded": {"too young": None}}
        lists = ("tasks", "metrics", "scores", "comparisons", "execution", "failures", "scoring", "packages")
        assurances = [{"topic": "Isolation", "statement": "It was waived.", "enforced": False}]
        kept = {name: document[name] for name in ("format", "spend", *lists)}
        return kept | {"cohorts": [cohort], "assurances": assurances, "released": True}

    report()
    done, page = rewritten(release), visit(Path("out"))
    assert "Isolation (NOT enforced): It was waived." in done.stdout
    assert page.locator(".assurances tbody td").all_inner_texts() == ["NO", "It was waived."]
    assert set(page.locator(".flow td").all_inner_texts()) == {"not shown"}


def test_results_of_the_first_release_still_make_a_report():
    def first_release(document):
        def old(records, *new):
            return [{key: value for key, value in record.items() if key not in new} for record in records]

        kept = {name: document[name] for name in ("format", "cohorts", "metrics", "failures", "spend", "packages")}
        kept |= {name: old(document[name], "group", "share") for name in ("scores", "comparisons")}
        kept["execution"] = old(document["execution"], "median_model_seconds", "p95_model_seconds")
        return kept | {"tasks": old(document["tasks"], "kind"), "scoring": old([document["scoring"]], "baseline")[0]}

    report()
    done = rewritten(first_release)
    assert "scored Uno's C 1.000" in done.stdout
    assert "Warning" not in done.stderr


def test_the_documented_scorer_runs():
    Path("spread.py").write_text((ROOT / "docs/how-to/plugins.md").read_text().split("```python\n")[3].split("```")[0])
    harness.score(LABELS, LABELS.select("subject_id", days=5), plugin="spread.py", bootstrap=0, out="out")
    assert "A model gave everyone the same answer." in Path("out/report.html").read_text()
    assert len(list(Path("out").glob("*/*-spread.*"))) == 4
