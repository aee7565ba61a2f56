"""One vector per text, from an encoder or a causal language model."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers

from .loading import Checkpoint, FrozenModel, Vectors

DEFAULT_WINDOW = 4096
CPU_BATCH_TOKENS = 1024
GPU_BATCH_TOKENS = 32_768
_SAVED_POOLING = {"cls": "first", "cls_token": "first", "lasttoken": "last", "mean": "mean", "mean_tokens": "mean"}


class TextEncoder(FrozenModel):
    """A text over the window is read in equal chunks, averaged by their tokens, or with `cut` loses its start."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str | None = None,
        dtype: str = "float32",
        pooling: str | None = None,
        max_tokens: int | None = None,
        cut: bool = False,
    ) -> None:
        super().__init__(checkpoint, device, dtype)
        if self.model.main_input_name != "input_ids":
            raise ValueError("it does not read text; give an image encoder as image_model")
        two_halves = hasattr(self.model, "encoder") and hasattr(self.model, "decoder")
        self.refuse_missing_weights("pooler", "lm_head", *(["decoder"] if two_halves else []))
        self.model = self.model.encoder if two_halves else self.model
        self._extras = {"output_hidden_states": True} if self.keeps_head else {}
        if "use_cache" in inspect.signature(self.model.forward).parameters:
            self._extras["use_cache"] = False

        self._tokenizer = checkpoint.load(transformers.AutoTokenizer)
        if len(self._tokenizer) <= len(self._tokenizer.all_special_ids) + 1:
            raise ValueError("its tokenizer's files are missing")
        marked = self._tokenizer("a", return_special_tokens_mask=True)
        plain = np.flatnonzero(np.equal(marked["special_tokens_mask"], 0))
        self._before = marked["input_ids"][: plain[0]]
        self._after = marked["input_ids"][plain[-1] + 1 :]

        modules = {module["type"].rpartition(".")[2]: module["path"] for module in checkpoint.settings("modules.json")}
        self._normalise = "Normalize" in modules
        self._cut = cut
        saved = checkpoint.settings(f"{modules['Pooling']}/config.json") if "Pooling" in modules else {}
        self.pooling = pooling or _saved_pooling(saved) or ("last" if self._is_causal() else "mean")
        trained = checkpoint.settings("sentence_bert_config.json").get("max_seq_length") if modules else None
        self.window = self._window(max_tokens, trained)
        self._room = self.window - len(self._before) - len(self._after)

    def _is_causal(self) -> bool:
        kind = type(self.config)
        only_causal = kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not (
            kind in transformers.MODEL_FOR_MASKED_LM_MAPPING or self.config.is_encoder_decoder
        )
        named = [*(self.config.architectures or ()), *getattr(self.config, "auto_map", ())]
        return only_causal or any(name.endswith("ForCausalLM") for name in named)

    def _window(self, asked: int | None, trained: int | None) -> int:
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", -1)
        table = getattr(getattr(self.model, "embeddings", None), "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        if padding is not None:
            positions -= padding + 1  # RoBERTa counts positions from there
        most = int(positions if positions > 0 else self._tokenizer.model_max_length)
        if asked and asked > most:
            raise ValueError(f"max_tokens is {asked:,}, but it can read {most:,} at once")
        return asked or int(min(most, trained or min(self._tokenizer.model_max_length, DEFAULT_WINDOW)))

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        plainly = {"add_special_tokens": False, "split_special_tokens": True, "return_attention_mask": False}
        return list(self._tokenizer(list(texts), verbose=False, **plainly)["input_ids"])

    def coverage(self, texts: Sequence[str]) -> list[tuple[int, int, int]]:
        """For each text: its tokens, how many of them are read, and in how many chunks."""
        with self.lock:
            split = [(len(tokens), self._chunks(tokens)) for tokens in self._tokens(texts)]
        return [(total, sum(map(len, chunks)), len(chunks)) for total, chunks in split]

    def _chunks(self, tokens: list[int]) -> list[list[int]]:
        if self._cut or len(tokens) <= self._room:
            return [tokens[-self._room :]]
        count = -(-len(tokens) // self._room)
        return [tokens[len(tokens) * k // count : len(tokens) * (k + 1) // count] for k in range(count)]

    def embed(self, texts: Sequence[str]) -> Vectors:
        with self.lock:
            split = [self._chunks(tokens) for tokens in self._tokens(texts)]
            chunks = [chunk for own in split for chunk in own]
            order = np.argsort([-len(chunk) for chunk in chunks], kind="stable")
            ready = [[*self._before, *chunks[place], *self._after] or [0] for place in order]
            vectors = np.concatenate([self.run(self._pooled, batch) for batch in self._batches(ready)])
        weights = np.array([[max(len(chunk), 1)] for chunk in chunks], dtype=np.float32)
        starts = np.cumsum([0, *map(len, split[:-1])])
        means = np.add.reduceat(vectors[np.argsort(order)] * weights, starts) / np.add.reduceat(weights, starts)
        if self._normalise:
            means /= np.linalg.norm(means, axis=1, keepdims=True).clip(1e-12)
        return np.asarray(means, dtype=np.float32)

    def _batches(self, longest_first: list[list[int]]) -> Iterator[list[list[int]]]:
        budget = CPU_BATCH_TOKENS if self.device.type == "cpu" else GPU_BATCH_TOKENS
        start = 0
        while start < len(longest_first):
            batch = longest_first[start : start + max(1, budget // len(longest_first[start]))]
            yield batch
            start += len(batch)

    def _pooled(self, batch: list[list[int]]) -> Any:
        """Padding goes on the right, where it moves no position."""
        width = len(batch[0])
        padding = self._tokenizer.pad_token_id or 0
        tokens = torch.tensor([row + [padding] * (width - len(row)) for row in batch], device=self.device)
        lengths = torch.tensor([[len(row)] for row in batch], device=self.device)
        mask = torch.arange(width, device=self.device) < lengths
        output = self.model(input_ids=tokens, attention_mask=mask.long(), **self._extras)
        hidden = output.hidden_states[-1] if self.keeps_head else output[0]
        if self.pooling == "mean":
            return hidden.float().masked_fill(~mask[:, :, None], 0).sum(1) / lengths
        return hidden[:, 0] if self.pooling == "first" else hidden[range(len(batch)), lengths[:, 0] - 1]


def _saved_pooling(saved: dict[str, Any]) -> str | None:
    """What sentence-transformers saved, in either of its layouts."""
    ticked = [key.removeprefix("pooling_mode_") for key in saved if key.startswith("pooling_mode_") and saved[key]]
    modes = saved.get("pooling_mode") or ticked
    mode = modes if isinstance(modes, str) else " and ".join(modes)
    if mode and mode not in _SAVED_POOLING:
        raise ValueError(
            f"it was saved with the pooling {mode}, which is not offered; give pooling: mean, last or first"
        )
    return _SAVED_POOLING.get(mode)
