import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import polars as pl
import pytest
from classes import class_study, sample, samples
from score_tables import CLASSES, kth_true_score, score_table, scored, sets_at
from support import ROOT, cli, plugin, row, table

import harness
from harness.calibration.apply import apply_calibration
from harness.calibration.calibrate import save_calibration
from harness.progress import Progress

TOOL = """
import csv, json, sys
for line in sys.stdin:
    message, reply = json.loads(line), {}
    if message["step"] == "predict":
        rows = [row for row in csv.DictReader(open(message["folder"] + "/events.csv")) if row["code"] == "X"]
        values = {row["case_id"]: float(row["numeric_value"]) for row in rows}
        scores = {id: [1 / (1 + abs(x - mean)) for mean in (0, 2)] for id, x in values.items()}
        reply = {"answers": {id: scores.get(id, {"error": "no X", "final": True}) for id in message["cases"]}}
    print(json.dumps(reply), flush=True)
"""
BRIGHTNESS = """
kinds, deterministic = ("class",), True

def fit(self, cases, labels):
    self.mean = np.mean([self.shade(case) for case in cases])

def shade(self, case):
    import PIL.Image
    return np.mean(PIL.Image.open(case.images[0].file))

def predict(self, case):
    return 0.5 + np.array([-1, 1]) * (self.shade(case) - self.mean) / 512
"""


def calibrate(**choice):
    return save_calibration({"out": "run", "to": "lab.json"} | choice)


def apply(data, file="lab.json", **settings):
    return apply_calibration(file, {"data": data, "to": "sets.csv"} | settings, Progress())


def typed(**settings):
    return scored(**class_study(split={"development": 0.7}, scoring={"alpha": 0.2, "bootstrap": 0}) | settings)


def assert_as_in_the_run(sets, results, model):
    """The run's test subjects, applied as new samples, get the scores and sets that they had."""
    before = pl.read_csv("run/sets.csv", schema_overrides={"subject_id": pl.String}).filter(model=model, rule="overall")
    scores = results.predictions.filter(model=model).select("subject_id", "^score:.*$").sort("subject_id")
    again = sets.join(before, on="subject_id", how="semi").sort("subject_id")
    assert again["subject_id", "set"].equals(before["subject_id", "set"])
    np.testing.assert_allclose(again.select("^score:.*$"), scores.drop("subject_id"), atol=1e-6)


@pytest.fixture
def old():
    old = score_table()
    scored()
    return old


def test_a_score_tables_calibration_travels_alone(old):
    calibrate()
    assert "sample-" not in (text := Path("lab.json").read_text())
    assert str(Path.cwd()) not in text
    shutil.rmtree("run")
    new = score_table("new.csv", 50, seed=1).select("id", "predicted_class", *reversed(CLASSES))
    new.write_csv("new.csv")
    sets = apply("new.csv")
    expected = sets_at(new, kth_true_score(old.filter(dataset="north")))
    assert {id: (set, size) for id, set, size in sets["subject_id", "set", "size"].rows()} == {
        id: (",".join(names), len(names)) for id, names in expected.items()
    }
    assert pl.read_csv("sets.csv").equals(sets)
    new.head(1).write_csv("new.csv")
    assert apply("new.csv").equals(sets.head(1))


def test_the_rule_and_the_subjects_can_be_chosen(old):
    assert set(calibrate(subjects="all").thresholds.values()) == {kth_true_score(old)}
    thresholds = calibrate(rule="per_class").thresholds
    assert thresholds["B"] == kth_true_score(old.filter(dataset="north", known_class="B"))
    assert apply("scores.csv")["set"].str.contains("rare").all()


def test_after_cross_validation_only_a_model_without_a_fit_has_one_calibration():
    old = score_table()
    scored(split={"folds": 3})
    assert calibrate().thresholds["A"] == kth_true_score(old)
    typed(split={"folds": 3})
    with pytest.raises(harness.InputError, match="a calibration for each fold"):
        calibrate(model="nearest")


def test_a_failed_transfer_check_is_saved_with_the_thresholds():
    score_table(weak="south")
    scored()
    assert "did not transfer" in calibrate().cautions[0]


def test_other_classes_are_refused(old):
    calibrate()
    new = old.drop("known_class").with_columns(predicted_class=pl.lit("A"))
    new.drop("C").write_csv("fewer.csv")
    with pytest.raises(harness.InputError, match="no scores for C"):
        apply("fewer.csv")
    new.with_columns(D=1.0).write_csv("more.csv")
    with pytest.raises(harness.InputError, match="also scores D"):
        apply("more.csv")
    assert apply("more.csv", extra_classes="ignore")["set"].equals(apply("scores.csv")["set"])


