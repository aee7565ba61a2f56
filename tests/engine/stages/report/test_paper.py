"""What a journal asks for: the models, the Methods text and the checklists."""

import html
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from blind_support import everything_in, execute
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv
from stand_in import KEY
from support import study
from table_support import cohort, data, labels, scored

import harness
from harness.stages.report import saved_figures
from harness.stages.score.model_settings import largest_coefficients, settings_record

TRIPOD_AI = (
    "1 2 3a 3b 3c 4 5a 5b 6a 6b 6c 7 8a 8b 8c 9a 9b 9c 10 11 12a 12b 12c 12d 12e 12f 12g 13 14 15 16 17 "
    "18a 18b 18c 18d 18e 18f 19 20a 20b 20c 21 22 23a 23b 24 25 26 27a 27b 27c"
)
TRIPOD_LLM = (
    "1 2 3a 3b 4 5a 5b 5c 5d 5e 6a 6b 6c 6d 6e 7a 7b 7c 7d 7e 8a 8b 8c 9a 9b 10 11 12 13 14a 14b 14c 14d 14e 14f 15 "
    "16a 16b 16c 16d 17 18 19a 19b 19c 19d 19e 19f 19g"
)


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(
        saved_figures, "render", lambda *_: '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1 1"/>'
    )


def answers(folder, name):
    return dict(pl.read_csv(Path(folder, "tables", f"{name}.csv"), infer_schema=False)["Item", "Answer"].rows())


def text_of(folder):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", Path(folder, "report.html").read_text())).split())


def test_the_methods_text_has_the_runs_own_figures(breast):
    text = (breast.out / "tables/methods.md").read_text()
    (found,) = breast["detectable"]
    for part in (
        "272 patients for development and 619 for testing",
        "The horizon was day 1,826.",
        "1,000 bootstrap resamples",
        "correction for 6 comparisons",
        r"charged at \$1.00 an hour",
        f"could detect is {found['smallest_difference']:.3f}",
    ):
        assert part in text
    assert not re.search(r"\$[a-z]|None", text)


def test_the_checklist_has_the_published_numbers_and_leaves_the_rest_to_the_authors(breast):
    items = answers(breast.out, "tripod-ai")
    assert list(items) == TRIPOD_AI.split()
    assert "185 events" in items["10"]
    assert items["17"] == items["18a"] == "For the authors."
    assert not (breast.out / "tables/tripod-llm.csv").exists()


def test_a_language_model_is_described_as_it_was_asked(server, undrawn):
    model = server.model("openai", effort="low", ask="both", exclude="DIAGNOSIS//*", system="Be <b>brief</b>.\nSecret.")
    harness.predict(out=harness.prepare(**study(model=[model, "random"], budget=100, limit=12)))
    execute("run/journal.sqlite", "UPDATE calls SET sent_at = 1700000000")
    results = harness.score(out="run")
    harness.report(out="run")

    described = results["model_settings"][0]
    settings = {each["name"]: each["value"] for each in described["settings"]}
    before, after = settings["prompt"].split("[the patient's record]")
    sent = json.dumps(server.calls[0].body)
    assert json.dumps(before)[1:-1] in sent
    assert json.dumps(after)[1:-1] in sent
    assert described["variables"] == ["LINE_OF_THERAPY", "N", "NOTE"]
    page = text_of("run")
    assert "Be <b>brief</b>." in page
    assert "queried openai/gpt-5.6-sol at effort low on 2023-11-14; the replies came from gpt-5.6-sol" in page
    assert "We asked llm for the probability of the event by the horizon as well." in page
    assert KEY not in page
    assert list(answers("run", "tripod-llm")) == TRIPOD_LLM.split()

    harness.release(out="run", to="public", alias={"llm": "A"})
    private = (b"Secret", b"gpt", b"2023-11-14", b"LINE_OF_THERAPY", b"DIAGNOSIS", b"127.0.0.1", b"At risk", b"frozen")
    assert [word for word in private if word in everything_in("public")] == []
    assert "Statistical analysis." in text_of("public")


