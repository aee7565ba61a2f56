"""Keeps keys and patient text out of the error messages that are shown and saved."""

import os
import re
import traceback
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from .case import Case, Cases
from .errors import Failure

MAX_MESSAGE = 300
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
_SECRET_SHAPE = r"\bsk-[\w*-]{8,}|\bAIza[\w-]{20,}|(?<=Bearer )\S+|(?<=://)[^/\s@]+(?=@)"
_WORD = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+")


def without_secrets(message: str) -> str:
    """Blank the values of key-like environment variables, and whatever else looks like a key."""
    for name in os.environ:
        if _SECRET_NAME.search(name) and len(value := os.environ[name].strip()) >= 6:
            message = message.replace(value, "[key]")
    return re.sub(_SECRET_SHAPE, "[key]", message)


def describe(error: BaseException, cases: Sequence[Case]) -> str:
    """One safe line on an exception that was raised while `cases` were at hand.

    Every word or number of the message that occurs in those cases' values is blanked, unless it is part of
    a phrase written in the code that raised it.
    """
    frames = list(traceback.walk_tb(error.__traceback__))
    message = without_secrets(str(error)).strip().partition("\n")[0][:MAX_MESSAGE]
    constants = [constant for frame, _ in frames for constant in frame.f_code.co_consts]
    phrases = {text for text in constants if isinstance(text, str) and " " in text.strip() and text in message}
    pattern = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True))) or "(?!)"
    parts = re.split(f"({pattern})", message)
    if cases and any(_WORD.search(part) for part in parts[::2]):
        rows = cases[0].events if len(cases) == 1 else Cases(cases).events
        parts[::2] = _blank(parts[::2], rows)
    place = ""
    if frames and Path(__file__).parent not in Path(frames[-1][0].f_code.co_filename).parents:
        place = f" ({Path(frames[-1][0].f_code.co_filename).name}, line {frames[-1][1]})"
    line = "".join(character if character.isprintable() else " " for character in "".join(parts))
    if isinstance(error, Failure):
        return line
    return f"{type(error).__name__}{': ' if line else ''}{line}{place}"


def _blank(parts: list[str], rows: pl.DataFrame) -> list[str]:
    texts = "\n".join(set(rows["text_value"].drop_nulls().to_list())).casefold()
    numbers = {f"{abs(number):.10g}" for number in set(rows["numeric_value"].drop_nulls().to_list())}

    def blank(match: re.Match[str]) -> str:
        word = match[0].casefold()
        if word[0].isdigit():
            private = word in texts or f"{float(word):.10g}" in numbers
        else:  # a longer word may be the cut-off start of one in the record
            private = word in texts and (len(word) > 2 or bool(re.search(rf"\b{word}\b", texts)))
            private = private or (not word.isascii() and word in texts)
        return "…" if private else match[0]

    return [re.sub(r"…(\W{1,3}…)+", "…", _WORD.sub(blank, part)) for part in parts]
