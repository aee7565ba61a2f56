"""Measures a request without a tokenizer, and divides a record that one request cannot hold."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from harness.errors import Failure, SafeStop
from harness.llm.messages import Limits, Part
from harness.llm.prompts import caption
from harness.plugin.case import Image

BYTES_PER_TOKEN = 3
"""An estimate: prose takes four or more, and columns of numbers two or three. A server's refusal overrides it."""
_DAY = re.compile(r"Day -?\d+|Undated")
_SMALLEST_ROOM = 60


class Size(NamedTuple):
    text_bytes: int
    image_tokens: int = 0
    images: int = 0
    wire_bytes: int = 0

    @property
    def tokens(self) -> float:
        """The likely number."""
        return self.text_bytes / BYTES_PER_TOKEN + self.image_tokens

    def plus(self, other: "Size") -> "Size":
        return Size(*(a + b for a, b in zip(self, other, strict=True)))

    def fits(self, limits: Limits) -> bool:
        return self.tokens <= limits.input_tokens and self.images <= limits.images and self.wire_bytes <= limits.bytes


def measure(parts: Sequence[Part], image_tokens: Callable[[Image], int]) -> Size:
    text = tokens = images = wire = 0
    for part in parts:
        if isinstance(part, Image):
            tokens = tokens + image_tokens(part)
            images = images + 1
            wire += part.size * 4 // 3 + 200
            part = caption(part)
        size = len(part.encode()) + 1
        text += size
        wire += size + 2 * (size - len(part)) + sum(map(part.count, '\n"\\'))  # as JSON escapes it
    return Size(text, tokens, images, wire)


def divide(
    text: str, images: Sequence[Image], limits: Limits, overhead: Size, image_tokens: Callable[[Image], int]
) -> list[list[Part]]:
    """Chunks that each fit beside `overhead`, the rest of the request, and that together hold everything.

    Text is cut between lines where it can be, and a chunk that starts within a day repeats that day's header.
    """
    room = int(min((limits.input_tokens - overhead.tokens) * BYTES_PER_TOKEN, (limits.bytes - overhead.wire_bytes) / 4))
    if room < _SMALLEST_ROOM:
        raise SafeStop(
            f"a limit of {limits.input_tokens:,} input tokens and {limits.bytes:,} bytes leaves no room for a record "
            "beside the prompt; raise max_input_tokens, max_request_bytes or the server's window"
        )
    chunks: list[list[Part]] = [[]]
    day: list[Part] = []
    items: list[Part] = [*(piece for line in text.split("\n") for piece in _cut(line, room - 20)), *images]
    used = overhead
    for item in items:
        size = measure([item], image_tokens)
        is_header = isinstance(item, str) and _DAY.fullmatch(item) and len(item) < 15
        if not used.plus(size).fits(limits):
            chunks.append(list(day) if isinstance(item, str) and not is_header else [])
            used = overhead.plus(measure(chunks[-1], image_tokens))
            if not used.plus(size).fits(limits):
                raise Failure("too_large", "one image alone is over the model's limits", final=True)
        chunks[-1].append(item)
        used = used.plus(size)
        day = [item] if is_header else day
    return chunks


def _cut(line: str, room: int) -> Iterator[str]:
    """Pieces of at most `room` bytes, cut after a space where there is one."""
    start = 0
    while True:
        piece = line[start : start + room].encode()[:room].decode(errors="ignore")
        if start + len(piece) == len(line):
            yield piece
            return
        last_space = piece.rfind(" ", len(piece) // 2)
        if last_space >= 0:
            piece = piece[: last_space + 1]
        yield piece
        start += len(piece)
