"""Every built-in predictor's answers to fixed inputs, under its `answers_version`.

Saved predictions and calibrations stay valid while that version stays the same. If a test here fails, the model answers
differently: raise its version, and run this file with RECORD_ANSWERS=1 and `-m ""`. That records only new versions.
"""

import hashlib
import itertools
import json
import math
import os
import sys
from pathlib import Path

import leukaemia_support as leukaemia
import numpy as np
import polars as pl
import pytest
from classes import TASK, samples
from support import ROOT, patients, row, study, table

import harness
from harness.plugin.registry import Registry
from harness_plugins.baselines import Probe

RECORDED = Path(__file__).with_name("answers_by_version")
BUILT_IN = {
    f"{item.name.removesuffix('/*')}-{item.value.kinds[0]}": item
    for item in Registry().serving("predictor")
    if item.origin == "onco-harness"
}


def answers(results):
    """The first six patients' answers, as numbers."""
    assert set(results.predictions["status"]) == {"accepted"}
    rows = results.predictions.sort("subject_id").select(
        pl.exclude("horizon_days", "^risk(:.*)?$")
    )  # `value` sums a curve
    return rows.select(pl.col(pl.Float64)).head(6).fill_null(0).to_numpy().ravel().tolist()


def predicted(**settings):
    settings = {"split": {"development": 0.6}, "scoring": {"bootstrap": 0}, "out": "run"} | settings
    return answers(harness.score(out=harness.predict(out=harness.prepare(**settings))))


def widened(events, columns):
    """With numbers of several shapes, some of them missing, and a category."""
    random, rows = np.random.default_rng(0), []
    for subject in events["subject_id"].unique(maintain_order=True):
        # By products, since a power differs in its last bit between CPUs, and `random` goes by the record's hash.
        drawn = zip(random.normal(3, 1, columns).tolist(), itertools.cycle([1, 2, 4]))
        numbers = [math.prod([number] * power) for number, power in drawn]
        rows += [row(subject, 0, f"LAB{n}", number) for n, number in enumerate(numbers) if random.random() > 0.1]
        rows.append(row(subject, 0, "GROUP", text="xyz"[random.integers(3)]))
    return pl.concat([events, table(rows)])


def on_kind(kind, model, columns=6):
    settings = {"audit": {"allow": "*"}}
    if kind == "time_to_event":
        return predicted(task="os_breast", data=widened(patients(80), columns), model=model, **settings)
    task = TASK.replace("hits", "accuracy") % f"{{kind: {kind}, label: TYPE, classes: [A, B]}}"
    Path("typed.yaml").write_text(task)
    return predicted(task="typed.yaml", data=widened(samples(80), columns), model=model, **settings)


def language_model(name, request):
    """Also a hash of what it sends: the prompts, and the fields that can change a reply."""
    server = request.getfixturevalue("server")
    results = predicted(**study(model=server.model(name), budget=10, limit=1))
    (call,) = server.calls
    body = {key: value for key, value in call.body.items() if not key.startswith("stream")}
    return [*results, *hashlib.sha256(json.dumps(body, sort_keys=True).encode()).digest()[:6]]


def probe(name, request):
    pytest.importorskip("torch", reason="needs the foundation extra")
    import tiny_models

    return on_kind("time_to_event", {"use": f"probe/{tiny_models.save('bert', Path('bert').absolute())}", "alpha": 10})


def open_model(name, request):
    pytest.importorskip("llguidance", reason="needs the foundation extra")
    import tiny_models

    model = {"use": f"hf/{tiny_models.save_chat(Path('chat').absolute())}", "logprobs": True}
    out = harness.predict(out=harness.prepare(**study(model=model, limit=3)))
    return harness.score(out=out, bootstrap=0).predictions.sort("subject_id")["risk"].to_list()


def embeddings(name, request):
    rows = {"subject_id": [f"p{n}" for n in range(80)], "a": range(80), "b": np.cos(np.arange(80))}
    pl.DataFrame(rows).write_csv("vectors.csv")
    return on_kind("time_to_event", {"use": "embeddings", "file": "vectors.csv"})