def test_a_true_class_that_the_tool_never_scores_is_not_asked_for():
    names = {"A": "T-ALL", "B": "iAMP21", "C": "DUX4-r"}
    old = score_table().filter(pl.col("known_class").is_in(CLASSES)).drop("rare", "predicted_class").rename(names)
    old.with_columns(pl.col("known_class").replace(names | {"rare": "PAX5alt"})).write_csv("scores.csv")
    scored()
    assert calibrate().unscored == ["PAX5alt"]
    old.with_columns(known_class=None).write_csv("new.csv")
    assert apply("new.csv").height == old.height


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"to": "scores.csv"}, "would be overwritten"),
        ({"out": "run"}, "would be overwritten"),
        ({"model": "logistic"}, "differs in its name"),
        ({"seed": 1}, "fixed by the calibration"),
        ({"modle": "x"}, "did you mean 'model'"),
        ({"data": None}, "give the new samples"),
        ({"file": "scores.csv"}, "is no calibration"),
        ({"file": "absent.json"}, "cannot be read"),
    ],
)
def test_bad_settings_are_refused_and_nothing_is_lost(old, settings, message):
    calibrate()
    before = [Path(name).read_bytes() for name in ("scores.csv", "run/results.json")]
    with pytest.raises(harness.InputError, match=message):
        apply(**{"data": "scores.csv"} | settings)
    assert [Path(name).read_bytes() for name in ("scores.csv", "run/results.json")] == before


def test_calibrate_says_what_to_choose():
    typed(scoring={"alpha": [0.2, 0.3], "bootstrap": 0})
    for choice, message in (
        ({}, "give model=nearest or model=cut"),
        ({"model": "cut"}, "give alpha=0.2 or alpha=0.3"),
        ({"model": "cut", "alpha": 0.1}, "no thresholds for alpha=0.1"),
        ({"model": "cut", "alpha": 0.2, "to": "typed.yaml"}, "would be overwritten"),
    ):
        with pytest.raises(harness.InputError, match=message):
            calibrate(**choice)


@pytest.mark.slow
def test_a_fitted_model_is_fitted_again_on_the_same_samples():
    results = typed()
    calibrate(model="nearest")
    strangers = [*sample("=new", 2.0, "no such class"), row("late", 0, "SAMPLE")]
    sets = apply(samples(60, strangers).with_columns(split=pl.lit("train")))
    assert_as_in_the_run(sets, results, "nearest")
    assert sets.filter(subject_id="=new")["set"].item() == "B"
    assert sets.filter(subject_id="late")["status", "set"].row(0) == ("excluded", None)
    assert "\n'=new," in Path("sets.csv").read_text()

    Path("run").rename("moved")
    with pytest.raises(harness.InputError, match="give run="):
        apply(samples(), plugin="nearest.py")
    assert apply(samples(60, strangers), run="moved").equals(sets)
    typed(seed=1)
    with pytest.raises(harness.InputError, match="does not hold the samples"):
        apply(samples())
    typed()  # the same study, under another salt
    assert apply(samples(60, strangers)).equals(sets)


def test_a_sample_without_its_few_measurements_is_warned_of(old, caplog):
    scored(model={"use": "forest", "trees": 5})
    calibrate()
    old.with_columns(pl.when(pl.int_range(pl.len()) > 1).then(pl.col(CLASSES))).write_csv("new.csv")
    apply("new.csv")
    assert "2 of the samples lack most of the measurements" in caplog.text


def test_an_edited_plugin_is_refused():
    typed()
    calibrate(model="cut")
    Path("cut.py").write_text(Path("cut.py").read_text().replace("> 1", "> 1.5"))
    with pytest.raises(harness.InputError, match="differs in its code"):
        apply(samples())


def test_a_command_is_run_and_its_failure_gets_every_class():
    Path("tool.py").write_text(TOOL)
    results = typed(model={"use": "command", "run": [sys.executable, "tool.py"]})
    calibrate()
    data = samples(60, [line for line in sample("blank", 0) if line[2] != "X"])
    sets = apply(data)
    assert_as_in_the_run(sets, results, "command")
    assert sets.filter(subject_id="blank")["status", "set"].row(0) == ("error", "A,B")
    Path("tool.py").write_text(TOOL.replace("(0, 2)", "(0, 3)"))
    with pytest.raises(harness.InputError, match="differs in its"):
        apply(data)


