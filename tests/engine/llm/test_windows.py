"""No answer comes from a prompt that was cut, and requests are fitted to what the server takes."""

import polars as pl
import pytest
from support import ask, journal, patients, row, statuses, table, with_long_notes

import harness
from harness.llm import rejections

pytestmark = pytest.mark.usefixtures("short_pauses")

OLLAMA = {
    "/v1/models": {"data": [{"id": "small:latest"}]},
    "/api/generate": {"done_reason": "load"},
    "/api/ps": {"models": [{"name": "other:latest", "context_length": 99_999}]},
}
OLLAMA["/api/ps"]["models"].append({"name": "small:latest", "context_length": 3000})
WINDOW_PAGES = {
    "ollama": OLLAMA,
    "vllm": {"/v1/models": {"data": [{"id": "small", "max_model_len": 3000}]}},
    "llama.cpp": {"/v1/models": {"data": []}, "/props": {"default_generation_settings": {"n_ctx": 3000}}},
    "lm_studio": {"/v1/models": {}, "/api/v0/models": {"data": [{"id": "small", "loaded_context_length": 3000}]}},
}


def of_many_lengths():
    """Records of about 200 to 8,000 tokens, with the code that decides the answer at their end."""
    notes = [
        row(f"p{n}", -20, "HISTORY", text=f"Entry {k} of patient {n} is unremarkable.")
        for n in range(10)
        for k in range(8 * n * n)
    ]
    return pl.concat([patients(10), table(notes)])


@pytest.mark.parametrize(
    ("window", "kept", "options"),
    [
        (4096, 2050, {"max_input_tokens": 6000, "max_output_tokens": 500}),
        (3100, 3100, {}),
        (5000, 2502, {"max_input_tokens": 100_000}),
        (2048, 2048, {"use": "openai/gpt-5.6-sol"}),
    ],
)
def test_no_answer_comes_from_a_cut_prompt_whatever_the_window(server, window, kept, options):
    server.read_tokens = lambda tokens: tokens if tokens <= window else kept
    model = server.model("chat", **options)
    results = ask(model, data=of_many_lengths(), concurrency=3)
    assert any(call.was_cut for call in server.calls)
    assert sorted(results.predictions["value"]) == [2000 - 10 * n for n in reversed(range(10))]
    read = "\n".join(call.text for call in server.calls if not call.was_cut and not call.is_check)
    assert all(f"Entry {k} of patient 9 " in read for k in range(8 * 81))
    sent = len(server.calls)
    assert ask(model | {"repairs": 1, "max_images": 7}, data=of_many_lengths()).predictions.equals(results.predictions)
    assert len(server.calls) == sent


def test_a_server_that_reads_everything_is_checked_a_few_times_and_gets_whole_records(server):
    results = ask(server.model("chat"), data=with_long_notes(12))
    assert results.execution["failed", "split_predictions", "calls"].row(0) == (0, 0, 13)


def test_counts_that_mean_nothing_divide_no_record(server, caplog):
    server.edit = lambda call, reply: reply["usage"].update(prompt_tokens=1000, prompt_tokens_details={})
    assert ask(server.model("chat"), data=with_long_notes(2)).execution["failed", "split_predictions"].row(0) == (0, 0)
    assert "same token count" in caplog.text


def test_a_repair_whose_record_was_dropped_gives_no_answer(server):
    """Ollama drops whole messages from the start of a conversation that is over its window."""
    server.fault = lambda call: "prose" if len(call.turns) == 1 and len(call.text) > 9000 else None
    server.read_tokens = lambda tokens: 90 if len(server.calls[-1].turns) > 1 else tokens
    assert ask(server.model("chat"), data=with_long_notes(1, 200)).predictions["value"].to_list() == [2000]
    assert journal("SELECT outcome FROM calls WHERE purpose = 'repair'") == [("overflow",)]


@pytest.mark.parametrize("kind", WINDOW_PAGES)
def test_a_local_servers_window_is_asked_for_and_never_passed(server, kind, caplog):
    server.pages = WINDOW_PAGES[kind]
    results = ask(server.model("chat", max_input_tokens=6000), data=with_long_notes(1))
    assert results.predictions["value"].to_list() == [2000]
    assert max(len(call.text) // 4 + call.max_output for call in server.calls) <= 3000
    assert "window is 3,000 tokens, so max_output_tokens is lowered to 1,500" in caplog.text


def test_findings_that_fit_only_after_the_last_round_are_combined(server, monkeypatch):
    monkeypatch.setattr("harness.llm.conversation.MAX_LEVELS", 1)
    assert statuses(ask(server.model("openai", max_input_tokens=2000), data=with_long_notes(1))) == {"p0": "accepted"}


def test_a_window_with_no_room_for_a_record_stops_the_run(server):
    with pytest.raises(harness.Stopped, match=r"no room.*max_input_tokens"):
        ask(server.model("openai", max_input_tokens=500, system="Be brief. " * 200), limit=2)


WINDOWS = [
    "max_tokens=16000 cannot be greater than max_model_len=8192. Please request fewer output tokens.",
    "max_tokens=16000 cannot be greater than max_model_len=max_total_tokens=8192.",
    "'max_tokens' or 'max_completion_tokens' is too large: 16000. This model's maximum context length is 8192 tokens "
    "and your request has 30 input tokens (16000 > 8192 - 30).",
    "This endpoint's maximum context length is 8192 tokens. However, you requested about 16300 tokens.",
    "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
    "Prompt contains 9000 tokens, too large for model with 8192 maximum context length",
    "This model's maximum prompt length is 8192 but the request contains 9000 tokens.",
]
OUTPUT_LIMITS = [
    "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
    "max_tokens is too large: 16000. This model supports at most 8192 completion tokens, whereas you provided 16000.",
    "max_tokens: 16000 > 8192, which is the maximum allowed number of output tokens",
    "`max_tokens` must be less than or equal to `8192`",
]


def test_limits_are_read_in_each_servers_wording():
    assert {rejections.window(harness.ApiError(said, 400)) for said in WINDOWS} == {8192}
    assert {rejections.output_limit(harness.ApiError(said, 400)) for said in OUTPUT_LIMITS} == {8192}
    images = "Exceeded maximum number of images (50) allowed.", "Too many images in request: 51, maximum allowed: 50."
    assert {rejections.image_limit(harness.ApiError(said, 400)) for said in images} == {50}


@pytest.mark.parametrize(("said", "lowered"), [(WINDOWS[0], 4096), (OUTPUT_LIMITS[0], 8192)])
def test_an_output_limit_over_the_servers_is_lowered(server, caplog, said, lowered):
    server.fault = lambda call: (400, {"object": "error", "message": said}) if call.max_output > 8192 else None
    assert ask(server.model("chat"), limit=20, concurrency=2)["execution"][0]["failed"] == 0
    assert [call.max_output for call in server.calls if not call.fault] == [lowered] * 20
    assert len(server.calls) <= 22
    assert f"max_output_tokens is lowered to {lowered:,}" in caplog.text
