"""Reads what a server's error says about the request: a limit that it passed, or a field that it cannot have."""

import re

from harness.llm.messages import ApiError

_REJECTED = (400, 413, 422)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_TOO_LONG = _any_of(
    r"context.(length|size|window)",
    r"(prompt|input) is too long",
    r"request too large",
    r"token count.*exceeds",
    r"maximum (prompt|model) length",
)
_WINDOW = _any_of(
    r"maximum (?:context|model|prompt) length (?:is|of) (\d+)",
    r"max_model_len=(?:max_total_tokens=)?(\d+)",
    r"with (\d+) maximum context length",
    r"context (?:length|size) (?:is only |of |\()(\d+)",
    r"exceed context limit: \d+ \+ \d+ > (\d+)",
)
_OUTPUT_LIMIT = _any_of(
    r"range of max_tokens is \[1, (\d+)\]",
    r"at most (\d+) (?:completion|output) tokens",
    r"max_(?:\w+_)?tokens\W*\d+ > (\d+)",
    r"max_(?:\w+_)?tokens\W*must be (?:less than or equal to|at most|<=)\W*(\d+)",
)
_IMAGE_LIMIT = _any_of(
    r"maximum number of images \((\d+)\)",
    r"too many images.{0,40}maximum allowed: (\d+)",
    r"at most ([1-9]\d*) image",
    r"too much media: .{0,60}> (\d+)",
)
_SCHEMA = _any_of(
    r"response_format",
    r"json.schema",
    r"output_config(?!\.effort)",
    r"text\.format",
    r"structured.output",
    r"json mode",
    r"response_?(json_?)?schema",
)
_ADVICE = {
    r"log_?probs": "remove the model's logprobs; a reasoning model may give them only with effort: none",
    r"top_?p\b": "remove the model's top_p",
    r"\bseed\b": "remove the model's seed",
    r"service.?tier": "remove the model's service_tier, or give one that it has",
    r"effort|thinking.level|reasoning|thinking": "remove the model's effort, or give one that it has",
    r"temperature": "remove the model's temperature",
    r"max_?(\w+_?)?tokens": "set a lower max_output_tokens",
    r"image|multimodal|vision": "use a model that takes images, or evidence=ehr",
    r"retention|\bZDR\b": "choose a model that the account's data retention allows",
    r"\bstore\b": "the request must be able to turn storage off; use chat/ for this server",
    r"\bstream": "give the model stream: false",
    _SCHEMA.pattern: "give the model structured: false",
}


def is_too_large(error: ApiError) -> bool:
    if image_limit(error) or window(error):
        return True
    return error.status in (*_REJECTED, 429) and bool(_TOO_LONG.search(str(error)))


def window(error: ApiError) -> int | None:
    """The most tokens of a request and its reply together."""
    return _number(_WINDOW, error)


def output_limit(error: ApiError) -> int | None:
    return _number(_OUTPUT_LIMIT, error)


def image_limit(error: ApiError) -> int | None:
    return _number(_IMAGE_LIMIT, error)


def names_schema(error: ApiError) -> bool:
    return error.status in _REJECTED and bool(_SCHEMA.search(str(error)))


def names_field(error: ApiError, field: str) -> bool:
    """In snake case or in camel case."""
    pattern = rf"\b{re.escape(field).replace('_', '_?')}\b"
    return error.status in _REJECTED and bool(re.search(pattern, str(error), re.IGNORECASE))


def advice(error: ApiError) -> str | None:
    """The setting that the error points to."""
    if error.status not in (*_REJECTED, 403, 500, 501):
        return None
    return next((text for pattern, text in _ADVICE.items() if re.search(pattern, str(error), re.IGNORECASE)), None)


def _number(pattern: re.Pattern[str], error: ApiError) -> int | None:
    found = pattern.search(str(error)) if error.status in _REJECTED else None
    if not found:
        return None
    return int(found[found.lastindex or 0][:12]) or None
