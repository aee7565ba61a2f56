"""One vector per image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import transformers

from .loading import Checkpoint, FrozenModel, Vectors

CPU_BATCH = 4
GPU_BATCH = 64


class ImageEncoder(FrozenModel):
    """Gives the model's pooled output, or its first token where it has no trained pooler."""

    def __init__(self, checkpoint: Checkpoint, device: str | None = None, dtype: str = "float32") -> None:
        super().__init__(checkpoint, device, dtype)
        self.refuse_missing_weights("pooler")
        self.model = getattr(self.model, "vision_model", self.model)  # CLIP and similar models
        if self.model.main_input_name != "pixel_values":
            raise ValueError("it does not read images")
        if hasattr(self.model.config, "mask_ratio"):  # a masked autoencoder would hide patches at random
            self.model.config.mask_ratio = 0
        self._processor = checkpoint.load(transformers.AutoImageProcessor)
        self.width: int = self.run(self._pooled, [PIL.Image.new("RGB", (256, 256))]).shape[1]

    def embed(self, files: Sequence[Path]) -> Vectors:
        size = CPU_BATCH if self.device.type == "cpu" else GPU_BATCH
        with self.lock:
            batches = (list(map(_read, files[at : at + size])) for at in range(0, len(files), size))
            return np.concatenate([self.run(self._pooled, batch) for batch in batches])

    def _pooled(self, images: list[PIL.Image.Image]) -> Any:
        pixels = self._processor(images, return_tensors="pt")["pixel_values"]
        output = self.model(pixel_values=pixels.to(self.device, self.model.dtype))
        pooled = None if self.lacking else getattr(output, "pooler_output", None)
        if pooled is not None:
            return pooled.flatten(1)
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))


def _read(file: Path) -> PIL.Image.Image:
    with PIL.Image.open(file) as image:
        return image.convert("RGB")
