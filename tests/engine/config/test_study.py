import re
from pathlib import Path

import pytest
from support import ROOT, patients, plugin

import harness
from harness.config.study_file import gather
from harness.inputs.yaml_files import parse_overrides


def test_overrides_take_dotted_keys_yaml_values_and_commas():
    words = ["task=a,b", "scoring.bootstrap=10", "data=simulated", "data.subjects=50", "out=2024", "model={use: cox}"]
    assert parse_overrides([*words, "split.development=010,no"]) == {
        "task": ["a", "b"],
        "scoring": {"bootstrap": 10},
        "data": {"use": "simulated", "subjects": 50},
        "out": "2024",
        "model": {"use": "cox"},
        "split": {"development": ["010", "no"]},
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "os_brest"}, "unknown task 'os_brest'; did you mean 'os_breast'?"),
        ({"model": "forrest"}, "did you mean 'forest'?"),
        ({"repetitons": 2}, "did you mean 'repetitions'?"),
        ({"scoring": {"horizon": 2}}, "scoring: unknown key 'horizon'; did you mean 'horizon_days'?"),
        ({"scoring": {"metrics": "harrel_c"}}, "did you mean 'harrell_c'?"),
        ({"model": {"use": "cox", "alfa": 1}}, "model cox: unknown key 'alfa'; did you mean 'alpha'?"),
        ({"model": {"use": "cox", "api_key": "x"}}, "keys come from the environment"),
        ({"model": {"use": "cox", "headers": {"Authorization": "x"}}}, "keys come from the environment"),
        ({"data": {"use": "simulated", "url": "db://me:pw@host"}}, "'url' would be saved"),
        ({"data": "x" * 300 + ".csv"}, "does not exist"),
        ({"model": ["cox", "cox"]}, "two models are named 'cox'"),
        ({"data": "simulate"}, "did you mean 'simulated'?"),
        ({"data": "nowhere/events.csv"}, "does not exist"),
        ({"evidence": "ehr+path"}, "did you mean 'ehr+pathology'?"),
        ({"split": {"development": 1}}, "share of at least 0 and below 1"),
        ({"repetitions": 0}, "repetitions: input should be greater than or equal to 1"),
        ({"task": []}, "give a task"),
        ({"sample": {"controls": True}}, "sample.controls: expected a number, not true"),
        ({"budget": True}, "budget: expected a number, not true"),
        ({"scoring": {"horizon_days": True}}, "scoring.horizon_days: expected a number, not true"),
        ({"sample": 3}, "sample: expected keys and values, such as sample.controls=VALUE"),
        ({"controls": 3}, "unknown key 'controls'; did you mean 'sample.controls'?"),
    ],
)
def test_a_wrong_setting_is_named_before_anything_is_written(settings, message):
    with pytest.raises(harness.InputError, match=re.escape(message)):
        harness.run(**{"task": "os_breast"} | settings)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task: a\ntask: b", "line 2: the key 'task' is given twice"),
        ("task: [a\nseed: 1", "line 2: not valid YAML"),
        ("- a", "expected lines of the form"),
        ("seed: many", "seed: input should be a valid integer"),
        ("task: " + "[" * 5000 + "]" * 5000, "nested more than 20"),
        ("a: &a [*a]", "nested more than 20"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "more than 100,000"),
    ],
    ids=range(7),
)
def test_a_wrong_study_file_is_named(text, message):
    Path("study.yaml").write_text(text)
    with pytest.raises(harness.InputError, match=f"study.yaml.*{message}"):
        harness.run("study.yaml")


def test_paths_in_a_study_file_are_relative_to_it():
    (home := Path("elsewhere")).mkdir()
    patients().write_parquet(home / "events.parquet")
    (home / "days.txt").write_text("12")
    (home / "own.yaml").write_text((ROOT / "tasks/os_breast.yaml").read_text())
    body = """
    class Options(harness.Options):
        file: Path
    def predict(self, case):
        return int(self.options.file.read_text())
    """
    plugin(body).rename(home / "mine.py")
    (home / "study.yaml").write_text(
        "task: own.yaml\ndata: events.parquet\nplugin: [mine.py]\nmodel: [{use: mine, file: days.txt}]\n"
        "out: run\nlimit: 9"
    )
    results = harness.run(home / "study.yaml", limit=4)
    assert results.out == (home / "run").absolute()
    assert results.predictions["task", "value"].rows() == [("own", 12)] * 4
    assert harness.score(out=harness.predict(home / "study.yaml", limit=4)).predictions.equals(results.predictions)


def test_another_design_keeps_the_files_shares_and_a_reference_may_start_at_home():
    Path("study.yaml").write_text("split: {development: 0.5, shares: [0.2]}\nscoring: {reference: ~/labels.csv}\n")
    settings = gather("study.yaml", {"split": {"folds": 3}})
    assert settings["split"] == {"shares": [0.2], "folds": 3}
    assert settings["scoring"]["reference"] == str(Path.home() / "labels.csv")
