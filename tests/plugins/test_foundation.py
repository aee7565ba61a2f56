import json
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import PIL.Image
import polars as pl
import pytest
from blind_support import needs_bubblewrap
from cohorts import shared
from support import ROOT, cli, journal, patients, row, study, table, treated

import harness
from harness_plugins.foundation.checkpoints import locate

if not (find_spec("torch") and find_spec("transformers")):
    pytest.skip("needs the foundation extra", allow_module_level=True)

import tiny_models
import torch
import transformers

from harness_plugins.foundation.loading import Checkpoint
from harness_plugins.foundation.text import TextEncoder
from harness_plugins.foundation.vision import ImageEncoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Day 0\nAGE: 61", "a", "STAGE: IV\nNOTE: frail, breathless at rest and in pain", "SEX: female"]
HALF = {"split": {"development": 0.5}, "audit": {"allow": "N"}}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for kind in tiny_models.MODELS:
        tiny_models.save(kind, folder / kind)
    return folder


def checkpoint(name):
    return Checkpoint(*locate(str(name), None, Path()))


def on_the_hub(name):
    try:
        return checkpoint(name)
    except harness.InputError:
        pytest.skip(f"needs {name} from the Hugging Face hub")


def hidden_states(name, text, auto_class=transformers.AutoModel):
    """The library's own last layer, for one text without padding."""
    given = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt")
    with torch.no_grad():
        model = auto_class.from_pretrained(name, dtype="float32")
        return model(given["input_ids"], output_hidden_states=True).hidden_states[-1][0].numpy()


def predictions(**settings):
    return harness.score(out=harness.predict(out=harness.prepare(**study(**HALF | settings)))).predictions


@pytest.mark.parametrize(("kind", "window"), [("bert", 128), ("roberta", 126), ("t5", 4096)])
def test_encoders_average_their_tokens(models, kind, window):
    encoder = TextEncoder(checkpoint(models / kind))
    auto_class = transformers.T5EncoderModel if kind == "t5" else transformers.AutoModel
    expected = [hidden_states(models / kind, text, auto_class).mean(axis=0) for text in TEXTS]
    assert encoder.embed(TEXTS) == pytest.approx(np.array(expected), abs=1e-5)
    assert encoder.window == window
    assert encoder.embed(["", "x" * 124, "x" * 126, "x" * 999]).shape == (4, 32)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_causal_models_give_their_last_token(models, kind):
    expected = [hidden_states(models / kind, text, transformers.AutoModelForCausalLM)[-1] for text in TEXTS]
    assert TextEncoder(checkpoint(models / kind)).embed(TEXTS) == pytest.approx(np.array(expected), abs=1e-5)


def test_a_long_record_is_chunked_or_loses_its_oldest_part(models):
    text, bert = "abcdefghijklmnopqrstuvwxy", checkpoint(models / "bert")
    chunking, cutting = TextEncoder(bert, max_tokens=12), TextEncoder(bert, max_tokens=12, cut=True)
    parts = chunking.embed([text[:8], text[8:16], text[16:]])
    assert chunking.embed(["a", text])[1] == pytest.approx(np.average(parts, 0, [8, 8, 9]), abs=1e-6)
    assert cutting.embed([text]) == pytest.approx(chunking.embed([text[-10:]]))
    assert chunking.coverage([text, "a"]) == [(25, 25, 3), (1, 1, 1)]
    assert cutting.coverage([text]) == [(25, 10, 1)]


def test_a_special_token_in_a_note_stays_text(models):
    assert TextEncoder(checkpoint(models / "bert")).coverage(["</s>"]) == [(4, 4, 1)]


def test_a_batch_is_halved_until_it_fits(models):
    encoder = TextEncoder(checkpoint(models / "llama"))
    expected = encoder.embed(TEXTS)

    def small_memory(module, arguments, keywords):
        if len(keywords["input_ids"]) > 1:
            raise torch.OutOfMemoryError

    encoder.model.register_forward_pre_hook(small_memory, with_kwargs=True)
    assert encoder.embed(TEXTS) == pytest.approx(expected, abs=1e-5)


def test_a_fast_layer_follows_its_weights(models):
    torch.manual_seed(0)
    layer, rows = TextEncoder(checkpoint(models / "bert")).model.encoder.layer[0].output.dense, torch.randn(2, 3, 48)
    layer.weight, layer.bias = torch.nn.Parameter(torch.randn(32, 48)), torch.nn.Parameter(torch.randn(64)[::2])
    with torch.inference_mode():
        torch.testing.assert_close(layer(rows), rows @ layer.weight.T + layer.bias)
        torch.testing.assert_close(layer.double()(rows.double()), rows.double() @ layer.weight.T + layer.bias)


