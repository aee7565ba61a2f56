"""The options that go into a request's body: sampling, the service tier, and any other field."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, JsonValue, field_validator, model_validator

import harness

from .shared import nested_field

TOP_LOGPROBS = 20
"""The most that OpenAI, Gemini, Ollama and vLLM list for one token."""
_STANDARD_TIERS = (None, "default", "auto", "on_demand", "standard", "standard_only", "unspecified")
_OWN_FIELDS = {
    "model": "name the model in use",
    "messages input contents": "give a prompt",
    "system instructions systeminstruction": "give a system prompt as system",
    "maxtokens maxcompletiontokens maxoutputtokens npredict": "give max_output_tokens, which the budget reserves",
    "n bestof candidatecount": "give the study repetitions, which the budget reserves",
    "stream": "give the model the option stream",
    "servicetier": "give the model the option service_tier, so that its price is reserved",
}
"""What `extra_body` may not set, in lower case and without underscores, and what to do instead."""


class BodyOptions(harness.LanguageModel.Options):
    service_tier: str | None = Field(default=None, pattern=r"^[a-z_]{1,40}$", exclude=True)
    """In the provider's words, such as `flex`. Changing it buys no call again."""
    extra_body: dict[str, JsonValue] = {}
    """Further fields of the request, in the provider's form. They are merged into the harness's own."""

    @field_validator("extra_body")
    @classmethod
    def _leaves_own_fields(cls, body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        config = body.get("generationConfig") or body.get("generation_config")
        for name in [*body, *(config if isinstance(config, dict) else ())]:
            for names, advice in _OWN_FIELDS.items():
                if name.lower().replace("_", "") in names.split():
                    raise ValueError(f"the harness sets {name}; {advice}")
        return body

    @model_validator(mode="after")
    def _has_price_of_speed(self) -> Self:
        if self.extra_body.get("speed") not in (None, "standard") and not self.price:
            raise ValueError("extra_body: speed changes the rates, so give them as price")
        return self

    @model_validator(mode="after")
    def _batch_has_its_own_terms(self) -> Self:
        if self.batch and (self.service_tier or "speed" in self.extra_body):
            raise ValueError("a batch has no service_tier or speed; remove that, or batch")
        return self


class SamplingOptions(BodyOptions):
    temperature: float | None = Field(default=None, ge=0, le=2)
    """Default: the server's."""
    top_p: float | None = Field(default=None, gt=0, le=1)
    """Default: the server's."""


class SeededOptions(SamplingOptions):
    seed: int | None = Field(default=None, ge=0, le=2**30)
    """For the first repetition. Each later one adds 1, so that they differ."""


def sampling_fields(model: harness.LanguageModel, top_p: str = "top_p") -> dict[str, Any]:
    """Those that the study has set. `top_p` is the provider's name for that field."""
    options = model.options
    fields = {"temperature": options.temperature, top_p: options.top_p}
    if isinstance(options, SeededOptions) and options.seed is not None:
        fields["seed"] = options.seed + model.repetition - 1
    return {name: value for name, value in fields.items() if value is not None}


def with_extras(body: dict[str, Any], options: BodyOptions, tier: str = "service_tier") -> dict[str, Any]:
    """The body with the service tier, under the provider's name for it, and `extra_body`."""
    if options.service_tier:
        body = body | {tier: options.service_tier}
    return _merged(body, options.extra_body)


def _merged(body: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """Objects are merged key by key, and null removes a field."""
    merged = dict(body)
    for name, value in extra.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict) and isinstance(merged.get(name), dict):
            merged[name] = _merged(merged[name], value)
        else:
            merged[name] = value
    return merged


def billing_in(tier: Any) -> harness.Billing:
    return harness.Billing(None if tier in _STANDARD_TIERS else str(tier)[:40])


def read_tokens(chosen: Any, considered: Any = None, logprob: str = "logprob") -> list[harness.Token]:
    """A reply's tokens. `considered` has a list of alternatives for each; by default, its own `top_logprobs`."""
    tokens = []
    for position, entry in enumerate(chosen if isinstance(chosen, list) else []):
        others = nested_field(considered, position) or nested_field(entry, "top_logprobs")
        pairs = [_pair(other, logprob) for other in others] if isinstance(others, list) else []
        tokens.append(harness.Token(*_pair(entry, logprob), dict(reversed(pairs))))  # of equal texts, the likeliest
    return tokens


def _pair(entry: Any, logprob: str) -> tuple[str, float]:
    """Google and Ollama leave out a field that is 0. llama.cpp writes null for minus infinity."""
    value = entry.get(logprob, 0) if isinstance(entry, dict) else None
    return str(nested_field(entry, "token") or ""), float(value) if isinstance(value, int | float) else -float("inf")
