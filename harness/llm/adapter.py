"""What an adapter says about one provider: its options, prices and limits, and how to send it a request."""

import math
import os
import time
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_serializer, field_validator, model_validator

from harness.api_keys import keep_secret
from harness.errors import InputError, SafeStop
from harness.hashing import fingerprint
from harness.llm import prompts
from harness.llm.batch_api import BatchApi
from harness.llm.messages import ApiError, Limits, Reply, Request
from harness.llm.prices import Price, Rates, context_window, given_rates, listed_rates
from harness.llm.question import DAYS, Ask
from harness.outcomes.labels import ALL_KINDS
from harness.plugin.api_use import BATCH_BILLING, STANDARD_BILLING, Billing, Example, Usage
from harness.plugin.case import Image
from harness.plugin.predictor import JobContext, Predictor

CHEAPER_TIERS = ("flex", "batch")


class Adapter(Predictor):
    """The provider's half of a `LanguageModel`. The calls, the conversation and the estimates see only this."""

    kinds = ALL_KINDS

    class Options(Predictor.Options):
        """An option that has its default is in no saved key, so adding one keeps every prediction and paid call."""

        puts_question_first: ClassVar[bool] = False
        """Whether the default prompt has the question before the record, as it has with `logprobs`."""

        base_url: str | None = None
        """The server's address. Default: the provider's."""
        api_key_env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$", exclude=True)
        """The environment variable that holds the key."""
        price: Price | None = Field(default=None, exclude=True)
        """Default: from genai-prices."""
        ask: Ask = ["days"]
        """For a time to an event: `days`, the `risk` by the task's horizon, or `both` in one call."""
        rationale: bool = False
        """Ask for reasons before the answer."""
        examples: int = Field(default=0, ge=0, le=1000)
        """How many development patients to show before the case, with their outcomes."""
        logprobs: bool = False
        """Read the risk or the class scores from token probabilities."""
        boundaries: Literal[True] | None = Field(default=None, exclude=True)
        """State an ordinal task's class boundaries even if the folder has calls without them, and pay again."""
        effort: str | None = None
        """How hard to reason, in the provider's words."""
        reasoning_summary: bool = Field(default=False, exclude=True)
        """Ask OpenAI, Gemini or Claude to return a summary of its reasoning. No call is made again for it."""
        max_output_tokens: int = Field(default=16_000, ge=1, le=1_000_000)
        """The longest reply, reasoning included."""
        max_input_tokens: int | None = Field(default=None, ge=500)
        """A longer record is read in parts. Default: the model's limit."""
        max_images: int | None = Field(default=None, ge=1)
        """The most images in one request. Default: the provider's limit."""
        max_request_bytes: int | None = Field(default=None, ge=5000)
        """The largest request. Default: the provider's limit."""
        structured: bool = True
        """Whether to have the provider enforce the schema. The prompt states it either way."""
        repairs: int = Field(default=1, ge=0, le=5)
        """How often, within one attempt, an invalid reply is sent back."""
        system: str = Field(default=prompts.SYSTEM, min_length=1)
        """The system prompt."""
        prompt: prompts.PromptTemplate = prompts.ANSWER
        """The question's template, with `$record`, `$question` and `$schema`. `logprobs` has its own default."""
        prompt_file: Path | None = Field(default=None, exclude=True)
        """A file that holds `prompt`."""
        review_prompt: prompts.PromptTemplate = prompts.REVIEW
        """The template for one part of a long record."""
        synthesis_prompt: prompts.PromptTemplate | None = None
        """Default: `prompt`, after a line saying that the record is the model's own notes."""
        stream: bool | None = Field(default=None, exclude=True)
        """Whether to stream replies. Default: once a call may be long."""
        batch: bool = Field(default=False, exclude=True)
        """Use the provider's batch API: about half the price, a wait of up to a day, and no zero retention."""
        outage_faults: int = Field(default=15, ge=0, exclude=True)
        """After this many server faults in a row, the run waits for the server. With 0 they fail their cases."""

        @field_serializer("base_url")
        def _without_final_slash(self, url: str | None) -> str | None:
            return url and url.rstrip("/")

        @field_validator("base_url")
        @classmethod
        def _plain_address(cls, url: str | None) -> str | None:
            if url is not None:
                parts = urlsplit(url)
                if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                    raise ValueError("expected an address that starts with http:// or https://")
                if "@" in parts.netloc or parts.query:
                    raise ValueError("an address may hold no credentials or query; keys come from the environment")
            return url

        @model_validator(mode="after")
        def _can_read_logprobs(self) -> Self:
            if self.logprobs and self.ask == [DAYS] and "ask" in self.model_fields_set:
                raise ValueError("logprobs gives a risk, not days; give ask: both, or leave ask out")
            return self

        @model_validator(mode="after")
        def _read_prompt(self) -> Self:
            if (self.logprobs or self.puts_question_first) and "prompt" not in self.model_fields_set:
                vars(self)["prompt"] = prompts.QUESTION_FIRST
            if self.prompt_file is not None:
                try:
                    vars(self)["prompt"] = prompts.check_template(self.prompt_file.read_text(encoding="utf-8-sig"))
                except OSError as error:
                    raise ValueError(f"prompt_file: {self.prompt_file}: {error.strerror}") from None
            return self

    uses_seed = False

    key_variables: ClassVar[tuple[str, ...]] = ()
    """Where `key` looks, unless the study names a variable."""
    provider_limits = Limits()
    """One request's limits. genai-prices' context window and the study's options take their place."""
    wire_version: ClassVar[str | None] = None
    """Set this, and change it with the request's form, to reuse paid calls after other edits to the adapter."""
    hosted = True
    """Whether someone bills for it. If not, and it has no price, it is charged measured time."""
    in_process: ClassVar[bool] = False
    """Whether `send` computes the reply itself. Nothing then leaves the machine, and `timeout` does not apply."""
    default_endpoint: ClassVar[str] = ""
    """The provider's own address, so that naming it changes nothing."""
    optional_fields: ClassVar[tuple[str, ...]] = ()
    """Request fields that it can do without. One that a server's error names comes in `Request.refused_fields`."""
    gives_logprobs: ClassVar[bool] = False
    """Whether it fills `Reply.tokens` for a request with `choices`."""
    surcharge = 1.0
    """A factor on the listed rates, such as a region's."""
    split_examples: tuple[Example, ...] = ()
    """The development patients that the engine has chosen. Its requests show the first `options.examples`."""

    def _set_job(self, options: object, job: JobContext) -> None:
        super()._set_job(options, job)
        self.split_examples = job.examples

    @property
    def provider(self) -> str | None:
        """Its id in genai-prices. With `None`, the provider is looked up by `endpoint`."""
        return None

    @property
    def endpoint(self) -> str:
        """Where requests go. A reply from one endpoint is never reused for another."""
        return str(self.options.base_url or "")

    @cached_property
    def address(self) -> str:
        """`endpoint`, in one spelling for all that mean the same."""
        address = " ".join(word.rstrip("/") for word in self.endpoint.split(" "))
        return "" if address == self.default_endpoint else address

    @property
    def alias(self) -> str | None:
        """The name sent to the server, if an account's own settings decide which model it stands for."""
        return None

    @property
    def billing_asked(self) -> Billing:
        """The service tier that its requests name."""
        return STANDARD_BILLING

    @property
    def is_batched(self) -> bool:
        """A subclass may have an option `batch` of its own, which means something else."""
        return self.options.batch is True

    @property
    def usual_billing(self) -> Billing:
        """The terms of most of its calls."""
        return BATCH_BILLING if self.is_batched else self.billing_asked

    @property
    def prompts_without_question(self) -> list[str]:
        """The options whose template asks for the answer, and has no `$question`."""
        templates = {"prompt": self.options.prompt, "synthesis_prompt": self.options.synthesis_prompt}
        return [name for name, template in templates.items() if template and not prompts.holds_question(template)]

    def check_options(self) -> None:
        """Raise an `InputError` for options that this provider cannot honour."""
        if self.options.logprobs and not self.gives_logprobs:
            raise InputError(f"{self.use} gives no token probabilities; remove logprobs, and give ask: risk for a risk")
        if self.options.logprobs and self.prompts_without_question:
            raise InputError(
                f"{self.use}: with logprobs, {self.prompts_without_question[0]} must hold $question, which tells the "
                "model what its Yes, No or letter is taken to mean; to reword the question, give task.question"
            )
        if self.is_batched and not self.has_batch_api:
            cloud = getattr(self.options, "cloud", None)
            where = f" with cloud: {cloud}" if cloud else ""
            raise InputError(f"{self.use}{where} has no batch API that the harness can use; remove batch")
        tier = self.billing_asked.service_tier
        if tier not in (None, *CHEAPER_TIERS) and self.lacks_price_in(self.billing_asked):
            raise InputError(
                f"{self.use} has no known price in the service tier {tier}, so its spend cannot be capped. Check the "
                "tier's name, or give price: {input: ..., output: ...} in USD per million tokens"
            )

    def lacks_price_in(self, billing: Billing, model: str | None = None) -> bool:
        """Whether the listed rates of this service tier are only the standard ones."""
        if not billing.service_tier or not self.paid or self.options.price:
            return False
        in_tier = self.rates(model, None, billing)
        standard = self.rates(model, None, billing._replace(service_tier=None))
        return bool(in_tier and standard and in_tier.json == standard.json)

    @cached_property
    def asked(self) -> str:
        """A hash of the model and its endpoint, under which the ledger keeps its calls."""
        return fingerprint([self.use, self.alias, self.provider, self.address])

    def connect(self) -> None:
        """Make the SDK's client, with its own retries off. Send nothing."""

    async def send(self, request: Request) -> Reply:
        """Define this, or its three steps."""
        return self.read_reply(await self.post(self.build_body(request), stream=request.stream))

    def build_body(self, request: Request) -> dict[str, Any]:
        """The request in the provider's form."""
        raise NotImplementedError

    async def post(self, body: dict[str, Any], *, stream: bool) -> Any:
        """Send a body, and return the provider's reply. A stream is put together into the form of a whole reply."""
        raise NotImplementedError

    def read_reply(self, body: Any) -> Reply:
        raise NotImplementedError

    @property
    def has_batch_api(self) -> bool:
        """Whether it takes `batch`. It then defines `batch_api`, `build_body` and `read_reply`."""
        return False

    def batch_api(self) -> BatchApi:
        """Called after `connect`."""
        raise NotImplementedError

    async def server_window(self) -> int | None:
        """Ask the server how many tokens a request and its reply may have together. `None` if it does not say."""
        return None

    def explain(self, error: Exception) -> ApiError | None:
        """Translate what `send` raised, if it is the provider's answer. Network faults are recognised anyway."""
        return None

    async def disconnect(self) -> None:
        """Close the client."""

    def image_tokens(self, image: Image) -> int:
        """The most that an image can count for."""
        return max(1200, math.ceil(image.width / 28) * math.ceil(image.height / 28))

    @property
    def model(self) -> str:
        """The `MODEL` of `vendor/MODEL`."""
        return self.use.partition("/")[2] or self.use

    def key(self, *variables: str, required: bool = True) -> str | None:
        """The key, from the environment. Without one the run stops, and its cases stay pending."""
        names = [self.options.api_key_env] if self.options.api_key_env else variables or self.key_variables
        for name in names:
            key = os.environ.get(name, "").strip()
            if key:
                keep_secret(key)
                if not key.isascii() or not key.isprintable():
                    raise SafeStop(f"{self.use}: the key in {name} has characters that no key has")
                return key
        if required or self.options.api_key_env:
            raise SafeStop(f"{self.use} needs a key in the environment variable {' or '.join(names)}")
        return None

    def rates(
        self, model: str | None = None, timestamp: float | None = None, billing: Billing = STANDARD_BILLING
    ) -> Rates | None:
        """The study's rates, else those listed for the model that replied, else for the one asked."""
        if self.options.price:
            return given_rates(self.options.price)
        if not self.hosted:
            return None
        surcharge = self.surcharge * billing.surcharge
        terms = self.provider, self.address, timestamp or time.time(), billing.service_tier, surcharge
        return (listed_rates(model, *terms) if model else None) or listed_rates(self.model, *terms)

    def bill(self, model: str | None, timestamp: float, usage: Usage, billing: Billing) -> dict[str, Any] | None:
        """The ledger's cost columns for a call, if its rates are known."""
        rates = self.rates(model, timestamp, billing)
        return rates.bill(usage, None if self.options.price else billing.charged_usd) if rates else None

    @cached_property
    def paid(self) -> bool:
        """Whether its calls draw on the budget."""
        rates = self.rates()
        if rates is None and self.hosted:
            raise InputError(
                f"{self.use} has no known price, so its spend cannot be capped. Check its name, or give "
                "price: {input: ..., output: ...} in USD per million tokens (both 0 for a server of your own)"
            )
        return rates is not None and rates.highest_cost(1, 1) > 0

    @cached_property
    def listed_window(self) -> int | None:
        """The model's context window in genai-prices."""
        return context_window(self.model, self.provider, self.address) if self.hosted else None

    @property
    def is_third_party_server(self) -> bool:
        """Whether the address is no known provider's. Such a server may have a smaller window, and cut prompts."""
        is_listed_address = self.provider is None and self.listed_window is not None
        is_cloud = getattr(self.options, "cloud", None) is not None
        return self.address.startswith("http") and not is_listed_address and not is_cloud

    @cached_property
    def limits(self) -> Limits:
        options = self.options
        usual = self.provider_limits
        window = self.listed_window
        tokens = max(window - options.max_output_tokens, window // 2) if window else usual.input_tokens
        return Limits(
            options.max_input_tokens or tokens,
            options.max_images or usual.images,
            options.max_request_bytes or usual.bytes,
        )
