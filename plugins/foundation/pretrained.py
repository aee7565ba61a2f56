"""`probe/MODEL`: a Hugging Face model reads the record, and another may read its images. torch loads on first use."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

import harness

from ..baselines import Probe
from .checkpoints import explaining_load_errors, loaded, locate, stored_in

if TYPE_CHECKING:
    from .vision import ImageEncoder

MODALITIES = ("pathology", "radiology")
MAX_BATCH = 512
TOKENS_PER_IMAGE = 256
CPU_WORK, GPU_WORK = 1e12, 5e13
"""Parameters × tokens in one batch of cases: about half a minute, so that none comes near the timeout."""


class Pretrained(Probe):
    """A frozen Hugging Face model, by name or folder, under a linear head."""

    answers_version = 1

    class Options(Probe.Options):
        revision: str | None = None
        """A branch, tag or commit on the hub."""
        pooling: Literal["mean", "last", "first"] | None = None
        """Default: as saved by sentence-transformers, else `last` for a causal model and `mean` for others."""
        max_tokens: int | None = Field(default=None, ge=8)
        """The window. Default: the model's own, up to 4,096."""
        long_records: Literal["chunk", "cut"] = "chunk"
        """Average a long record's chunks, or cut it from the oldest end."""
        image_model: str | None = None
        """An image encoder, by name or folder."""
        image_revision: str | None = None
        """The image encoder's branch, tag or commit."""
        trust_remote_code: bool = False
        """Run the Python code that comes with the models. Read it first, and give a commit as `revision`."""
        dtype: Literal["float32", "bfloat16", "float16"] = "float32"
        """The 16-bit types halve the memory."""
        device: str | None = None
        """A torch device, such as `cpu` or `cuda:1`. Default: a GPU if there is one."""
        folder: Path = Field(default=Path(), exclude=True)
        """Where model folders are looked for. Default: beside the study file."""

        @model_validator(mode="after")
        def _has_image_model(self) -> Self:
            if self.image_revision and not self.image_model:
                raise ValueError("image_revision needs image_model")
            return self

    caches = False  # texts and images are kept one by one, so that evidence conditions share them too

    @classmethod
    def identify(cls, use: str, options: Any) -> dict[str, str]:
        return {part: revision for part, (_, revision) in _located(use, options).items()}

    @classmethod
    def reads(cls, use: str, options: Any) -> list[Path]:
        return [path for source, _ in _located(use, options).values() for path in stored_in(source)]

    def _load(self) -> None:
        from .loading import Checkpoint
        from .text import TextEncoder
        from .vision import ImageEncoder

        options = self.options
        common = {
            part: (Checkpoint(*place, options.trust_remote_code), options.device, options.dtype)
            for part, place in _located(self.use, options).items()
        }
        with explaining_load_errors(f"{self.use} cannot be used"):
            reading = options.pooling, options.max_tokens, options.long_records == "cut"
            self._text = loaded(TextEncoder, *common["text"], *reading)
        with explaining_load_errors(f"the image_model {options.image_model} cannot be used"):
            self._vision = loaded(ImageEncoder, *common["images"]) if options.image_model else None

    def check(self, cases: harness.Cases) -> None:
        """Loads the models here, where no prediction is being timed, and counts what they will read."""
        self._load()
        batches = (cases[at : at + MAX_BATCH] for at in range(0, len(cases), MAX_BATCH))
        counts = [row for batch in batches for row in self._text.coverage([case.text() for case in batch])]
        tokens, read, chunks = np.reshape(counts, (-1, 3)).T
        images = sum(len(case.images) for case in cases)
        self._coverage = {
            "cases": len(cases),
            "chunked": int((chunks > 1).sum()),
            "cut": int((read < tokens).sum()),
            "tokens": int(tokens.sum()),
            "tokens_read": int(read.sum()),
            "images": images,
            "images_read": images if self._vision else 0,
        }
        work = self._text.parameters * read.sum()
        work += self._vision.parameters * images * TOKENS_PER_IMAGE if self._vision else 0
        allowed = CPU_WORK if self._text.device.type == "cpu" else GPU_WORK
        vars(self)["batch_size"] = int(np.clip(allowed * len(cases) / max(work, 1), 1, MAX_BATCH))

    def embed(self, cases: harness.Cases) -> NDArray[np.float32]:
        texts = [case.text() for case in cases]
        keys = [f"text:{hashlib.sha256(text.encode()).hexdigest()}" for text in texts]
        parts = [self.cached(cases, keys, lambda new: self._text.embed([texts[at] for at in new]))]
        if self._vision:
            parts += [self._images(self._vision, cases, modality) for modality in MODALITIES]
        return np.hstack(parts)

    def blocks(self) -> dict[str, slice]:
        if not self._vision:
            return {}
        width = self._vision.width
        return dict(zip(MODALITIES, [slice(-2 * width, -width), slice(-width, None)], strict=True))

    def _images(self, vision: "ImageEncoder", cases: harness.Cases, modality: str) -> NDArray[np.float32]:
        """The mean of each case's images of one modality, or NaN if it has none."""
        shown = [(row, image) for row, case in enumerate(cases) for image in case.images if image.modality == modality]
        means = np.full((len(cases), vision.width), np.nan, dtype=np.float32)
        if shown:
            owners = [cases[row] for row, _ in shown]
            keys = [f"image:{image.digest}" for _, image in shown]
            vectors = self.cached(owners, keys, lambda new: vision.embed([shown[at][1].file for at in new]))
            rows, starts, counts = np.unique([row for row, _ in shown], return_index=True, return_counts=True)
            means[rows] = np.add.reduceat(vectors, starts) / counts[:, None]
        return means

    def learnt(self) -> dict[str, Any]:
        text = self._text
        reader = {"pooling": text.pooling, "window": text.window, "device": text.device.type}
        return super().learnt() | {"probe_reader": reader, "probe_coverage": self._coverage}


def _located(use: str, options: Any) -> dict[str, tuple[str, str]]:
    located = {"text": locate(use.partition("/")[2], options.revision, options.folder)}
    if options.image_model:
        located["images"] = locate(options.image_model, options.image_revision, options.folder)
    return located
