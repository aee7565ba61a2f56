import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import ROOT, cli, score_of

import harness
from harness_plugins.ordinal.synthetic import SyntheticOrdinal

EXAMPLES = ROOT / "examples/ordinal"


def synthetic(**options):
    """The features, and the grades as numbers."""
    dataset = SyntheticOrdinal(SyntheticOrdinal.Options(subjects=2000, features=10, **options)).load()
    grades = dataset.events.filter(code="GRADE")["text_value"].str.slice(1).cast(int).to_numpy()
    return dataset.events["numeric_value"].drop_nulls().to_numpy().reshape(2000, 10), grades


def linear_fit(**options):
    features, grades = synthetic(**options)
    coefficients, (residual,), *_ = np.linalg.lstsq(features, grades - 2.5)
    return coefficients, 1 - residual / len(grades) / grades.var()


def test_each_option_of_the_synthetic_source_does_what_it_says():
    assert np.bincount(synthetic()[1]).tolist() == [0, 500, 500, 500, 500]
    # Cutting a normal score into quartiles keeps 86% of its variance.
    assert [linear_fit(noise=noise)[1] for noise in (0, 0.5, 1)] == pytest.approx([0.86, 0.43, 0], abs=0.04)
    assert linear_fit(noise=0, nonlinearity=1)[1] < 0.15
    assert abs(linear_fit(sparsity=0.8)[0][2:]).max() < 0.04
    variances = np.linalg.eigvalsh(np.cov(synthetic(rank=2)[0].T))
    assert variances[-2:].sum() / variances.sum() == pytest.approx(0.92, abs=0.02)


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"data": {"use": "synthetic_ordinal", "rank": 21}}, "rank may not exceed"),
        ({"data": {"use": "synthetic_ordinal", "subjects": 10**6, "features": 500}}, "at most 20,000,000"),
        ({"model": {"use": "mlp", "loss": "ordinal"}}, "expected_cost"),
    ],
)
def test_bad_options_are_refused(study, message):
    with pytest.raises(harness.InputError, match=message):
        harness.plan(task=EXAMPLES / "synthetic_grade.yaml", **study)


def test_only_the_network_learns_a_curved_score():
    data = {"use": "synthetic_ordinal", "subjects": 2000, "features": 4, "nonlinearity": 1}
    results = harness.run(task=EXAMPLES / "synthetic_grade.yaml", data=data, scoring={"bootstrap": 0})
    assert results["cohorts"][0]["simulated"]
    error = {model: score_of(results, model, metric="class_mae")["value"] for model in results.execution["model"]}
    assert error["mlp"] < 0.5
    assert error["proportional_odds"] > 0.8
    assert error["middle"] == pytest.approx(1, abs=0.1)


@pytest.mark.slow
def test_the_learning_curve_example(capsys):
    main = runpy.run_path(EXAMPLES / "loss_by_training_size.py")["main"]
    main(["linear", "ova", "--subjects", "800", "--repeats", "2", "--shares", "0.1", "0.99"])
    assert "The mean of the synthetic sets" in capsys.readouterr().out
    gains = pl.read_csv("runs/ordinal/gains.csv").filter(metric="accuracy")
    assert gains.height == 2 * 5 * 3
    assert gains["baseline"].unique().to_list() == ["cross_entropy"]
    few, many, _ = gains.filter(data="linear", model="middle").sort("share")["difference"]
    assert many < few < 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    re.findall(
        r"^harness (run task=(?:survival_quartile|examples/ordinal).*)",
        (ROOT / "docs/how-to/classes.md").read_text(),
        re.MULTILINE,
    ),
)
def test_the_documented_commands_run(command):
    Path("examples").symlink_to(ROOT / "examples")
    assert "FAILED" not in cli(*shlex.split(command), "out=run").stdout
    assert "Confusion matrices" in Path("run/report.html").read_text()
