"""The stand-in with the batch APIs of OpenAI, Anthropic and Gemini, at half price. Gemini's takes inline requests.

Like the rest of the stand-in, it shares no code with the product.
"""

import json
import random
import re
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from urllib.parse import parse_qsl, urlsplit

from stand_in import ERRORS, KEY, MODELS, Call, StandIn, _error, _Handler, _read, _reply

GEMINI = "gemini-3.8-flash"
"""It has the rates of the stand-in's usual Gemini, and a listed batch price too."""
LIMITS = {"openai": (50_000, 200e6), "anthropic": (100_000, 256e6), "google": (1e9, 20e6)}
"""The requests and the bytes of one batch."""


@dataclass
class Batch:
    provider: str
    id: str
    requests: dict
    """The bodies, by custom id."""
    about: dict
    """The rest of the request that created it."""
    created: float = field(default_factory=time.time)
    ending: str | None = None
    results: list = field(default_factory=list)
    answered: int = 0
    files: dict = field(default_factory=dict)
    is_deleted: bool = False


class BatchStandIn(StandIn):
    """`ending(batch)` is asked at each look at a batch that is running. `None` keeps it running.

    With `completed`, every item is run; with `expired` or `cancelled`, the first half; with `failed` or `queue_full`,
    none. An item becomes one of `calls`, with `/batch` as its path, and `fault` applies to it. It finds a cached prefix
    with the chance `cache_hits`.

    `before(step)` may block, or return an HTTP status or `disconnect`. The steps are `upload`, `uploaded`, `create`,
    `created`, `list`, `status`, `download`, `downloading` (half is sent) and `delete`.
    """

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _BatchHandler
        self.batches, self.files = {}, {}
        self.ending = lambda batch: "completed"
        self.before = lambda step: None
        self.cache_hits, self.page_size = 1.0, 100
        self.gemini_answers_in_a_file = False
        self.edit = _name_gemini
        self.chance, self.numbers, self.lock = random.Random(0), count(1), threading.RLock()

    def model(self, provider, **options):
        return super().model(provider, **({"use": f"google/{GEMINI}"} if provider == "google" else {}) | options)

    @property
    def batched(self):
        return [call for call in self.calls if call.path == "/batch"]

    @property
    def stored(self):
        """What is still kept of the requests and replies. OpenAI's batch objects hold neither."""
        kept = [id for id, batch in self.batches.items() if batch.provider != "openai" and not batch.is_deleted]
        return [*self.files, *kept]

    def add_file(self, name, purpose, content):
        id = f"file-{next(self.numbers)}"
        about = {"id": id, "object": "file", "bytes": len(content), "created_at": int(time.time())}
        self.files[id] = about | {"filename": name, "purpose": purpose, "status": "processed"}, content
        return id

    def look_at(self, batch):
        with self.lock:
            ending = None if batch.ending else self.ending(batch)
            if ending:
                self._run(batch, ending)
                batch.ending = ending

    def _run(self, batch, ending):
        total = len(batch.requests)
        to_run = {"completed": total, "expired": total // 2, "cancelled": total // 2}.get(ending, 0)
        if batch.provider == "google" and ending == "expired":
            to_run = 0
        for position, (id, body) in enumerate(batch.requests.items()):
            status, reply = self._answer(batch, body) if position < to_run else (None, None)
            batch.answered += status == 200
            batch.results.append((id, status, reply))
        self.chance.shuffle(batch.results)
        if batch.provider == "openai" and ending not in ("failed", "queue_full"):
            for name, is_answer in (("output_file_id", True), ("error_file_id", False)):
                lines = [_openai_line(*result, ending) for result in batch.results if (result[1] == 200) == is_answer]
                if lines:
                    batch.files[name] = self.add_file(f"{batch.id}.jsonl", "batch_output", _jsonl(lines))
        if batch.provider == "google" and self.gemini_answers_in_a_file:
            lines = [{"key": line.pop("metadata")["key"]} | line for line in _google_lines(batch)]
            batch.files["responsesFile"] = self.add_file(batch.id, "batch_output", _jsonl(lines))

    def _answer(self, batch, body):
        provider = "chat" if "/chat/" in batch.about.get("endpoint", "") else batch.provider
        call = Call(provider, "/batch", {}, body, len(json.dumps(body)), time.monotonic())
        _read(call)
        self.calls.append(call)
        call.fault = "bad_request" if body.get("stream") else self.fault(call)
        if isinstance(call.fault, tuple):
            return call.fault
        if call.fault in ERRORS:
            status, text = _error(call)
            return status, json.loads(text)
        if self.chance.random() >= self.cache_hits:
            self.cached -= call.prefixes.keys()
        model = self.reply_model or batch.about.get("model") or MODELS[provider]
        reply = _reply(call, model, *self.bill(call))
        call.cost /= 2
        call.input_cost /= 2
        call.uncached_input_cost /= 2
        self.edit(call, reply)
        return 200, _with_required_fields(provider, reply)


class _BatchHandler(_Handler):
    def do_GET(self):
        if not self._serve():
            super().do_GET()

    def do_POST(self):
        if not self._serve():
            super().do_POST()

    def do_DELETE(self):
        self._serve()

    def _serve(self):
        address = urlsplit(self.path)
        self.query = dict(parse_qsl(address.query))
        is_google = "x-goog-api-key" in self.headers or "key" in self.query
        self.provider = "google" if is_google else "anthropic" if "/messages/" in address.path else "openai"
        for pattern, step, method in _ROUTES:
            found = re.fullmatch(pattern, f"{self.command} {address.path}")
            if found:
                size = int(self.headers.get("content-length") or 0)
                self.raw = self.rfile.read(size)
                if len(self.raw) == size and self._passes(step):
                    method(self, *found.groups())
                return True
        return False

    def _passes(self, step):
        fault = self.server.before(step) if KEY in f"{self.headers}{self.path}" else 401
        if fault == "disconnect":
            self.close_connection = True
        elif fault:
            self._refuse(fault, "Refused.")
        return not fault

    def _refuse(self, status, message):
        self._send(status, json.dumps({"error": {"message": message, "type": "error", "code": status}}), {})

    def _json(self, document):
        self._send(200, json.dumps(document), {})

    def _download(self, content):
        self.wfile.write(f"HTTP/1.1 200 -\r\ncontent-length: {len(content)}\r\n\r\n".encode())
        self.wfile.write(content[: len(content) // 2])
        if self.server.before("downloading"):
            self.close_connection = True
        else:
            self.wfile.write(content[len(content) // 2 :])

    def upload(self):
        boundary = b"\r\n--" + self.headers.get_param("boundary").encode()
        parts = [part.partition(b"\r\n\r\n") for part in self.raw.split(boundary)]
        head, _, content = next(part for part in parts if b"filename=" in part[0])
        id = self.server.add_file(re.search(rb'filename="(.*?)"', head)[1].decode(), "batch", content)
        if self._passes("uploaded"):
            self._json(self.server.files[id][0])

    def list_files(self):
        files = [about for about, _ in reversed(self.server.files.values())]
        self._page([about for about in files if self.query.get("purpose") in (None, about["purpose"])])

    def file(self, id):
        if id not in self.server.files:
            self._refuse(404, "No such file.")
        elif self.command == "DELETE":
            del self.server.files[id]
            self._json({"id": id, "object": "file", "deleted": True})
        else:
            self._download(self.server.files[id][1])

    def create(self, model=None):
        about = json.loads(self.raw)
        size = len(self.raw)
        if self.provider == "openai":
            _, content = self.server.files[about["input_file_id"]]
            size = len(content)
            pairs = [(line["custom_id"], line["body"]) for line in map(json.loads, content.splitlines())]
        elif self.provider == "anthropic":
            pairs = [(line["custom_id"], line["params"]) for line in about.pop("requests")]
        else:
            lines = about["batch"].pop("inputConfig")["requests"]["requests"]
            pairs = [(line["metadata"]["key"], line["request"]) for line in lines]
            about["model"] = model
        most_requests, most_bytes = LIMITS[self.provider]
        if len(pairs) > most_requests or size > most_bytes:
            self._refuse(413, "The batch is too large.")
        elif len(dict(pairs)) < len(pairs) or not all(re.fullmatch(r"[\w-]{1,64}", id) for id, _ in pairs):
            self._refuse(400, "The ids must be short and unique.")
        else:
            batch = Batch(self.provider, f"batch{next(self.server.numbers)}", dict(pairs), about)
            self.server.batches[batch.id] = batch
            if self._passes("created"):
                self._json(self._describe(batch))

    def list_batches(self):
        batches = [batch for batch in reversed(self.server.batches.values()) if batch.provider == self.provider]
        for batch in batches:
            self.server.look_at(batch)
        self._page([self._describe(batch) for batch in batches if not batch.is_deleted])

    def _page(self, entries):
        ids = [entry.get("id") or entry["name"] for entry in entries]
        after = self.query.get("after") or self.query.get("after_id") or self.query.get("pageToken")
        start = ids.index(after) + 1 if after else 0
        end = min(start + self.server.page_size, len(entries))
        last = ids[end - 1] if end else None
        if self.provider == "google":
            self._json({"operations": entries[start:end]} | ({"nextPageToken": last} if ids[end:] else {}))
        else:
            self._json({"object": "list", "data": entries[start:end], "has_more": bool(ids[end:]), "last_id": last})

    def batch(self, id, results=None):
        batch = self.server.batches.get(id)
        if batch is None or batch.is_deleted:
            self._refuse(404, "No such batch.")
        elif self.command == "DELETE" and not batch.ending:
            self._refuse(400, "The batch is still running.")
        elif self.command == "DELETE":
            batch.is_deleted = True
            deleted = {"id": id, "message_batch_id": id, "type": "message_batch_deleted"}
            self._json(deleted if self.provider == "anthropic" else {})
        elif results:
            self._download(_jsonl(_anthropic_line(*result, batch.ending) for result in batch.results))
        else:
            self.server.look_at(batch)
            if self.provider != "google" or not batch.ending:
                self._json(self._describe(batch))
            elif self._passes("download"):  # its results come with its status
                self._download(json.dumps(self._describe(batch)).encode())

    def _describe(self, batch):
        if batch.provider == "anthropic":
            return _anthropic_batch(batch, self.server.url)
        return _openai_batch(batch) if batch.provider == "openai" else _google_batch(batch)


_BATCHES = r"/v1\w*(?:/messages)?/batches"
_ROUTES = [
    ("POST /v1/files", "upload", _BatchHandler.upload),
    ("GET /v1/files", "list", _BatchHandler.list_files),
    (r"GET /v1/files/([\w-]+)/content", "download", _BatchHandler.file),
    (r"GET /download/v1beta/files/([\w-]+):download", "download", _BatchHandler.file),
    (r"DELETE /v1/files/([\w-]+)", "delete", _BatchHandler.file),
    (f"POST {_BATCHES}", "create", _BatchHandler.create),
    (r"POST /v1\w*/models/(.+):batchGenerateContent", "create", _BatchHandler.create),
    (f"GET {_BATCHES}", "list", _BatchHandler.list_batches),
    (rf"GET {_BATCHES}/(\w+)", "status", _BatchHandler.batch),
    (rf"GET {_BATCHES}/(\w+)/(results)", "download", _BatchHandler.batch),
    (rf"DELETE {_BATCHES}/(\w+)", "delete", _BatchHandler.batch),
]


def _name_gemini(call, reply):
    if GEMINI in call.path:
        reply["modelVersion"] = GEMINI


def _jsonl(lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()


def _iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def _with_required_fields(provider, reply):
    """Those that the SDKs' types insist on, and that nothing here reads."""
    if provider == "openai":
        reply["output"][-1]["status"] = "completed"
        return reply | {
            "object": "response",
            "created_at": 0,
            "parallel_tool_calls": False,
            "tool_choice": "auto",
            "tools": [],
        }
    if provider == "anthropic":
        return reply | {"type": "message", "role": "assistant"}
    return reply | {"object": "chat.completion", "created": 0} if provider == "chat" else reply


def _openai_batch(batch):
    total = len(batch.requests)
    codes = {"failed": "invalid_request", "queue_full": "token_limit_exceeded"}
    errors = [{"code": codes[batch.ending], "message": "It was not accepted."}] if batch.ending in codes else []
    return {
        **{name: batch.about.get(name) for name in ("endpoint", "input_file_id", "completion_window", "metadata")},
        **batch.files,
        "id": batch.id,
        "object": "batch",
        "created_at": int(batch.created),
        "status": "failed" if errors else batch.ending or "in_progress",
        "errors": {"object": "list", "data": errors} if errors else None,
        "request_counts": {"total": total, "completed": batch.answered, "failed": len(batch.results) - batch.answered},
    }


def _openai_line(id, status, reply, ending):
    response = {"status_code": status, "request_id": "r", "body": reply} if status else None
    error = None if status else {"code": f"batch_{ending}", "message": "This request was not run."}
    return {"id": "line", "custom_id": id, "response": response, "error": error}


def _anthropic_batch(batch, url):
    counts = dict.fromkeys(["succeeded", "errored", "canceled", "expired"], 0)
    for result in batch.results if batch.ending else ():
        counts[_anthropic_line(*result, batch.ending)["result"]["type"]] += 1
    return {
        "id": batch.id,
        "type": "message_batch",
        "processing_status": "ended" if batch.ending else "in_progress",
        "request_counts": counts | {"processing": 0 if batch.ending else len(batch.requests)},
        "created_at": _iso(batch.created),
        "expires_at": _iso(batch.created + 86400),
        "cancel_initiated_at": _iso(batch.created) if batch.ending == "cancelled" else None,
        "results_url": f"{url}/v1/messages/batches/{batch.id}/results" if batch.ending else None,
    }


def _anthropic_line(id, status, reply, ending):
    if status == 200:
        result = {"type": "succeeded", "message": reply}
    elif status:
        result = {"type": "errored", "error": {"type": "error", **reply}}
    else:
        result = {"type": "canceled" if ending == "cancelled" else "expired"}
    return {"custom_id": id, "result": result}


def _google_batch(batch):
    states = {None: "RUNNING", "completed": "SUCCEEDED", "queue_full": "FAILED"}
    about = {
        "model": f"models/{batch.about['model']}",
        "displayName": batch.about["batch"].get("displayName"),
        "createTime": _iso(batch.created),
        "state": f"BATCH_STATE_{states.get(batch.ending) or batch.ending.upper()}",
        "batchStats": {"requestCount": str(len(batch.requests)), "successfulRequestCount": str(batch.answered)},
    }
    lines = _google_lines(batch)
    if batch.files:
        about["output"] = {"responsesFile": f"files/{batch.files['responsesFile']}"}
    elif lines:
        about["output"] = {"inlinedResponses": {"inlinedResponses": lines}}
    operation = {"name": f"batches/{batch.id}", "metadata": about, "done": bool(batch.ending)}
    if batch.ending in ("failed", "queue_full"):
        operation["error"] = {"code": 3 if batch.ending == "failed" else 8, "message": "It was not accepted."}
    return operation


def _google_lines(batch):
    return [
        {"metadata": {"key": id}} | ({"response": reply} if status == 200 else {"error": _rpc_error(status, reply)})
        for id, status, reply in batch.results
        if status
    ]


def _rpc_error(status, reply):
    """Inside a batch, an error has a code of google.rpc in place of its HTTP status."""
    return {"message": reply["error"]["message"], "code": {400: 3, 403: 7, 404: 5, 429: 8, 503: 14}.get(status, 13)}