@pytest.mark.parametrize("saved", [{"pooling_mode_max_tokens": True}, {"pooling_mode": ["cls", "mean"]}])
def test_a_saved_pooling_is_never_swapped_silently(models, saved):
    folder = Path(shutil.copytree(models / "bert", "saved"))
    (folder / "modules.json").write_text(json.dumps([{"type": "sentence_transformers.models.Pooling", "path": "p"}]))
    (folder / "p").mkdir()
    (folder / "p/config.json").write_text(json.dumps(saved))
    with pytest.raises(ValueError, match="give pooling"):
        TextEncoder(checkpoint(folder))
    assert TextEncoder(checkpoint(folder), pooling="first").pooling == "first"


@pytest.mark.parametrize("kind", tiny_models.IMAGE_MODELS)
def test_image_encoders_equal_the_library(models, kind):
    files = [Path(f"{n}.png") for n in range(6)]
    for n, file in enumerate(files):
        PIL.Image.fromarray(np.random.default_rng(n).integers(0, 256, (40 + n, 50), dtype=np.uint8)).save(file)
    model = transformers.AutoModel.from_pretrained(models / kind)
    pictures = [PIL.Image.fromarray(np.dstack([PIL.Image.open(file)] * 3)) for file in files]
    given = transformers.AutoImageProcessor.from_pretrained(models / kind)(pictures, return_tensors="pt")
    output = (model.vision_model if kind == "clip" else model)(**given)
    expected = output.last_hidden_state[:, 0] if kind == "vit" else output.pooler_output.flatten(1)
    assert ImageEncoder(checkpoint(models / kind)).embed(files) == pytest.approx(expected.detach().numpy(), abs=1e-5)


@pytest.mark.slow
def test_minilm_equals_its_published_recipe():
    encoder = TextEncoder(on_the_hub(MINILM))
    means = np.array([hidden_states(MINILM, text).mean(axis=0) for text in TEXTS])
    assert encoder.embed(TEXTS) == pytest.approx(means / np.linalg.norm(means, axis=1, keepdims=True), abs=1e-5)
    assert encoder.window == 256


@pytest.mark.slow
def test_a_hub_model_is_pinned_to_its_commit():
    commit = on_the_hub(MINILM).revision
    documented = re.search(r"harness run (.*)", (ROOT / "docs/how-to/probes.md").read_text())[1]
    cli("run", *documented.split(), "limit=8", "split.development=0.05", "out=run")
    assert journal("SELECT DISTINCT status FROM attempts") == [("accepted",)]
    assert len(commit) == 40
    assert json.loads(Path("run/protocol.json").read_text())["models"][1]["version"] == {"text": commit}


@pytest.mark.slow
def test_a_folder_counts_by_its_contents_and_is_relative_to_the_study(models):
    shutil.copytree(models / "bert", "project/encoder")
    patients().write_parquet("project/events.parquet")
    Path("project/study.yaml").write_text(
        "task: os_breast\ndata: events.parquet\nmodel: probe/encoder\naudit: {allow: N}"
    )

    def run():
        out = harness.predict(out=harness.prepare("project/study.yaml", out="run"))
        return harness.score(out=out).predictions, journal("SELECT count(*) FROM attempts")[0][0]

    first, attempts = run()
    Path("project/encoder/config.json").touch()
    assert run()[1] == attempts
    tiny_models.save("bert", "project/encoder", seed=1)
    second, later = run()
    assert later == 2 * attempts
    assert set(second["status"]) == {"accepted"}
    assert not second.equals(first)


def test_coverage_is_in_the_results_and_the_report(models):
    llama = {"use": "probe/llama", "folder": str(models), "max_tokens": 41}
    both = [llama | {"name": "whole"}, llama | {"name": "recent", "long_records": "cut"}]
    results = harness.run(**study(model=[*both, "random"], **HALF | {"split": {"folds": 2}}))
    whole, recent = results["probe_coverage"]
    assert (whole["cases"], whole["chunked"], whole["cut"], whole["tokens_read"]) == (40, 40, 0, whole["tokens"])
    assert (recent["chunked"], recent["cut"], recent["tokens_read"]) == (0, 40, 40 * 40)
    assert "recent lost the oldest part of 40 of 40 records" in Path("run/report.html").read_text()


@pytest.mark.slow
@needs_bubblewrap
def test_an_isolated_probe_sees_its_weights(models):
    settings = study(model={"use": "probe/bert", "folder": str(models)}, out="frozen", **HALF)
    harness.freeze(**settings)
    isolated = harness.score(out=harness.predict(**settings))
    assert isolated.predictions["value"].to_list() == pytest.approx(
        predictions(model=settings["model"])["value"].to_list()
    )
    assert isolated["probe_coverage"][0]["cases"] == isolated.predictions.height


REMOTE = """
from pathlib import Path
from transformers import LlamaConfig, LlamaForCausalLM
Path("ran").touch()
class OwnConfig(LlamaConfig):
    model_type = "own"
class Own(LlamaForCausalLM):
    config_class = OwnConfig
"""


