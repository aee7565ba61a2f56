"""Three adapters against a real Ollama, which runs a very small model. They skip unless `ollama` is on the PATH."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import suppress

import httpx2
import polars as pl
import pytest
from support import ask, journal, patients, row, statuses, table, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.ollama,
    pytest.mark.skipif(not shutil.which("ollama"), reason="needs Ollama"),
]

WINDOW = 1024
"""Small, since a long prompt is slow on a CPU."""
ENTRIES = 75
# One thread, since several slow each other down on a busy machine. The examples help so small a model to write JSON.
MODELFILE = """FROM ./weights
PARAMETER temperature 0
PARAMETER num_thread 1
MESSAGE user <record>Day 0</record> Give the days.
MESSAGE assistant {"days": 300}
MESSAGE user <record>Day -5</record> Give the findings.
MESSAGE assistant {"findings": "stable"}
MESSAGE user <record>Day -9</record> Give the days.
MESSAGE assistant {"days": 400}
MESSAGE user <record>Day -1</record> Give the findings.
MESSAGE assistant {"findings": "stable"}
"""


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """Its address and its log."""
    hub = pytest.importorskip("huggingface_hub", reason="needs the foundation extra")
    folder = tmp_path_factory.mktemp("ollama")
    files = ["*.json", "model.safetensors"]
    hub.snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", local_dir=folder / "weights", allow_patterns=files)
    (folder / "Modelfile").write_text(MODELFILE)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = {"HOST": address, "NO_CLOUD": "1", "CONTEXT_LENGTH": str(WINDOW), "MODELS": str(folder / "models")}
    environment = os.environ | {f"OLLAMA_{name}": value for name, value in settings.items()} | {"HOME": str(folder)}

    def is_up():
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://{address}", trust_env=False).is_success

    log = folder / "log"
    with (
        log.open("w") as file,
        subprocess.Popen(["ollama", "serve"], env=environment, stderr=file, stdout=file) as serve,
    ):
        try:
            wait_until(is_up)
            subprocess.run(["ollama", "create", "smol"], cwd=folder, env=environment, check=True, capture_output=True)
            yield f"http://{address}", log
        finally:
            serve.terminate()


@pytest.mark.parametrize(("adapter", "stream"), [("chat", False), ("openai", True), ("anthropic", True)])
def test_a_record_over_the_window_is_read_in_parts_and_no_fault_is_the_servers(server, ollama, adapter, stream):
    url, log = ollama
    notes = [row("p0", -20, "HISTORY", text=f"Visit {1000 + k}: stable.") for k in range(ENTRIES)]
    model = {
        "use": f"{adapter}/smol",
        "base_url": url if adapter == "anthropic" else f"{url}/v1",
        "price": {"input": 0, "output": 0},
        "max_output_tokens": 60,
        "stream": stream,
        "extra_body": {"temperature": 0},  # these endpoints pass over the one in the Modelfile
        "repairs": 0,
        "system": "Reply in JSON.",
        "prompt": "$record Give the days.",
        "review_prompt": "$record Give the findings.",
    }
    cuts_before = log.read_text().count("truncating input prompt")
    results = ask(model, data=pl.concat([patients(3), table(notes)]), retries=0, concurrency=1)

    found = statuses(results)
    assert set(found.values()) <= {"accepted", "invalid", "truncated"}
    if adapter != "anthropic":  # whose endpoint does not keep to the schema
        assert (found["p1"], found["p2"]) == ("accepted", "accepted")
    calls = journal("SELECT outcome, input_tokens + output_tokens, purpose, coverage FROM calls")
    assert all(0 < tokens <= WINDOW for outcome, tokens, *_ in calls if outcome != "overflow")
    discarded = sum(outcome == "overflow" for outcome, *_ in calls)
    assert log.read_text().count("truncating input prompt") - cuts_before <= discarded
    reviews = [json.loads(coverage) for outcome, _, purpose, coverage in calls if purpose == "review"]
    assert reviews[-1]["parts"] > 1
    assert results["execution"][0]["models_replied"] == "smol"


def test_examples_a_rationale_and_token_probabilities(server, ollama):
    model = {"use": "chat/smol", "base_url": f"{ollama[0]}/v1", "max_output_tokens": 60, "repairs": 0}
    models = [
        model | {"name": "whole", "logprobs": True, "examples": 2},
        model | {"name": "streamed", "logprobs": True, "examples": 2, "stream": True},
        model | {"name": "reasons", "rationale": True, "seed": 1, "top_p": 0.9, "extra_body": {"frequency_penalty": 1}},
    ]
    models[1]["seed"] = 1  # so that it does not reuse the calls of the first
    short = {"system": "Reply in JSON.", "prompt": "$record $question"}
    data = patients(12).filter(pl.col("code") != "NOTE")
    ask([each | short for each in models], data=data, split={"development": 0.5}, limit=2, retries=0, concurrency=1)

    risks = [
        json.loads(value)["risk"]
        for (value,) in journal("SELECT value FROM attempts WHERE job < 3 ORDER BY job, case_id")
    ]
    assert risks[:2] == pytest.approx(risks[2:], abs=0.02)
    assert 0 < min(risks[:2]) < max(risks[:2]) < 1
    replies = journal("SELECT reply FROM calls JOIN charges ON call = id WHERE job = 3 AND purpose = 'answer'")
    assert ['"rationale"' in reply[:20] for (reply,) in replies] == [True, True]
