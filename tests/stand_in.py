"""A loopback server that speaks the providers' wire formats, bills by their published rules, and injects faults.

It shares no code with the product, so that its ledger is an independent check.
"""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "stand-in-secret-0123456789"
MODELS = {"openai": "gpt-5.6-sol", "anthropic": "claude-opus-5", "google": "gemini-3.7-flash", "chat": "small"}
# USD per million tokens: input, cache read, cache write, output.
RATES = {
    "openai": (5, 0.5, 6.25, 30),
    "anthropic": (5, 0.5, 6.25, 25),
    "google": (1.5, 0.15, 1.5, 7.5),
    "chat": (2, 0.2, 2, 8),
}
REASONING, SMALLEST_CACHED = 40, 1024
ERRORS = {
    "bad_key": (401, "authentication_error", "invalid_api_key"),
    "forbidden": (403, "permission_error", None),
    "unknown_model": (404, "not_found_error", "model_not_found"),
    "payment": (402, "billing_error", None),
    "quota": (429, "insufficient_quota", "enforced_spend_limit_reached"),
    "rate_limit": (429, "rate_limit_error", "rate_limit_exceeded"),
    "bad_request": (400, "invalid_request_error", None),
    "overflow": (400, "invalid_request_error", None),
    **{str(status): (status, "api_error", None) for status in (408, 409, 500, 502, 503, 529)},
}
TEXTS = {
    "prose": "About 400 days.",
    "range": '{"days": "300-400"}',
    "negative": '{"days": -5}',
    "percent": '{"days": 400, "risk": 35}',
    "no_text": "",
    "truncated": '{"days": 4',
    "schema_failed": '{"days": 4}',
}


@dataclass
class Call:
    provider: str
    path: str
    headers: dict
    body: dict
    size: int
    started: float
    turns: list = field(default_factory=list)
    """The text of each message."""
    images: list = field(default_factory=list)
    prefixes: dict = field(default_factory=dict)
    """The tokens of each start of the prompt that the server would cache."""
    max_output: int = 0
    fault: str | tuple | None = None
    was_cut: bool = False
    ended: float | None = None
    cost: float = 0.0
    input_cost: float = 0.0
    uncached_input_cost: float = 0.0

    @property
    def text(self):
        return "\n".join(self.turns)

    @property
    def is_check(self):
        """Whether it only tests the server or its window."""
        return self.max_output == 64

    @property
    def n(self):
        """The patient's code N, which is all that the stand-in's answer depends on."""
        found = re.search(r"\bN: (\d+)", self.text)
        return int(found[1]) if found else None


