"""Loads a frozen model. Neither this module nor those that subclass `FrozenModel` import the harness."""

import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Checkpoint:
    source: str
    """A folder, or a name on the hub."""
    revision: str
    """The hub's commit, or a hash of the folder."""
    trust_remote_code: bool = False

    def load(self, auto_class: Any, **more: Any) -> Any:
        trust = self.trust_remote_code  # never None, which would ask at the terminal
        return auto_class.from_pretrained(self.source, revision=self._commit, trust_remote_code=trust, **more)

    def settings(self, name: str) -> Any:
        """The contents of one of its JSON files, or nothing if it has no such file."""
        try:
            file = transformers.utils.cached_file(self.source, name, revision=self._commit)
        except OSError:
            return {}
        return json.loads(Path(file).read_bytes()) if file else {}

    @property
    def _commit(self) -> str:
        return "main" if Path(self.source).is_dir() else self.revision


class FrozenModel:
    """A model on its device, without its task head unless it `generates`."""

    generates = False

    def __init__(self, checkpoint: Checkpoint, device: str | None, dtype: str) -> None:
        transformers.logging.set_verbosity_error()  # it reports each unused task head
        transformers.logging.disable_progress_bar()
        self.config = checkpoint.load(transformers.AutoConfig)
        own = getattr(self.config, "auto_map", {}) if checkpoint.trust_remote_code else {}
        self.keeps_head = self.generates or ("AutoModelForCausalLM" in own and "AutoModel" not in own)
        auto_class = transformers.AutoModelForCausalLM if self.keeps_head else transformers.AutoModel
        model, report = checkpoint.load(auto_class, dtype=dtype, output_loading_info=True)
        self.lacking = sorted(report["missing_keys"])
        self.device = torch.device(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        self.model = model.eval().to(self.device)
        if self.device.type == "cpu" and dtype == "float32":
            for layer in model.modules():
                if type(layer) is torch.nn.Linear:
                    layer.forward = partial(_linear, layer)
        # Once glibc has freed a block this large, it stops handing each layer's memory back to the system.
        np.empty(31 * 2**20, np.uint8)
        self.parameters: int = model.num_parameters()
        self.lock = threading.Lock()
        """Held while it works. Tokenizers are not thread-safe, and batches side by side would exhaust the memory."""

    def refuse_missing_weights(self, *unused: str) -> None:
        """Raise if the checkpoint lacks weights, which transformers would fill with random numbers."""
        gaps = [name for name in self.lacking if not any(part in name for part in unused)]
        if gaps:
            raise ValueError(f"it lacks {len(gaps)} of the weights of {type(self.model).__name__}, such as {gaps[0]}")

    def run(self, forward: Callable[[Any], Any], batch: Sequence[Any]) -> Vectors:
        """`forward` on a batch, which is halved until it fits in the GPU's memory."""
        try:
            with torch.inference_mode():
                vectors: Vectors = forward(batch).float().cpu().numpy()
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
        else:
            if not np.isfinite(vectors).all():
                raise ValueError("the model gave numbers that are not finite; try dtype: float32")
            return vectors
        half = len(batch) // 2
        return np.concatenate([self.run(forward, batch[:half]), self.run(forward, batch[half:])])


def _linear(layer: Any, input: Any) -> Any:
    """A linear layer as a 1 × 1 convolution, which torch runs through oneDNN.

    For 32-bit numbers its linear layers use MKL, which is half as fast on AMD processors.
    """
    weight = layer.weight  # read at each call, because a hook may replace it
    is_plain = type(weight) is torch.nn.Parameter and weight.dtype == input.dtype == torch.float32
    if not is_plain or torch.is_autocast_enabled("cpu") or not input.numel():
        return torch.nn.functional.linear(input, weight, layer.bias)
    as_image = input.reshape(1, -1, 1, input.shape[-1]).permute(0, 3, 1, 2)  # channels last, so nothing is copied
    output = torch.nn.functional.conv2d(as_image, weight[:, :, None, None], layer.bias)
    return output.permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1)
