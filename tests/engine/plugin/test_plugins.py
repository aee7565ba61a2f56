import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, cli, plugin, study

import harness


@pytest.mark.slow
def test_new_plugins_install_pass_their_tests_and_are_listed(tmp_path):
    names = {"predictor": "my_rule", "scorer": "my_error", "task": "my_task"}
    for kind, name in names.items():
        cli("new-plugin", name, "--kind", kind)
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation", "--target", "site"]
    subprocess.run([*install, *(f"./{name}" for name in names.values())], check=True)
    installed = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", *names.values()], env=installed, capture_output=True, text=True
    )
    assert "3 passed" in tests.stdout
    listed = cli("list", env=installed).stdout
    assert all(f"(from {name}_plugin)" in listed for name in names.values())
    assert "already exists" in cli("new-plugin", "my_rule", status=2).stderr


def test_one_broken_installed_plugin_stops_no_other(tmp_path):
    Path("broken-1.dist-info").mkdir()
    Path("broken-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: broken\nVersion: 1\n")
    Path("broken-1.dist-info/entry_points.txt").write_text("[harness]\nbroken = absent_module\n")
    done = cli("list", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert "broken was skipped: ModuleNotFoundError" in done.stderr
    assert all(name in done.stdout for name in ("os_lung", "text_probe", "uno_c", "simulated"))


@pytest.mark.parametrize(
    ("body", "name", "message"),
    [
        ("x = 1 / 0", "mine", r"mine.py, line 7: ZeroDivisionError"),
        ("class Options: pass\ndef predict(self, case): 1", "mine", "must be a subclass of harness.Options"),
        ("pass", "mine", "defines neither predict nor predict_many"),
        ("def predict(self, case): return 1", "cox", "registered twice, by onco-harness and cox.py"),
    ],
)
def test_a_wrong_plugin_file_is_bad_input(body, name, message):
    with pytest.raises(harness.InputError, match=message):
        harness.run(**study(plugin=plugin(body, name), model=name))


def test_registering_imports_no_heavy_library():
    script = "import sys; from harness.plugin.registry import Registry; Registry(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "harness_scorers" in modules
    assert not {"numba", "pandas", "scipy", "sklearn", "sksurv"}.intersection(modules)


@pytest.mark.parametrize("folder", ["harness", "plugins", "scorers", "tasks"])
def test_built_ins_use_only_the_public_api_and_the_engine_none_of_them(folder):
    nodes = [node for path in (ROOT / folder).rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    assert {
        name
        for name in imported
        if name.startswith("harness") and not (folder == "harness" and name.startswith("harness."))
    } <= {"harness"}


def test_a_case_gives_the_latest_value_and_its_text():
    rows = [(None, "SEX", None, "female"), (-9, "LAB", 3.5, None), (0, "LAB", 4, "g/dl"), (0, "LAB", None, None)]
    case = harness.Case(
        "a", [dict(zip(("day", "code", "numeric_value", "text_value"), row, strict=True)) for row in rows]
    )
    assert (case.value("lab"), case.value("SEX"), case.value("AGE")) == (4, "female", None)
    assert case.text() == "Undated\nSEX: female\nDay -9\nLAB: 3.5\nDay 0\nLAB: 4 g/dl\nLAB"
    assert harness.Cases([case, harness.Case("b", []), case]).events["case"].to_list() == [0] * 4 + [2] * 4


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("logistic", "the predictor 'logistic' is for class outcomes; for time_to_event choose from .*cox"),
        ("my_model", "unknown predictor 'my_model'; choose from"),
        ("openai", "did you mean 'openai/NAME'"),
    ],
)
def test_a_model_that_cannot_be_found_says_why(model, message):
    with pytest.raises(harness.InputError, match=message):
        harness.plan(**study(model=model))


def test_the_list_tells_apart_predictors_of_one_name():
    forests = [line for line in cli("list").stdout.splitlines() if line.startswith("  forest ")]
    assert sorted(line.rpartition(" ")[2] for line in forests) == ["[class]", "[time_to_event]"]
