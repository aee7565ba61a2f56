"""Writes the replies to many prompts at once. The start that prompts share is read only once."""

import inspect
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import jinja2
import llguidance.hf
import torch
import transformers

from .decoding import Completion, Draft, Prompt
from .loading import Checkpoint, FrozenModel

CPU_BATCH_TOKENS = 8192
GPU_BATCH_TOKENS = 65_536
UNSTATED_WINDOW = 2048
_NAMES_OF_CACHE = ("cache", "past_key_values")
"""transformers is renaming this argument."""

Turn = tuple[str, str]
"""A role and its text."""


def window_of(config: Any) -> int:
    """The most tokens of a prompt and its reply together."""
    return int(getattr(config.get_text_config(), "max_position_embeddings", None) or UNSTATED_WINDOW)


class Generator(FrozenModel):
    generates = True

    def __init__(self, checkpoint: Checkpoint, device: str | None = None, dtype: str = "float32") -> None:
        super().__init__(checkpoint, device, dtype)
        self.refuse_missing_weights()
        self.window = window_of(self.config)
        self._arguments = inspect.signature(self.model.forward).parameters
        if not self._arguments.keys() & _NAMES_OF_CACHE:
            raise ValueError("it is no transformer that writes text; serve it, and use chat/")
        head = self.model.get_output_embeddings()
        if dtype != "float32":  # 16-bit logits are so coarse that risks would tie
            bias = None if head.bias is None else head.bias.float()
            head.forward = partial(_linear_in_float32, head.weight.float(), bias)

        self._tokenizer = checkpoint.load(transformers.AutoTokenizer)
        ends = self.model.generation_config.eos_token_id
        ends = [self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self._ends = [token for token in dict.fromkeys(ends) if token is not None]
        size = max(len(self._tokenizer), len(head.weight))
        self._vocabulary = llguidance.hf.from_tokenizer(self._tokenizer, size, self._ends)
        markers = [token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special]
        self._markers = re.compile("|".join(map(re.escape, markers)) or "(?!)")

        # Padding stands between the shared start and the rest, which only full attention can skip.
        layers = transformers.DynamicCache(config=self.config).layers
        is_full_attention = all(type(layer) is transformers.DynamicLayer for layer in layers)
        has_local_layers = "local" in getattr(self.config, "attention_layers", ())
        self._can_share = is_full_attention and not has_local_layers and "position_ids" in self._arguments
        self._last_input: list[int] = []
        self._shared: list[int] = []
        self._shared_states: list[tuple[Any, Any]] = []
        """Each layer's keys and values for `_shared`."""

    def encode(self, turns: Sequence[Turn], variables: Mapping[str, Any]) -> list[int]:
        """The first turn is the system's. `variables` are for the model's chat template."""
        # A record that spells one of the model's own markers must not end the turn.
        turns = [(role, self._markers.sub(lambda found: " ".join(found[0]), text)) for role, text in turns]
        if not self._tokenizer.chat_template:
            return list(self._tokenizer.encode("".join(f"{text}\n\n" for _, text in turns), verbose=False))
        try:
            text = self._render(turns, variables)
        except jinja2.TemplateError:  # it has no system role
            (_, system), (role, first), *others = turns
            text = self._render([(role, f"{system}\n\n{first}"), *others], variables)
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _render(self, turns: Sequence[Turn], variables: Mapping[str, Any]) -> str:
        messages = [{"role": role, "content": text} for role, text in turns]
        render = self._tokenizer.apply_chat_template
        return str(render(messages, tokenize=False, add_generation_prompt=True, **variables))

    def complete(self, prompts: Sequence[Prompt], stop: threading.Event) -> Iterator[tuple[int, Completion | None]]:
        """Each prompt's position and reply, or `None` if it alone is too much for the GPU's memory."""
        budget = CPU_BATCH_TOKENS if self.device.type == "cpu" else GPU_BATCH_TOKENS
        left = sorted(range(len(prompts)), key=lambda at: -len(prompts[at].tokens))
        while left and not stop.is_set():
            longest = len(prompts[left[0]].tokens)
            batch = left[: max(1, budget // longest)]
            completions: Sequence[Completion | None] = [None]
            try:
                with self.lock, torch.inference_mode():
                    completions = self._complete_batch([prompts[at] for at in batch], stop)
            except torch.OutOfMemoryError:
                if len(batch) > 1:
                    budget = longest * (len(batch) // 2)
                    continue
            yield from zip(batch, completions, strict=True)
            left = left[len(batch) :]

    def _complete_batch(self, prompts: list[Prompt], stop: threading.Event) -> list[Completion]:
        drafts = [Draft(prompt, self._vocabulary, self._ends) for prompt in prompts]
        active = [draft for draft in drafts if not draft.is_done]
        if active:
            self._write(active, stop)
        return [draft.completion() for draft in drafts]

    def _write(self, drafts: list[Draft], stop: threading.Event) -> None:
        inputs = [draft.start() for draft in drafts]
        shared = self._read_shared_start(inputs)
        cache = self._cache_of_shared(shared, len(drafts))
        width = max(map(len, inputs))
        tokens = self._tensor([[0] * (width - len(row)) + row[shared:] for row in inputs])
        mask = self._tensor([[1] * shared + [0] * (width - len(row)) + [1] * (len(row) - shared) for row in inputs])
        while not stop.is_set():
            self._choose(drafts, self._forward(tokens, mask, cache))
            rows = [row for row, draft in enumerate(drafts) if not draft.is_done]
            if not rows:
                return
            if len(rows) < len(drafts):
                cache.reorder_cache(self._tensor(rows))
                drafts = [drafts[row] for row in rows]
            tokens = self._tensor([[draft.next_token()] for draft in drafts])
            mask = torch.cat([mask[rows], torch.ones_like(tokens)], dim=1)

    def _choose(self, drafts: list[Draft], logits: Any) -> None:
        rows = [row for row, draft in enumerate(drafts) if draft.must_choose]
        if not rows:
            return
        allowed = torch.stack([drafts[row].allowed(logits.shape[1]) for row in rows]).to(self.device)
        logprobs = logits[rows].float().masked_fill(~allowed, -torch.inf).log_softmax(-1)
        if logprobs.isnan().any():
            raise ValueError("the model gave numbers that are not finite; try dtype: float32")
        for row, own, likeliest in zip(rows, logprobs, logprobs.argmax(-1).tolist(), strict=True):
            drafts[row].choose(own, likeliest)

    def _read_shared_start(self, inputs: list[list[int]]) -> int:
        """How many tokens all the inputs start with. Their states are kept for later batches."""
        if not self._can_share:
            return 0
        compared = [row[:-1] for row in inputs] if len(inputs) > 1 else [inputs[0][:-1], self._last_input]
        self._last_input = inputs[0]
        start = inputs[0][: _common_length(compared)]
        known = _common_length([start, self._shared])
        if known < len(start):
            cache = self._cache_of_shared(known, 1)
            self._forward(self._tensor([start[known:]]), self._tensor([[1] * len(start)]), cache)
            self._shared = start
            self._shared_states = [(layer.keys, layer.values) for layer in cache.layers]
        return len(start)

    def _cache_of_shared(self, length: int, rows: int) -> Any:
        cache = transformers.DynamicCache(config=self.config)
        for layer, states in enumerate(self._shared_states if length else []):
            keys, values = (state[:, :, :length].expand(rows, -1, -1, -1) for state in states)
            cache.update(keys, values, layer)
        return cache

    def _forward(self, tokens: Any, mask: Any, cache: Any) -> Any:
        """The logits for each row's next token. `mask` covers the cache too."""
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        optional = {"position_ids": positions, "logits_to_keep": 1, **dict.fromkeys(_NAMES_OF_CACHE, cache)}
        taken = {name: value for name, value in optional.items() if name in self._arguments}
        output = self.model(input_ids=tokens, attention_mask=mask, use_cache=True, **taken)
        return output.logits[:, -1]

    def _tensor(self, rows: Sequence[Any]) -> Any:
        return torch.tensor(rows, device=self.device)


def _common_length(rows: list[list[int]]) -> int:
    differing = (at for at, tokens in enumerate(zip(*rows, strict=False)) if len(set(tokens)) > 1)
    return next(differing, min(map(len, rows)))


def _linear_in_float32(weight: Any, bias: Any, input: Any) -> Any:
    return torch.nn.functional.linear(input.float(), weight, bias)
