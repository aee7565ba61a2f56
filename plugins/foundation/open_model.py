"""`hf/MODEL`: a Hugging Face language model in this process. torch loads on first use."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, model_validator

import harness

from .batching import Batcher
from .checkpoints import explaining_load_errors, loaded, locate

LONGEST_DEFAULT_PROMPT = 16_384
"""The memory for attention grows with the square of this."""
_READS_NO_IMAGES = "hf/ reads only text; give evidence=ehr, or the model exclude: IMAGE//*"


class OpenModel(harness.LanguageModel):
    """A Hugging Face language model, by name or folder, with no server."""

    answers_version = 1

    class Options(harness.LanguageModel.Options):
        puts_question_first: ClassVar[bool] = True

        max_output_tokens: int = Field(default=512, ge=1, le=1_000_000)
        """The longest reply, reasoning included."""
        temperature: float = Field(default=0, ge=0, le=2)
        """With 0 it takes the likeliest token, and runs once whatever `repetitions` says."""
        top_p: float = Field(default=1, gt=0, le=1)
        """Sample only among the likeliest tokens that make up this probability."""
        seed: int = Field(default=0, ge=0)
        """For sampling. Each prompt and repetition draws its own numbers from it."""
        extra_body: dict[Literal["chat_template_kwargs"], dict[str, JsonValue]] = {}
        """Variables for the chat template, as vLLM takes them."""
        revision: str | None = None
        """A branch, tag or commit on the hub."""
        dtype: Literal["float32", "bfloat16", "float16"] = "float32"
        """The 16-bit types halve the memory."""
        device: str | None = Field(default=None, exclude=True)
        """A torch device, such as `cpu` or `cuda:1`. Default: a GPU if there is one."""
        folder: Path = Field(default=Path(), exclude=True)
        """Where model folders are looked for. Default: beside the study file."""

        @model_validator(mode="after")
        def _has_no_server(self) -> Self:
            if self.base_url or self.api_key_env:
                raise ValueError("hf/ runs in this process, so it takes no base_url or key; use chat/ for a server")
            return self

    wire_version = "1"
    hosted = False
    in_process = True
    gives_logprobs = True
    _batcher: Batcher | None = None

    @classmethod
    def configured(cls, options: Any) -> type[harness.Predictor]:
        return _Greedy if cls is OpenModel and not options.temperature else cls

    @classmethod
    def identify(cls, use: str, options: Any) -> dict[str, str]:
        return {"text": _locate(use, options)[1]}

    @property
    def model(self) -> str:
        name = super().model
        return Path(name).name if name.startswith("/") else name

    @property
    def endpoint(self) -> str:
        """The hash or commit of its files, so that no reply is reused for other weights."""
        return _locate(self.use, self.options)[1]

    @cached_property
    def provider_limits(self) -> harness.Limits:  # type: ignore[override]
        import transformers

        from .generation import window_of

        with explaining_load_errors(f"{self.use} cannot be used"):
            window = window_of(self._checkpoint().load(transformers.AutoConfig))
        return harness.Limits(input_tokens=min(self._room_for_prompt(window), LONGEST_DEFAULT_PROMPT))

    def check(self, cases: harness.Cases) -> None:
        """Loads the model here, where no prediction is being timed."""
        if any(case.images for case in cases):
            raise harness.InputError(_READS_NO_IMAGES)
        self._load()

    async def send(self, request: harness.Request) -> harness.Reply:
        if any(isinstance(part, harness.Image) for part in request.parts):
            raise harness.Stopped(_READS_NO_IMAGES)
        try:
            batcher = self._load()
            prompt = self._prompt(request, batcher.generator)
            completion = await batcher.complete(prompt)
        except harness.ApiError:
            raise
        except Exception as error:  # the machine's or the settings' fault, so no case fails for it
            raise harness.Stopped(f"{type(error).__name__}: {error}") from None
        if completion is None:
            raise harness.ApiError("the prompt does not fit in the GPU's memory", cause="overflow")
        return harness.Reply(
            completion.text,
            "complete" if completion.has_ended else "truncated",
            harness.Usage(len(prompt.tokens), output_tokens=completion.length),
            self.model,
            tokens=[harness.Token(*token) for token in completion.logprobs],
        )

    async def disconnect(self) -> None:
        if self._batcher:
            self._batcher.close()
            self._batcher = None

    def _prompt(self, request: harness.Request, generator: Any) -> Any:
        from .decoding import Prompt

        options = self.options
        variables: dict[str, Any] = {"reasoning_effort": options.effort} if options.effort else {}
        if request.schema:  # it starts with the JSON at once
            variables["enable_thinking"] = False
        variables |= options.extra_body.get("chat_template_kwargs", {})
        turns = [(role, "\n".join(map(str, parts))) for role, parts in request.messages]
        tokens = generator.encode([("system", request.system), *turns], variables)
        if len(tokens) > self._room_for_prompt(generator.window):
            raise harness.ApiError("the prompt is too long for the model's window", cause="overflow")
        seed = hashlib.sha256(repr([options.seed, self.repetition, tokens]).encode()).digest()
        return Prompt(
            tokens,
            min(request.max_output_tokens, generator.window - len(tokens)),
            request.schema and (request.bounded_schema or request.schema),
            bool(request.choices),
            options.temperature,
            options.top_p,
            int.from_bytes(seed[:7]),
        )

    def _room_for_prompt(self, window: int) -> int:
        return max(window - int(self.options.max_output_tokens), window // 2)

    def _checkpoint(self) -> Any:
        from .loading import Checkpoint

        return Checkpoint(*_locate(self.use, self.options))

    def _load(self) -> Batcher:
        from .generation import Generator

        if not self._batcher:
            with explaining_load_errors(f"{self.use} cannot be used"):
                self._batcher = Batcher(loaded(Generator, self._checkpoint(), self.options.device, self.options.dtype))
        return self._batcher


class _Greedy(OpenModel):
    wire_version = OpenModel.wire_version
    deterministic = True


def _locate(use: str, options: Any) -> tuple[str, str]:
    harness.require_extra("foundation", "torch", "transformers", "llguidance", what=use)
    return locate(use.partition("/")[2], options.revision, options.folder)
