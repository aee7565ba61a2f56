"""The providers' own SDKs, with their strict types, against the stand-in's batch endpoints."""

import json

import pytest
from stand_in import KEY, MODELS
from stand_in_batches import GEMINI

PROMPTS = {"a": "N: 1", "b": "N: 2", "c": "N: 3", "d": "N: 4"}


@pytest.fixture
def batches(batches):
    """Half of each batch is run, and the second item is refused."""
    batches.ending = lambda batch: "cancelled"
    batches.fault = lambda call: "bad_request" if call.n == 2 else None
    return batches


def test_openai_sdk_reads_the_stand_in(batches):
    import openai

    client = openai.OpenAI(api_key=KEY, base_url=f"{batches.url}/v1", _strict_response_validation=True)
    lines = [{"custom_id": id, "body": {"model": MODELS["openai"], "input": text}} for id, text in PROMPTS.items()]
    file = client.files.create(file=("in.jsonl", "\n".join(map(json.dumps, lines)).encode()), purpose="batch")
    client.batches.create(input_file_id=file.id, endpoint="/v1/responses", completion_window="24h")
    (batch,) = client.batches.list()
    (line,) = map(json.loads, client.files.content(batch.output_file_id).iter_lines())
    assert openai.types.responses.Response.model_validate(line["response"]["body"]).output_text == '{"days": 1990}'
    assert len(list(client.files.content(batch.error_file_id).iter_lines())) == 3
    for file in list(client.files.list()):
        client.files.delete(file.id)
    assert not batches.stored


def test_anthropic_sdk_reads_the_stand_in(batches):
    import anthropic

    client = anthropic.Anthropic(api_key=KEY, base_url=batches.url, _strict_response_validation=True).messages.batches
    params = {id: {"max_tokens": 99, "messages": [{"role": "user", "content": text}]} for id, text in PROMPTS.items()}
    client.create(requests=[{"custom_id": id, "params": each} for id, each in params.items()])
    (batch,) = client.list()
    lines = [type(line).model_validate(line.to_dict()) for line in client.results(batch.id)]
    kinds = {line.custom_id: line.result.type for line in lines}
    assert kinds == {"a": "succeeded", "b": "errored", "c": "canceled", "d": "canceled"}
    client.delete(batch.id)
    assert not batches.stored


def test_gemini_sdk_reads_the_stand_in(batches):
    from google import genai

    client = genai.Client(api_key=KEY, http_options={"base_url": batches.url})
    requests = [{"contents": text, "metadata": {"key": id}} for id, text in PROMPTS.items()]
    client.batches.create(model=GEMINI, src=requests, config={"display_name": "mine"})
    (listed,) = client.batches.list()
    batch = client.batches.get(name=listed.name)
    lines = {line.metadata["key"]: line for line in batch.dest.inlined_responses}
    assert (batch.display_name, batch.state.name) == ("mine", "JOB_STATE_CANCELLED")
    assert (lines["a"].response.text, lines["b"].error.code) == ('{"days": 1990}', 3)
    client.batches.delete(name=batch.name)
    assert not batches.stored