def command(name, request):
    data = patients().with_columns(
        pl.col("code").replace("N", "AGE"), pl.col("numeric_value") + 40 * (pl.col("code") == "N")
    )
    model = {"use": "command", "run": [sys.executable, str(ROOT / "examples/commands/age_rule.py")]}
    return predicted(task="os_breast", data=data, model=model)


def leukaemia_tool(name, request):
    if name == "allium":
        data, model = leukaemia.cohort(np.log2(leukaemia.counts()), leukaemia.ENSEMBL), leukaemia.allium()
    elif name == "allsorts":
        data = leukaemia.cohort(leukaemia.counts(), leukaemia.SYMBOLS)
        model = leukaemia.allsorts(request.getfixturevalue("monkeypatch"))
    elif name == "allcatchr":  # from its output, since running it needs R
        text = "sample,Prediction,Confidence,ML_DUX4,NN_DUX4,ML_HLF,NN_HLF\na,DUX4,high-confidence,0.9,0.7,0.1,0.2\n"
        data = leukaemia.write("labels.csv", "id,subtype\na,DUX4-r\n")
        model = {"use": name, "output": leukaemia.write("output.csv", text)}
    else:
        text = "id,BCR::ABL1,DUX4-r,known_class\na,0.9,0.2,BCR::ABL1\nb,0.3,0.6,DUX4-r\n"
        data, model = {"use": leukaemia.write("scores.csv", text)}, name
    return answers(leukaemia.run(data, model))


def python_objects(name, request):
    """The classes that `python/*` gives have its version."""
    from sksurv.ensemble import RandomSurvivalForest

    from harness_plugins.objects import Estimator, PythonObject, functions

    assert Estimator.answers_version == functions.Function.answers_version == PythonObject.answers_version
    found = []
    for model in (RandomSurvivalForest(5), lambda case: 1 + case.value("N")):
        settings = {"model": {"use": model, "include": ["N", "LAB*"]}, "out": "run"}
        harness.prepare(task="os_breast", data=widened(patients(80), 3), split={"development": 0.6}, **settings)
        found += answers(harness.score(out=harness.predict(**settings), bootstrap=0))
    return found


SPECIAL = {
    **dict.fromkeys(["openai", "anthropic", "google", "chat"], language_model),
    **dict.fromkeys(["allium", "allsorts", "allcatchr", "scores"], leukaemia_tool),
    "probe": probe,
    "hf": open_model,
    "embeddings": embeddings,
    "command": command,
    "python": python_objects,
    "column": lambda name, request: on_kind("time_to_event", "column/N"),
}


@pytest.mark.slow
@pytest.mark.parametrize("key", BUILT_IN)
def test_a_built_in_answers_as_its_version_says(key, request):
    name, predictor = key.partition("-")[0], BUILT_IN[key].value
    assert "answers_version" in vars(predictor)
    if name in SPECIAL:
        found = SPECIAL[name](name, request)
    else:
        found = [number for kind in predictor.kinds for number in on_kind(kind, name)]
        if "time_to_event" in predictor.kinds:  # more columns than cases, and than a model may keep
            found += on_kind("time_to_event", name, columns=600)
    file = RECORDED / f"{key}-{predictor.answers_version}.json"
    if os.environ.get("RECORD_ANSWERS") and not file.exists():
        file.write_text(json.dumps(found) + "\n")
    assert found == pytest.approx(json.loads(file.read_text()), rel=1e-3, abs=1e-3)


def test_subclasses_of_probe_follow_the_version_of_embeddings():
    """`embeddings` is `Probe` with given vectors, so its recorded answers guard both."""
    assert Probe.answers_version == BUILT_IN["embeddings-time_to_event"].value.answers_version


@pytest.mark.parametrize("name", ["forest", "tree", "svm_rfe"])
def test_a_classifier_with_its_columns_by_name_answers_as_calibrations_of_version_1_need(name):
    recorded = json.loads((RECORDED / f"{name}-class-1.json").read_text())
    assert on_kind("class", {"use": name, "columns_by_name": True}) == pytest.approx(recorded, rel=1e-3, abs=1e-3)