@pytest.mark.slow
def test_development_embeddings_and_images_are_fitted_on_again():
    def files(name, ids):
        for n in ids:
            PIL.Image.new("L", (40, 30), 2 * n + 100 * (n % 3 == 0)).save(f"{n}.png")
        pl.DataFrame([{"subject_id": f"s{n}", "a": np.sin(n) + (n % 3 == 0), "b": n % 7} for n in ids]).write_csv(name)
        pictures = table([row(f"s{n}", 0, "IMAGE", modality="radiology") for n in ids])
        pictures = pictures.with_columns(path=pl.Series([str(Path(f"{n}.png").absolute()) for n in ids]))
        return pl.concat([samples().join(pictures, on="subject_id", how="semi"), pictures], how="diagonal")

    plugins = [*class_study()["plugin"], plugin(BRIGHTNESS)]
    results = typed(
        data=files("old.csv", range(60)), plugin=plugins, model=["mine", {"use": "embeddings", "file": "old.csv"}]
    )
    new = files("new.csv", [int(id[1:]) for id in results.predictions["subject_id"].unique()])
    for name, settings in (("mine", {}), ("embeddings", {"model": {"use": "embeddings", "file": "new.csv"}})):
        calibrate(model=name)
        assert_as_in_the_run(apply(new, **settings), results, name)
    with pytest.raises(harness.InputError, match="needs a file"):
        apply(new)


def test_new_samples_are_never_looked_up_in_the_studys_own_output_file():
    old = pl.DataFrame({"id": range(40), "Ph": [0.9, 0.1] * 20, "DUX4": [0.1, 0.9] * 20, "HLF": 0.05})
    old = old.with_columns(Pred=pl.Series(["Ph", "DUX4"] * 20))
    old.write_csv("old.csv")
    old.select("id", subtype="Pred").write_csv("labels.csv")
    scored(data="labels.csv", model={"use": "allsorts", "output": "old.csv"}, split={"folds": 2})
    calibrate()
    new = old[1].with_columns(id=0)
    new.write_csv("new.csv")
    assert apply("new.csv")["subject_id", "set", "call"].rows() == [("0", "DUX4-r", "DUX4-r")]
    with pytest.raises(harness.InputError, match="Give its output"):
        apply("labels.csv")
    new.drop("HLF").write_csv("fewer.csv")
    with pytest.raises(harness.InputError, match="its file lacks SCORE//HLF"):
        apply("labels.csv", model={"use": "allsorts", "output": "fewer.csv"})


@pytest.mark.slow
def test_a_matrix_with_other_genes_or_on_another_scale_is_refused():
    random, genes = np.random.default_rng(0), [f"ENSG{n:011}" for n in range(300)]
    values = random.normal(6, 1, (300, 80)) + np.outer(random.normal(0, 0.2, 300), np.arange(80) % 2)
    matrix = pl.DataFrame(values, [f"s{n}" for n in range(80)], orient="row").insert_column(0, pl.Series("gene", genes))
    matrix.write_csv("old.csv")
    pl.DataFrame({"id": matrix.columns[1:], "subtype": ["T-ALL", "iAMP21"] * 40}).write_csv("labels.csv")
    results = scored(data={"use": "old.csv", "labels": "labels.csv"}, model="logistic", split={"development": 0.7})
    calibrate()
    assert_as_in_the_run(apply("old.csv"), results, "logistic")
    matrix["gene", "s1"].write_csv("one.csv")
    assert apply("one.csv")["subject_id"].to_list() == ["s1"]
    for changed, message in (
        (matrix.with_columns(pl.col("gene").str.replace("ENSG0", "ENSG1")), "lacks 300 of the 300"),
        (matrix.with_columns(pl.exclude("gene").exp()), "outside the range"),
        (matrix.with_columns(s3=pl.when(pl.int_range(300) < 9).then("s3")), "'s3' lacks most"),
    ):
        changed.write_csv("new.csv")
        with pytest.raises(harness.InputError, match=message):
            apply("new.csv")


def test_an_altered_file_is_refused(old):
    saved = calibrate().model_dump()
    for change, message in (
        ({"calibration_format": 2, "later": 1}, "newer format 2, and this release reads 1; upgrade"),
        ({"calibration_format": "one"}, "is no calibration"),
        ({"thresholds": {"A": 0.5, "B": 7}}, "thresholds.B"),
        ({"study": {"plugin": "other.py"}}, "'plugin' does not belong"),
        ({"task": {}}, "lab.json: task"),
    ):
        Path("lab.json").write_text(json.dumps(saved | change))
        with pytest.raises(harness.InputError, match=message):
            apply("scores.csv")


@pytest.mark.slow
def test_the_documented_commands_and_python_calls_run():
    page = (ROOT / "docs/how-to/prediction-sets.md").read_text().partition("## Sets for new samples")[2]
    score_table("validated.csv")
    score_table("new.csv", 30, seed=1).drop("known_class").write_csv("new.csv")
    commands, python = (re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1] for language in ("sh", "python"))
    *_, done = [cli(*shlex.split(line)[1:]) for line in commands.splitlines()]
    assert "One class" in done.stdout
    written = pl.read_csv("sets.csv")
    exec(python, names := {})
    assert written.height == 30
    assert names["sets"].equals(written)