def test_a_models_own_code_runs_only_on_request(models, monkeypatch, tmp_path):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    shutil.copytree(models / "llama", "own")
    Path("own/code.py").write_text(REMOTE)
    config = json.loads(Path("own/config.json").read_text())
    classes = {"AutoConfig": "code.OwnConfig", "AutoModelForCausalLM": "code.Own"}
    Path("own/config.json").write_text(json.dumps(config | {"model_type": "own", "auto_map": classes}))
    with pytest.raises(harness.InputError, match="trust_remote_code: true"):
        predictions(model="probe/own")
    assert not Path("ran").exists()
    own = predictions(model={"use": "probe/own", "trust_remote_code": True})
    assert Path("ran").exists()
    assert own["value"].to_list() == pytest.approx(predictions(model=f"probe/{models}/llama")["value"].to_list())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"use": "probe/./absent"}, "absent is not a folder"),
        ({"use": "probe/."}, "has no config.json"),
        ({"use": "probe/vit"}, "give an image encoder as image_model"),
        ({"use": "probe/bert", "image_model": "llama"}, "does not read images"),
        ({"use": "probe/bert", "max_tokens": 500}, "can read 128 at once"),
        ({"use": "probe/bert", "revision": "v2"}, "has no revision"),
        ({"use": "probe/bert", "device": "abacus"}, "abacus"),
    ],
)
def test_a_wrong_model_is_refused(models, model, message):
    with pytest.raises(harness.InputError, match=message):
        predictions(model=model | {"folder": str(models)})


@pytest.mark.parametrize("damage", ["weights", "tokenizer", "truncated"])
def test_an_incomplete_folder_is_refused(models, damage):
    folder = Path(shutil.copytree(models / "bert", "broken"))
    if damage == "weights":
        transformers.BertConfig(**tiny_models.TEXT | {"num_hidden_layers": 3}).save_pretrained(folder)
    elif damage == "truncated":
        (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:5000])
    else:
        for file in folder.glob("tokenizer*"):
            file.unlink()
    with pytest.raises(harness.InputError, match=f"cannot be used: .*{damage.replace('truncated', '')}"):
        predictions(model="probe/broken")


@pytest.mark.parametrize("risk", [1, 0])
def test_images_help_only_if_they_carry_risk(models, risk):
    random, rows = np.random.default_rng(0), []
    for n, (shade, age) in enumerate(random.normal(size=(150, 2))):
        PIL.Image.new("L", (32, 32), int(np.clip(128 + 40 * shade, 0, 255))).save(f"{n}.png")
        days = 1 + int(random.exponential(600 * np.exp(-risk * shade - age / 2)))
        rows += [*treated(f"{n}"), row(f"{n}", -1, "AGE", round(60 + 9 * age)), row(f"{n}", days, "MEDS_DEATH")]
        rows += [row(f"{n}", -1, "PICTURE", modality="pathology")]
    data = table(rows).with_columns(path=pl.when(code="PICTURE").then(f"{Path.cwd()}/" + pl.col("subject_id") + ".png"))
    text = {"use": "probe/bert", "folder": str(models), "name": "text"}
    both = [text, text | {"name": "both", "image_model": "resnet"}]
    out = harness.predict(out=harness.prepare(task="os_breast", data=data, model=both))
    pair = harness.score(out=out).comparisons.filter(metric="uno_c", view="penalised").row(0, named=True)
    low = pair["low"] if pair["model"] == "both" else -pair["high"]
    assert (low > 0) == (risk > 0)


@pytest.mark.slow
def test_each_image_is_embedded_once_and_a_case_may_lack_one(models, monkeypatch):
    pytest.importorskip("openslide", reason="needs the imaging extra")
    seen, embed = [], ImageEncoder.embed
    monkeypatch.setattr(ImageEncoder, "embed", lambda self, files: seen.extend(files) or embed(self, files))
    results = harness.run(
        ROOT / "examples/image_probe.yaml",
        task=["os_lung", "ttnt_lung"],
        data={"subjects": 20},
        split={"development": 0.6},
        out="run",
        evidence=["all", "ehr", "ehr+radiology"],
        images={"tiles": 2, "radiology": 2},
        model={"use": "probe/bert", "folder": str(models), "image_model": "vit"},
        scoring={"bootstrap": 0},
    )
    assert results.execution["failed"].sum() == 0
    assert len(seen) == len(set(seen)) > 40
    assert [row["images_read"] > 0 for row in results["probe_coverage"]] == [True, False, True] * 2


def test_the_tcga_example_is_ready_to_run():
    on_the_hub(MINILM), on_the_hub("HuggingFaceTB/SmolLM2-135M")
    plan = harness.plan(ROOT / "examples/probes.yaml", task="os_lung", data={"folder": str(shared("tcga_tables"))})
    assert plan["cohorts"][0]["eligible"] == 307
