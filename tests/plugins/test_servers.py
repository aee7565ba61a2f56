"""What providers and compatible servers really send and accept, by their documents and their users' reports."""

import json

import pytest
from stand_in import KEY, StandIn
from support import ask, journal, statuses

import harness
from harness.plugin.predictor import JobContext
from harness_plugins.frontier import Anthropic, Chat, OpenAI

pytestmark = pytest.mark.usefixtures("short_pauses")

TOKENS = {"prompt_tokens": 500, "completion_tokens": 10}


def adapter(cls, use, **options):
    return cls.for_job(cls.Options(**options), JobContext(use))


def chat_reply(content='{"days": 4}', finish="stop", host="api.example.org", usage=TOKENS, **message):
    body = {"choices": [{"finish_reason": finish, "message": {"content": content, **message}}], "usage": usage}
    return adapter(Chat, "chat/m", base_url=f"https://{host}/v1").read_reply(body)


@pytest.mark.parametrize(
    "counts",
    [
        {"total_tokens": 4510, "completion_tokens_details": {"reasoning_tokens": 4000}},  # xAI
        {"total_tokens": 4510},  # Gemini's compatible endpoint
        {"total_tokens": 510, "reasoning_tokens": 4000},
        {"completion_tokens": 4010, "total_tokens": 4510, "completion_tokens_details": {"reasoning_tokens": 4000}},
    ],
)
def test_reasoning_is_counted_once_wherever_it_is_reported(counts):
    assert chat_reply(usage=TOKENS | counts).usage == harness.Usage(500, 0, 0, 4010, 4000)


def test_chat_replies_in_other_servers_forms():
    blocks = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "4"}]
    for reply in (chat_reply(blocks), chat_reply("4", reasoning_content="Hm."), chat_reply("4", None, reasoning="Hm.")):
        assert (reply.text, reply.reasoning, reply.outcome) == ("4", "Hm.", "complete")
    assert chat_reply(finish="model_length").outcome == "truncated"
    assert chat_reply(finish="insufficient_system_resource").outcome == "api_error"
    assert chat_reply("", usage=TOKENS | {"completion_tokens": 0}).outcome == "api_error"
    assert chat_reply(usage=TOKENS | {"prompt_cache_hit_tokens": 384}).usage.cache_read_tokens == 384
    assert chat_reply(usage=TOKENS | {"cost": 0.25}, host="openrouter.ai").billing.charged_usd == 0.25
    assert chat_reply(usage=TOKENS | {"cost": 0.25}).billing.charged_usd is None


def test_chat_sends_only_what_the_server_needs():
    request = harness.Request("System.", (("user", ("Hello.",)),), None, 100)
    for host, more in (("api.mistral.ai", set()), ("api.openai.com", {"store"})):
        body = adapter(Chat, "chat/m", base_url=f"https://{host}/v1").build_body(request)
        assert set(body) == {"model", "messages", "max_tokens", *more}


def test_a_long_call_is_streamed_and_billed_alike_and_an_early_close_is_no_answer(server, provider):
    server.fault = lambda call: "early_close" if len(server.calls) == 1 else None
    results = ask(server.model(provider, max_output_tokens=30_000), limit=2, retries=0, concurrency=1)
    assert all(call.body.get("stream") or ":stream" in call.path for call in server.calls)
    assert sorted(results.predictions["value"]) == sorted(2000 - 10 * call.n for call in server.calls[1:])
    assert results["spend"]["api_cost_usd"] == pytest.approx(server.billed - server.calls[0].cost)
    assert results["spend"]["unknown_cost_calls"] == 1


@pytest.mark.slow
def test_gemini_on_vertex_streams_and_a_proxy_gets_its_api_version(server, monkeypatch):
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", KEY)
    server.fault = lambda call: "error_in_200" if len(server.calls) == 1 else None
    results = ask(server.model("google", cloud="vertex", project="P", region="R", stream=True), limit=1)
    assert results.predictions["value"].to_list() == [2000 - 10 * server.calls[0].n]
    assert results["spend"]["api_cost_usd"] == pytest.approx(server.billed)
    server.fault = lambda call: None if call.path.startswith("/v1beta/") else (405, {"detail": "Method Not Allowed"})
    with pytest.raises(harness.Stopped, match="api_version: v1beta"):
        ask(server.model("google"), limit=1)
    assert ask(server.model("google", api_version="v1beta"), limit=1)["execution"][0]["failed"] == 0


