"""Loads a frozen model. This module, `text.py` and `vision.py` need only torch, transformers, NumPy and Pillow."""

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
        optional = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
        file = transformers.utils.cached_file(self.source, name, revision=self._commit, **optional)
        return json.loads(Path(file).read_bytes()) if file else {}

    @property
    def _commit(self) -> str:
        return "main" if Path(self.source).is_dir() else self.revision


class Frozen:
    """A model without its task head, on its device."""

    def __init__(self, checkpoint: Checkpoint, device: str | None, dtype: str) -> None:
        transformers.logging.set_verbosity_error()  # it reports each unused task head
        transformers.logging.disable_progress_bar()
        self.config = checkpoint.load(transformers.AutoConfig)
        own = getattr(self.config, "auto_map", {}) if checkpoint.trust_remote_code else {}
        self.keeps_head = "AutoModelForCausalLM" in own and "AutoModel" not in own
        auto_class = transformers.AutoModelForCausalLM if self.keeps_head else transformers.AutoModel
        model, report = checkpoint.load(auto_class, dtype=dtype, output_loading_info=True)
        self.lacking = sorted(report["missing_keys"])
        self.device = torch.device(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        self.model = model.eval().to(self.device)
        if self.device.type == "cpu" and dtype == "float32" and _onednn_agrees():
            for layer in model.modules():
                if type(layer) is torch.nn.Linear:
                    layer.forward = partial(_linear, layer)
        # Once glibc has freed a block this large, it stops handing each layer's memory back to the system.
        np.empty(31 * 2**20, np.uint8)
        self.parameters: int = model.num_parameters()
        self.lock = threading.Lock()
        """Held while it works. Tokenizers are not thread-safe, and batches side by side would exhaust the memory."""

    def refuse_gaps(self, *unused: str) -> None:
        """transformers fills missing weights with random numbers."""
        if gaps := [name for name in self.lacking if not any(part in name for part in unused)]:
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
    """A linear layer through oneDNN. torch's default for 32-bit numbers, MKL, is half as fast on AMD processors."""
    weight, bias = layer.weight, layer.bias  # read at each call, because a hook may replace them
    plain = type(weight) is torch.nn.Parameter and weight.dtype == input.dtype == torch.float32
    if not plain or torch.is_autocast_enabled("cpu"):
        return torch.nn.functional.linear(input, weight, bias)
    bias = bias if bias is None else bias.contiguous()  # the operator ignores its strides
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")  # what torch.compile calls


def _onednn_agrees() -> bool:
    """The operator is private, so a version of torch, or a processor, may lack it or mean something else by it."""
    rows = torch.arange(2 * 3 * 64.0).sin().reshape(3, 2, 64).transpose(0, 1)
    layers = torch.nn.Linear(64, 48), torch.nn.Linear(64, 48, bias=False)
    try:
        with torch.inference_mode():
            for layer in layers:
                torch.testing.assert_close(_linear(layer, rows), layer(rows))
    except Exception:
        return False
    return True
