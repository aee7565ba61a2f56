"""One reply while it is written: which tokens may come next, which is chosen, and when it ends."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from llguidance import LLMatcher, LLTokenizer

TOP_LOGPROBS = 100
"""Enough for every token that can start one of 26 choices."""


@dataclass(frozen=True)
class Prompt:
    tokens: Sequence[int]
    max_new_tokens: int
    schema: Mapping[str, Any] | None = None
    """The JSON Schema that the reply must fit."""
    wants_logprobs: bool = False
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0


class Completion(NamedTuple):
    text: str
    length: int
    """In tokens."""
    has_ended: bool
    """False if it ran into `max_new_tokens`."""
    logprobs: list[tuple[str, float, dict[str, float]]]
    """If they are wanted: each token, its log-probability, and those of the likeliest tokens allowed at its place."""


class Draft:
    def __init__(self, prompt: Prompt, vocabulary: LLTokenizer, ends: Sequence[int]) -> None:
        self.prompt = prompt
        self._vocabulary = vocabulary
        self._ends = ends
        self._random = torch.Generator().manual_seed(prompt.seed)
        self._written: list[int] = []
        self._logprobs: list[tuple[str, float, dict[str, float]]] = []
        self._has_ended = False
        self._read = 0
        """How many of the written tokens the model has been given."""
        self._matcher = None
        if prompt.schema:
            layout: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}
            grammar = LLMatcher.grammar_from_json_schema(json.dumps(prompt.schema), layout)
            self._matcher = LLMatcher(vocabulary, grammar, log_level=0)
        self._write_forced_tokens()

    @property
    def is_done(self) -> bool:
        return self._has_ended or len(self._written) >= self.prompt.max_new_tokens

    @property
    def must_choose(self) -> bool:
        """Whether the model has read all that is written, so that its logits are for a new token."""
        return self._read == len(self._written)

    def start(self) -> list[int]:
        """The prompt, and the start of the reply as far as the schema fixes it."""
        self._read = len(self._written)
        return [*self.prompt.tokens, *self._written]

    def next_token(self) -> int:
        self._read += 1
        return self._written[self._read - 1]

    def allowed(self, size: int) -> Any:
        """For each of the `size` tokens, whether it may come next."""
        if not self._matcher:
            return torch.ones(size, dtype=torch.bool)
        bits = np.unpackbits(np.frombuffer(self._matcher.compute_bitmask(), np.uint8), count=size, bitorder="little")
        return torch.from_numpy(bits.view(np.bool_))

    def choose(self, logprobs: Any, likeliest: int) -> None:
        """`logprobs` are minus infinity for the tokens that are not allowed."""
        token = self._sample(logprobs) if self.prompt.temperature else likeliest
        if token in self._ends:
            self._has_ended = True
            return
        self._written.append(token)
        if self.prompt.wants_logprobs:
            values, tokens = (column.tolist() for column in logprobs.topk(min(TOP_LOGPROBS, len(logprobs))))
            listed = {self._text([other]): value for other, value in zip(tokens[::-1], values[::-1], strict=True)}
            self._logprobs.append((self._text([token]), float(logprobs[token]), listed))
        if self._matcher:
            self._matcher.consume_token(token)
        self._write_forced_tokens()

    def completion(self) -> Completion:
        fits = len(self._written) <= self.prompt.max_new_tokens
        written = self._written[: self.prompt.max_new_tokens]
        return Completion(self._text(written), len(written), self._has_ended and fits, self._logprobs)

    def _sample(self, logprobs: Any) -> int:
        scores = logprobs.cpu()[None] / self.prompt.temperature
        if self.prompt.top_p < 1:
            scores = transformers.TopPLogitsWarper(self.prompt.top_p)(None, scores)
        return int(torch.multinomial(scores.softmax(-1), 1, generator=self._random))

    def _write_forced_tokens(self) -> None:
        """What the schema leaves no choice about, such as a key or the closing brace."""
        if not self._matcher:
            return
        forced = self._matcher.compute_ff_tokens()
        self._matcher.consume_tokens(forced)
        if self._matcher.is_error():
            raise ValueError("the reply's schema cannot be enforced; give the model structured: false")
        self._written += forced
        if self.prompt.wants_logprobs:
            self._logprobs += [(self._text([token]), 0.0, {}) for token in forced]
        self._has_ended = self._matcher.is_stopped()

    def _text(self, tokens: list[int]) -> str:
        return str(self._vocabulary.decode_str(tokens))
