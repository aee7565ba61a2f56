"""Tells from a reply's token count whether the server silently cut the prompt to its window.

A server cuts every overlong prompt to the same length. So where the count alone does not tell, the request is sent once
more with a longer first message: if the count stays the same, both were cut.
"""

import math
from dataclasses import replace
from typing import Literal

from harness.llm.chunking import BYTES_PER_TOKEN, Size
from harness.llm.messages import Request, Step
from harness.plugin.api_use import Usage

Verdict = Literal["whole", "cut", "unsure"]

CHECK_OUTPUT_TOKENS = 64
SAME_COUNT = 2
NEAR_COUNT = 8
FEWEST_TOKENS = 250
"""No server has a smaller window."""
LONG_PROMPT_BYTES = 4000
"""A shorter prompt fits in 2,048 tokens, the smallest usual window."""
MOST_BYTES_PER_TOKEN = 6
FEWEST_BYTES_PER_TOKEN = 1.5
DENSITY_MARGIN = 1.2
"""One record's bytes may make this many times the tokens of another's."""


class CutPrompts:
    """What one job knows of its server's window."""

    def __init__(self, *, may_cut: bool, is_listed: bool) -> None:
        """`is_listed` means a hosted model's name, whose window is taken on trust until a count looks odd."""
        self.may_cut = may_cut
        self.window: int | None = None
        """As the server has stated it."""
        self._is_listed = is_listed
        self._cut_length: int | None = None
        self._read_whole: list[Size] = []

    def judge(self, step: Step, size: Size, usage: Usage) -> Verdict:
        tokens = usage.input_tokens
        if not self.may_cut or not tokens:
            return "whole"
        if self.window and (tokens + usage.output_tokens > self.window or tokens >= self.window - NEAR_COUNT):
            return "cut"  # or its start was dropped while the reply was written
        bound = self.window or self._cut_length
        if bound and size.text_bytes / FEWEST_BYTES_PER_TOKEN + size.image_tokens < bound:
            return "whole"
        is_long = size.text_bytes >= LONG_PROMPT_BYTES or size.images > 0
        if (bound or is_long) and tokens < step.repaired_tokens * 0.9:  # the message with the record was dropped
            return "cut"
        if self._cut_length and abs(tokens - self._cut_length) <= SAME_COUNT:
            return "cut"
        if step.repaired_tokens and tokens > step.repaired_tokens + NEAR_COUNT and not self._looks_cut(size, tokens):
            return "whole"
        may_drop_a_message = len(step.request.messages) > 1
        if bound and not may_drop_a_message:
            return "unsure" if not self._cut_length and abs(tokens - bound / 2) <= NEAR_COUNT else "whole"
        if any(size.text_bytes <= read.text_bytes and size.images <= read.images for read in self._read_whole):
            return "whole"
        return "unsure" if bound or self._looks_cut(size, tokens) or (is_long and not self._is_listed) else "whole"

    def learn(self, step: Step, size: Size, tokens: int, longer_tokens: int) -> Verdict:
        """The verdict on a request, from the count of its `lengthened` form."""
        is_one_message = len(step.request.messages) == 1
        if abs(longer_tokens - tokens) <= SAME_COUNT:
            if is_one_message:
                self._cut_length = tokens
            return "cut"
        if longer_tokens < tokens and is_one_message:
            self._cut_length = longer_tokens
        bytes_read = size.text_bytes + max(0, longer_tokens - tokens) * BYTES_PER_TOKEN
        self._read_whole.append(size._replace(text_bytes=int(bytes_read / DENSITY_MARGIN)))
        return "whole"

    @staticmethod
    def _looks_cut(size: Size, tokens: int) -> bool:
        """Too few tokens for the text, or a power of two, as windows usually are."""
        if size.text_bytes > MOST_BYTES_PER_TOKEN * max(tokens, FEWEST_TOKENS):
            return tokens >= FEWEST_TOKENS or size.text_bytes >= LONG_PROMPT_BYTES
        return tokens > 2 * FEWEST_TOKENS and abs(tokens - 2 ** round(math.log2(tokens))) <= NEAR_COUNT


def lengthened(request: Request) -> Request:
    """The request with half of its first message's text again, and hardly any reply."""
    first, *others = request.messages
    text = "\n".join(part for part in first.parts if isinstance(part, str))
    padded = first._replace(parts=(*first.parts[:-1], f"{first.parts[-1]}\n{text[: max(len(text) // 2, 200)]}"))
    return replace(request.uncached(), messages=(padded, *others), max_output_tokens=CHECK_OUTPUT_TOKENS)