def test_calls_are_streamed_once_one_was_slow(server, monkeypatch):
    monkeypatch.setattr("harness.llm.adaptations.SLOW_CALL_SECONDS", 0)
    ask(server.model("anthropic"), limit=2, concurrency=1)
    assert [call.body.get("stream") for call in server.calls] == [None, True]
    assert journal("SELECT reasoning FROM call_details") == [("Hmm.",)] * 2


@pytest.mark.parametrize(
    ("provider", "field", "said"),
    [
        ("anthropic", "output_config", "output_config.format: Extra inputs are not permitted"),
        ("anthropic", "output_config", "Organization Policy violated: disallowed feature structured_outputs"),
        ("chat", "response_format", "This response_format type is unavailable now"),
        ("chat", "stream_options", {"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]}),
        ("chat", "max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        ("openai", "stream", "Your organization must be verified to stream this model."),
        ("openai", "prompt_cache_options", "Unknown parameter: 'prompt_cache_options'."),
    ],
)
def test_a_field_that_is_not_needed_is_dropped_and_the_user_is_told(server, caplog, provider, field, said):
    server.fault = lambda call: (400, {"error": {"message": said}}) if field in call.body else None
    results = ask(server.model(provider, stream=True), limit=3, concurrency=1, retries=0)
    assert set(statuses(results).values()) == {"accepted"}
    assert [field in call.body for call in server.calls] == [True, False, False, False]
    assert "the server" in caplog.text


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (
            {"message": "This model does not support the effort parameter."},
            "effort parameter; remove the model's effort",
        ),
        ({"message": "This model needs data retention enabled."}, "retention enabled; choose a model"),
        ({"message": "Disabled.", "details": {"error_code": "organization_on_hold"}}, "Disabled.*appeal"),
        ({"message": "No geo.", "details": {"error_code": "inference_geo_required"}}, "No geo.*default inference geo"),
        ({"message": "A policy that nobody has heard of"}, "rejects every request: HTTP 400: A policy that nobody"),
    ],
)
def test_a_400_for_the_account_or_the_settings_stops_with_its_reason(server, error, expected):
    server.fault = lambda call: (400, {"error": error})
    with pytest.raises(harness.Stopped, match=expected):
        ask(server.model("anthropic", effort="low"), limit=3)
    server.fault = lambda call: None
    assert set(statuses(ask(server.model("anthropic", effort="low"), limit=3)).values()) == {"accepted"}


def test_limits_on_images():
    assert adapter(OpenAI, "openai/gpt-5.6-sol", cloud="azure").limits.images == 50
    assert adapter(Anthropic, "anthropic/claude-haiku-4-5").limits.images == 100
    assert adapter(Anthropic, "anthropic/claude-opus-5").limits.images == 600


def test_effort_turns_thinking_on_where_it_is_off_by_default():
    def thinking(model, **options):
        request = harness.Request("System.", (("user", ("Hello.",)),), None, 100)
        return adapter(Anthropic, f"anthropic/claude-{model}", **options).build_body(request).get("thinking")

    for model in ("opus-4-6", "opus-4-7", "opus-4-8", "sonnet-4-6"):
        assert thinking(model, effort="high") == {"type": "adaptive"}
    assert thinking("opus-4-6") is thinking("opus-4-5", effort="high") is thinking("opus-5", effort="high") is None


def test_claude_in_a_vertex_region_costs_a_tenth_more_and_a_single_region_is_named(server, monkeypatch):
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", KEY)
    for region, factor in (("global", 1), ("eu", 1.1)):
        server.calls.clear()
        results = ask(server.model("anthropic", cloud="vertex", project="P", region=region), limit=1, out=region)
        assert results["spend"]["api_cost_usd"] == pytest.approx(factor * server.billed)
    server.fault = lambda call: "unknown_model"
    with pytest.raises(harness.Stopped, match="region: eu, us or global"):
        ask(server.model("anthropic", cloud="vertex", project="P", region="europe-west1"), limit=1)


def test_priority_calls_cost_double_also_against_the_cap_and_after_a_price_is_withdrawn(server):
    server.full_output = True
    server.edit = lambda call, reply: reply.update(service_tier="priority")
    with pytest.raises(harness.Stopped, match="budget"):
        ask(server.model("openai"), budget=2.6, concurrency=1)
    assert len(server.calls) == 2
    for price, factor in (({"input": 5, "output": 30}, 1), (None, 2)):
        results = ask(server.model("openai", price=price), limit=2)
        assert results["spend"]["api_cost_usd"] == pytest.approx(factor * server.billed)


@pytest.mark.parametrize(("category", "is_billed"), [("bio", True), ("cyber", False), (None, False)])
def test_a_refusal_before_any_output_is_billed_only_in_some_categories(category, is_billed):
    body = {"stop_reason": "refusal", "stop_details": {"category": category}, "content": []}
    model = adapter(Anthropic, "anthropic/claude-opus-5")
    at_once = model.read_reply(body | {"usage": {"input_tokens": 1000, "output_tokens": 0}})
    partway = model.read_reply(body | {"usage": {"input_tokens": 1000, "output_tokens": 40}})
    costs = [model.rates().cost(reply.usage) for reply in (at_once, partway)]
    assert costs == pytest.approx([0.005 * is_billed, 0.006])


def test_moderation_is_a_refusal_and_the_upstreams_reason_is_kept(server):
    flagged = {"code": 403, "message": "Flagged", "metadata": {"reasons": ["violence"], "flagged_input": "..."}}
    upstream = {"code": 400, "message": "Provider returned error", "metadata": {"raw": json.dumps({"why": "tiny"})}}
    server.fault = lambda call: None if call.is_check else (403, {"error": flagged})
    assert set(statuses(ask(server.model("chat"), limit=1)).values()) == {"refusal"}
    server.fault = lambda call: (200, {"error": upstream})
    with pytest.raises(harness.Stopped, match=r"Provider returned error.*tiny"):
        ask(server.model("chat"), limit=2)


def test_a_model_on_this_machine_is_never_reached_through_a_proxy(server, provider, monkeypatch):
    with StandIn() as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        ask(server.model(provider), limit=1)
    assert (len(server.calls), proxy.calls) == (1, [])


@pytest.mark.parametrize("status", [429, 503])
def test_a_content_filter_that_is_down_has_refused_nothing(server, status):
    down = status, {"error": {"code": "content_filter_error", "message": "The filter is unavailable."}}
    server.fault = lambda call: down if len(server.calls) <= 2 else None
    assert set(statuses(ask(server.model("chat"), limit=2, retries=0)).values()) == {"accepted"}


@pytest.mark.parametrize("status", [400, 200])
def test_a_policy_that_blocks_the_whole_account_counts_against_no_case(server, status):
    blocked = status, {"status": "failed", "error": {"code": "cyber_policy", "message": "Access is limited."}}
    server.fault = lambda call: blocked if len(server.calls) > 1 else None
    with pytest.raises(harness.Stopped, match=r"also refuses a request with no record.*Access is limited"):
        ask(server.model("openai"), limit=3, concurrency=1)
    server.fault = lambda call: None
    assert list(statuses(ask(server.model("openai"), limit=3)).values()) == ["accepted"] * 3


def test_a_model_without_a_system_role_gets_that_prompt_in_the_first_message(server, caplog):
    refused = 400, {"error": {"message": "System role not supported"}}
    server.fault = lambda call: refused if call.body["messages"][0]["role"] == "system" else None
    assert set(statuses(ask(server.model("chat", system="Be brief."), limit=1)).values()) == {"accepted"}
    assert server.calls[-1].body["messages"][0]["content"].startswith("Be brief.\n\n")
    assert "put the system prompt in the first message" in caplog.text