class StandIn(ThreadingHTTPServer):
    """`fault(call)` names the fault for a call, if any. It may also block, to keep the call in flight.

    A fault may also be a status with a JSON body. `edit(call, reply)` may change a reply before it is sent, and
    `read_tokens(tokens)` is how much of a prompt is read. `pages` has the JSON for other paths than the models'.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls, self.cached = [], set()
        self.fault = lambda call: None
        self.hint, self.reply_model, self.full_output = {"retry-after-ms": "1"}, None, False
        self.edit = lambda call, reply: None
        self.read_tokens = lambda tokens: tokens
        self.pages = {}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def model(self, provider, **options):
        """The study's entry for a model on this server."""
        spec = {"use": f"{provider}/{MODELS[provider]}", "name": "llm", "base_url": self.url}
        if provider in ("openai", "chat"):
            spec["base_url"] += "/v1"
        if provider == "chat":
            spec["price"] = dict(zip(("input", "cache_read", "cache_write", "output"), RATES["chat"], strict=True))
        return spec | options

    @property
    def billed(self):
        return sum(call.cost for call in self.calls)

    def bill(self, call):
        """Input, cache read, cache write and output tokens."""
        tokens = len(call.text) // 4 + 20 + 1000 * len(call.images)
        call.was_cut = self.read_tokens(tokens) < tokens
        tokens = self.read_tokens(tokens)
        prefixes = {key: size for key, size in call.prefixes.items() if size >= SMALLEST_CACHED and not call.was_cut}
        read = max((size for key, size in prefixes.items() if key in self.cached), default=0)
        write = (max(prefixes.values(), default=0) - read) * (call.provider in ("openai", "anthropic"))
        self.cached.update(prefixes)
        output = call.max_output if self.full_output or call.fault == "truncated" else REASONING + 8
        rates = RATES[call.provider]
        call.input_cost = ((tokens - read - write) * rates[0] + read * rates[1] + write * rates[2]) / 1e6
        call.uncached_input_cost = tokens * rates[0] / 1e6
        call.cost = call.input_cost + output * rates[3] / 1e6
        return tokens, read, write, output


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        page = self.server.pages.get(self.path)
        self._send(404 if page is None else 200, json.dumps(page), {})

    def do_POST(self):
        raw = self.rfile.read(size := int(self.headers["content-length"]))
        if len(raw) < size:
            return
        if self.path in self.server.pages:
            self.do_GET()
            return
        patterns = {"openai": "/responses", "chat": "/chat/", "google": "enerateContent", "anthropic": ""}
        provider = next(name for name, part in patterns.items() if part in self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(provider, self.path, headers, json.loads(raw), size, time.monotonic())
        _read(call)
        self.server.calls.append(call)
        call.fault = self.server.fault(call) if KEY in str(headers) or provider == "chat" else "bad_key"
        call.ended = time.monotonic()
        streams = call.body.get("stream") or ":stream" in self.path
        if isinstance(call.fault, tuple):
            self._send(call.fault[0], json.dumps(call.fault[1]), self.server.hint)
        elif call.fault == "error_in_200":
            error = {"error": {"code": 502, "type": "overloaded_error", "message": "The upstream failed."}}
            if streams:
                self._send_events([error | {"type": "error"} if provider in ("openai", "anthropic") else error])
            else:
                self._send(200, json.dumps(error), {})
        elif call.fault == "silence":
            self.rfile.read(1)  # until the client gives up
            self.close_connection = True
        elif call.fault in ERRORS:
            self._send(*_error(call), self.server.hint)
        elif call.fault == "disconnect":
            self.close_connection = True
        elif call.fault == "drip":
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 1000\r\n\r\n")
            for _ in range(1000):
                self.wfile.write(b" ")
                time.sleep(0.05)
        elif call.fault in ("html", "broken_json", "empty_object"):
            text = {"html": "<html>Sign in</html>", "broken_json": '{"model": "', "empty_object": "{}"}[call.fault]
            self._send(200, text, {"content-type": "text/html"} if call.fault == "html" else {})
        else:
            model = self.server.reply_model or MODELS[provider]
            reply = _reply(call, model, *self.server.bill(call))
            self.server.edit(call, reply)
            if streams:
                events = _events(call, reply)
                self._send_events(events[:2] if call.fault == "early_close" else events)
            else:
                self._send(200, json.dumps(reply), {})

    def _send_events(self, events):
        names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
        text = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True))
        self._send(200, text, {"content-type": "text/event-stream"})

    def _send(self, status, text, headers):
        headers = {"content-type": "application/json", "content-length": len(text.encode()), **headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 {status} -\r\n{lines}\r\n{text}".encode())


def _read(call):
    body = call.body
    turns = body.get("input") or body.get("contents") or body["messages"]
    turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
    turns = [turn for turn in turns if turn["role"] not in ("system", "developer")]
    for turn in turns:
        blocks = turn.get("parts") or turn["content"]
        blocks = [{"text": blocks}] if isinstance(blocks, str) else blocks
        call.turns.append("\n".join(block["text"] for block in blocks if "text" in block))
        call.images += [block for block in blocks if "text" not in block]
    call.prefixes = _cached_prefixes(call, turns[0].get("parts") or turns[0]["content"])
    limit = body.get("max_output_tokens") or body.get("max_tokens") or body.get("max_completion_tokens")
    call.max_output = limit or body.get("generationConfig", {}).get("maxOutputTokens", 0)


def _cached_prefixes(call, blocks):
    """Each marked block ends one. A server that caches by itself finds any common start, such as the record."""
    caches_by_itself = {
        "openai": call.body.get("prompt_cache_options") != {"mode": "explicit"},
        "anthropic": False,
        "google": call.body.get("cacheControl") != {"mode": "OFF"},
        "chat": True,
    }[call.provider]
    text, images, prefixes = "", [], {}
    for block in [{"text": blocks}] if isinstance(blocks, str) else blocks:
        if "text" not in block:
            images.append(json.dumps(block))
        is_marked = "cache_control" in block or "prompt_cache_breakpoint" in block
        whole = block.get("text", "")
        for piece in re.split("(?<=</record>)", whole) if caches_by_itself else [whole]:
            text += piece
            if caches_by_itself or is_marked:
                prefixes[hash((call.provider, text, *images))] = len(text) // 4 + 1000 * len(images)
    if "cache_control" in call.body:  # a mark on the request stands for one on its last block
        prefixes[hash((call.provider, text, *images))] = len(text) // 4 + 1000 * len(images)
    return prefixes


def _error(call):
    status, kind, code = ERRORS[call.fault]
    # Real servers quote keys and inputs in their errors.
    message = f"Refused for {call.headers.get('authorization', KEY)}: " + " ".join(
        re.findall("NOTE: .{0,40}", call.text)
    )
    if call.fault == "overflow":
        message = "The input exceeds the context window of this model."
    error = {"message": message, "type": kind, "code": code}
    if call.provider == "anthropic":
        error = {"message": message, "type": kind, "details": {"error_code": code}}
    elif call.provider == "google":
        details = {"bad_key": {"reason": "API_KEY_INVALID"}, "quota": {"quotaId": "GenerateRequestsPerDayPerProject"}}
        status = 400 if call.fault == "bad_key" else status
        error = {"message": message, "code": status, "details": [details.get(call.fault, {})]}
    return status, json.dumps({"error": error})


def _reply(call, model, tokens, read, write, output):
    fault, n = call.fault, call.n
    answers = {"days": 2000 - 10 * (n or 0), "risk": (10 + (n or 0)) / 100}
    is_for_risk = '"risk": {' in call.turns[0]
    asked = [name for name in answers if f'"{name}": {{' in call.turns[0]] if is_for_risk else ["days"]
    text = json.dumps({name: answers[name] for name in asked})
    if '"findings"' in call.turns[0]:
        text = json.dumps({"findings": "Nothing of note." if n is None else f"N: {n}"})
    if call.was_cut or "GUESSED" in call.text:  # whatever rests on a cut prompt is marked
        text = json.dumps({"findings": "GUESSED"} if '"findings"' in call.turns[0] else {"days": 77})
    text = TEXTS.get(fault, text)
    refused, cut = fault in ("refusal", "blocked", "policy"), fault == "truncated"

    if call.provider == "openai":
        block = {"type": "refusal", "refusal": "No."} if fault == "refusal" else {"type": "output_text", "text": text}
        reason = {"truncated": "max_output_tokens", "blocked": "content_filter"}.get(fault)
        usage = {"input_tokens": tokens, "output_tokens": output, "total_tokens": tokens + output}
        usage["input_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": write}
        usage["output_tokens_details"] = {"reasoning_tokens": REASONING}
        reply = {
            "status": "failed" if fault == "policy" else "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": {"code": "bio_policy"} if fault == "policy" else None,
            "output": [
                {"type": "reasoning", "id": "r", "summary": []},
                {"type": "message", "id": "m", "role": "assistant", "content": [block | {"annotations": []}]},
            ],
        }
    elif call.provider == "anthropic":
        stop = {"truncated": "max_tokens", "schema_failed": "schema_enforcement_failed"}.get(fault, "end_turn")
        usage = {"input_tokens": tokens - read - write, "output_tokens": output}
        usage |= {"cache_read_input_tokens": read or None, "cache_creation_input_tokens": write}
        usage["output_tokens_details"] = {"thinking_tokens": REASONING}
        content = [{"type": "thinking", "thinking": "Hmm.", "signature": "s"}, {"type": "text", "text": text}]
        reply = {"stop_reason": "refusal" if refused else stop, "content": content}
    elif call.provider == "google":
        usage = {"promptTokenCount": tokens, "cachedContentTokenCount": read or None}
        usage |= {"candidatesTokenCount": output - REASONING, "thoughtsTokenCount": REASONING}
        finish = {"truncated": "MAX_TOKENS", "refusal": "SAFETY", "policy": "SPII", "continuation": "CONTINUATION"}
        candidate = {"finishReason": finish.get(fault, "STOP"), "content": {"parts": [{"text": text}] if text else []}}
        if fault == "continuation":
            candidate["continuationToken"] = "bW9yZQ=="
        reply = {"promptFeedback": {"blockReason": "OTHER"}} if fault == "blocked" else {"candidates": [candidate]}
        return reply | {"modelVersion": model} | ({} if fault == "no_usage" else {"usageMetadata": usage})
    else:
        usage = {"prompt_tokens": tokens, "completion_tokens": output}
        usage["prompt_tokens_details"] = {"cached_tokens": read}
        usage["completion_tokens_details"] = {"reasoning_tokens": REASONING}
        finish = "content_filter" if refused else "length" if cut else "stop"
        reply = {"choices": [{"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text}}]}
    return reply | {"id": "1", "model": model, "usage": None if fault == "no_usage" else usage}


def _events(call, reply):
    """The reply as a stream, with its text in two pieces."""

    def halves(text):
        return text[:4], text[4:]

    if call.provider == "openai":
        item = reply["output"][-1]
        deltas = [{"type": "response.output_text.delta", "delta": text} for text in halves(item["content"][0]["text"])]
        start = [{"type": "response.created", "response": {}}, {"type": "response.output_item.added", "item": {}}]
        return [*start, *deltas, {"type": f"response.{reply['status']}", "response": reply}]
    if call.provider == "anthropic":
        so_far = {"model": reply["model"], "usage": reply["usage"] | {"output_tokens": 1}, "content": []}
        events = [{"type": "message_start", "message": so_far}]
        for index, block in enumerate(reply["content"]):
            kind = block["type"]
            events.append({"type": "content_block_start", "index": index, "content_block": block | {kind: ""}})
            deltas = ({"type": f"{kind}_delta", kind: text} for text in halves(block[kind]))
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        usage = {"output_tokens": reply["usage"]["output_tokens"], "input_tokens": None}
        end = {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": usage}
        return [*events, end, {"type": "message_stop"}]
    if call.provider == "google":
        candidate = reply["candidates"][0]
        so_far = {"usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1}}
        pieces = ({"content": {"parts": [{"text": text}]}} for text in halves(candidate["content"]["parts"][0]["text"]))
        end = reply | {"candidates": [{"finishReason": candidate["finishReason"]}]}
        return [*({"candidates": [piece]} | so_far for piece in pieces), end]
    choice = reply["choices"][0]
    changes = [{"delta": {"content": text}} for text in halves(choice["message"]["content"])]
    changes.append({"delta": {}, "finish_reason": choice["finish_reason"]})
    counts = [{"choices": [], "usage": reply["usage"]}] if "stream_options" in call.body else []
    return [{"model": reply["model"], "choices": [change]} for change in changes] + counts