def test_the_coefficients_are_those_of_scikit_survival():
    frame = cohort(200).drop("stage").with_row_index("id")
    results = scored(data(frame), model={"use": "cox", "alpha": 5})
    development = frame.filter(~pl.col("id").cast(pl.String).is_in(labels()["subject_id"].implode()))
    features = development["marker", "age"].to_numpy()
    outcomes = Surv.from_arrays(development["status"].to_numpy(), development["time"].to_numpy())
    expected = CoxPHSurvivalAnalysis(alpha=5).fit((features - features.mean(0)) / features.std(0), outcomes).coef_
    found = results["model_coefficients"]
    assert [(term["variable"], term["form"]) for term in found] == [("marker", "number"), ("age", "number")]
    assert [term["coefficient"] for term in found] == pytest.approx(expected, abs=1e-4)
    (described,) = results["model_settings"]
    assert timedelta(0) <= datetime.now(UTC) - datetime.fromisoformat(f"{described['last_day']}T00:00Z") < timedelta(2)


def test_rare_codes_and_free_text_are_not_named():
    row = pl.int_range(120)
    frame = cohort().with_columns(
        site=pl.when(row < 10).then(pl.lit("Rareville")).otherwise(pl.lit("North")),
        remark=pl.when(row < 60).then(pl.lit("Seen by Dr Quill")),
        Oddity=pl.when(row % 12 == 0).then(row),
    )
    results = scored(data(frame.drop("age", "stage")), split={"folds": 2})
    terms = {(term["variable"], term["form"], term["level"]) for term in results["model_coefficients"]}
    assert {("site", "level", "North"), ("site", "level", None), ("remark", "level", None)} <= terms
    assert (None, "present", None) in terms
    (described,) = results["model_settings"]
    assert (described["variables"], described["variable_count"]) == (["marker", "remark", "site"], 4)
    assert not re.search("rareville|quill|oddity", json.dumps(dict(results)), re.IGNORECASE)


def test_coefficients_are_averaged_over_fits_and_malformed_ones_are_left_out():
    def term(value):
        return {"code": "age", "form": "number", "value": value}

    fits = [
        {"coefficients": [term(0.2), term("x"), term(np.nan), 3]},
        {"coefficients": [term(0.4)]},
        {"coefficients": 1},
    ]
    (found,) = largest_coefficients({}, fits, ["AGE"], [])
    assert (found["variable"], found["coefficient"]) == ("AGE", pytest.approx(0.2))


def test_an_estimator_shows_its_parameters_but_no_data():
    model = {"use": CoxPHSurvivalAnalysis(alpha=np.array([0.123, 0.123]), ties="efron"), "exclude": "stage"}
    (described,) = scored(data(), model=[model])["model_settings"]
    settings = {each["name"]: each["value"] for each in described["settings"]}
    assert (settings["estimator"], settings["ties"]) == ("CoxPHSurvivalAnalysis", "efron")
    assert "alpha" not in settings


def test_predictions_made_elsewhere_get_their_follow_up_and_no_claim_about_their_inputs(undrawn):
    rows = cohort().select(subject_id=pl.int_range(120), days="time", event="status", risk_score="marker")
    results = harness.score(rows.drop("risk_score"), rows["subject_id", "risk_score"], bootstrap=0, out="out")
    at_risk = next(
        row for row in results["characteristics"] if (row["variable"], row["level"]) == ("At risk", "day 365")
    )
    assert at_risk["test"]["patients"] == (rows["days"] >= 365).sum()
    text = Path("out/tables/methods.md").read_text()
    assert "Median follow-up" in text
    assert "what their models saw was not checked" in text
    assert "Models were given" not in text


def test_a_large_family_of_codes_takes_one_name():
    codes = {f"GENE//{number}": 90 for number in range(500)} | {"AGE": 80, "LAB//Hb": 70, "RARE": 3}
    line = {"description": {}, "fitted": True, "repetitions": 1}
    record = settings_record({}, line, codes, [], [], smallest=11)
    assert record["variables"] == ["AGE", "GENE//*", "LAB//Hb"]
    assert (record["variable_count"], record["unnamed_variables"]) == (503, 1)
